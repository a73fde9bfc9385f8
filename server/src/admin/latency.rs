//! LATENCY: spikes over `latency-monitor-threshold`, by cause, and each command's histogram.

use crate::{
    core::Spikes,
    node::{Handler, Parts},
};
use russet_commands::{
    Outcome,
    args::{Args, excerpt, text},
    commands, error,
    table::Row,
};
use std::collections::{BTreeMap, VecDeque};

commands! {
    Handler:
    "latency", -2, [], [];
    "latency|doctor", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => doctor;
    "latency|graph", 3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => graph;
    "latency|help", 2, [LOADING STALE], [];
    "latency|histogram", -2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => histogram;
    "latency|history", 3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => history;
    "latency|latest", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => latest;
    "latency|reset", -2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >agg_sum" => reset;
}

fn latest(cx: &mut Parts, _: &Args) -> Outcome {
    cx.core.reply.array(cx.core.latency.by_cause().len());
    for (event, spikes) in cx.core.latency.by_cause() {
        let (second, millis) = spikes.samples().back().copied().unwrap_or_default();
        cx.core.reply.array(4);
        cx.core.reply.bulk(event);
        [second, millis, spikes.longest()].into_iter().for_each(|number| cx.core.reply.integer(number as i64));
    }
    Ok(())
}

fn history(cx: &mut Parts, args: &Args) -> Outcome {
    let samples = cx.core.latency.by_cause().get(&*text(args[2])).map(Spikes::samples);
    cx.core.reply.array(samples.map_or(0, VecDeque::len));
    for (second, millis) in samples.into_iter().flatten() {
        cx.core.reply.array(2);
        cx.core.reply.integer(*second as i64);
        cx.core.reply.integer(*millis as i64);
    }
    Ok(())
}

fn reset(cx: &mut Parts, args: &Args) -> Outcome {
    let count = cx.core.latency.forget(|event| args.len() == 2 || args[2..].contains(&event.as_bytes()));
    Ok(cx.core.reply.count(count))
}

fn summary(event: &str, spikes: &Spikes) -> String {
    let millis = || spikes.samples().iter().map(|(_, millis)| *millis);
    let high = millis().max().unwrap_or(0);
    let low = millis().min().unwrap_or(0);
    format!("{event} - high {high} ms, low {low} ms (all time high {} ms)\n", spikes.longest())
}

fn graph(cx: &mut Parts, args: &Args) -> Outcome {
    let event = text(args[2]);
    let now = cx.core.clock.unix_seconds();
    let spikes = cx.core.latency.by_cause().get(&*event);
    let spikes = spikes.ok_or_else(|| error!("ERR No samples available for event '{}'", excerpt(args[2])))?;
    let bar = |(second, millis): &(u64, u64)| {
        format!(
            "{:>6}s ago {millis:>6} ms {}\n",
            now.saturating_sub(*second),
            "#".repeat((millis * 50).div_ceil(spikes.longest()) as usize)
        )
    };
    Ok(cx.core.reply.text(summary(&event, spikes) + &spikes.samples().iter().map(bar).collect::<String>()))
}

fn doctor(cx: &mut Parts, _: &Args) -> Outcome {
    let report: String = cx.core.latency.by_cause().iter().map(|(event, spikes)| summary(event, spikes)).collect();
    Ok(cx.core.reply.text(match (report.is_empty(), cx.core.settings.latency_threshold) {
        (true, 0) => {
            "Latency monitoring is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n".into()
        }
        (true, threshold) => format!("Nothing has taken {threshold} ms or longer.\n"),
        (false, _) => report + "SLOWLOG GET names the slow commands.\n",
    }))
}

fn histogram(cx: &mut Parts, args: &Args) -> Outcome {
    let mut rows: Vec<&Row> = match &args[2..] {
        [] => cx.core.table.all().collect(),
        names => names
            .iter()
            .filter_map(|name| cx.core.table.named(name))
            .flat_map(|row| [vec![row], row.subcommands()].concat())
            .collect(),
    };
    rows.sort_by_key(|row| row.id);
    rows.dedup_by_key(|row| row.id);
    rows.retain(|row| cx.core.stats.commands[row.id].histogram.cumulative().next().is_some());
    cx.core.reply.map(rows.len());
    for row in rows {
        let buckets = cx.core.stats.commands[row.id].histogram.cumulative();
        let buckets: BTreeMap<u64, u64> = buckets.map(|(micros, total)| (micros.next_power_of_two(), total)).collect();
        cx.core.reply.field(row.name).map(2);
        cx.core.reply.field("calls").integer(buckets.values().last().map_or(0, |total| *total as i64));
        cx.core.reply.field("histogram_usec").map(buckets.len());
        buckets.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| cx.core.reply.integer(number as i64));
    }
    Ok(())
}

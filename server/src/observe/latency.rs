//! LATENCY: spikes over `latency-monitor-threshold`, by cause, and each command's histogram.

use crate::{
    args::{Args, excerpt, text},
    engine::Engine,
    error::{Outcome, error},
    table::{self, Row, commands, container, help},
};
use std::collections::{BTreeMap, VecDeque};

const KEPT_SAMPLES: usize = 160;

#[derive(Default)]
pub struct Latency(BTreeMap<&'static str, Spikes>);

#[derive(Default)]
struct Spikes {
    /// A Unix second and its longest spike in milliseconds, oldest first.
    samples: VecDeque<(u64, u64)>,
    longest: u64,
}

impl Engine {
    #[inline]
    pub fn note_latency(&mut self, event: &'static str, micros: u64) {
        if self.settings.latency_threshold > 0 && micros / 1000 >= self.settings.latency_threshold {
            self.note_spike(event, micros / 1000);
        }
    }

    #[cold]
    fn note_spike(&mut self, event: &'static str, millis: u64) {
        let (spikes, now) = (self.latency.0.entry(event).or_default(), self.clock.unix_seconds());
        let same_second = spikes.samples.pop_back_if(|(second, _)| *second == now);
        spikes.samples.push_back((now, same_second.map_or(millis, |(_, earlier)| millis.max(earlier))));
        spikes.samples.drain(..spikes.samples.len().saturating_sub(KEPT_SAMPLES));
        spikes.longest = spikes.longest.max(millis);
    }
}

commands! {
    "latency", -2, [], [] => container;
    "latency|doctor", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => doctor;
    "latency|graph", 3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => graph;
    "latency|help", 2, [LOADING STALE], [] => help;
    "latency|histogram", -2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => histogram;
    "latency|history", 3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => history;
    "latency|latest", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >special" => latest;
    "latency|reset", -2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >agg_sum" => reset;
}

fn latest(cx: &mut Engine, _: &Args) -> Outcome {
    cx.reply.array(cx.latency.0.len());
    for (event, spikes) in &cx.latency.0 {
        let (second, millis) = spikes.samples.back().copied().unwrap_or_default();
        cx.reply.array(4);
        cx.reply.bulk(event);
        [second, millis, spikes.longest].into_iter().for_each(|number| cx.reply.integer(number as i64));
    }
    Ok(())
}

fn history(cx: &mut Engine, args: &Args) -> Outcome {
    let samples = cx.latency.0.get(&*text(args[2])).map(|spikes| &spikes.samples);
    cx.reply.array(samples.map_or(0, VecDeque::len));
    for (second, millis) in samples.into_iter().flatten() {
        cx.reply.array(2);
        cx.reply.integer(*second as i64);
        cx.reply.integer(*millis as i64);
    }
    Ok(())
}

fn reset(cx: &mut Engine, args: &Args) -> Outcome {
    let before = cx.latency.0.len();
    cx.latency.0.retain(|event, _| args.len() > 2 && !args[2..].contains(&event.as_bytes()));
    Ok(cx.reply.count(before - cx.latency.0.len()))
}

impl Spikes {
    fn summary(&self, event: &str) -> String {
        let millis = || self.samples.iter().map(|(_, millis)| *millis);
        let (high, low) = (millis().max().unwrap_or(0), millis().min().unwrap_or(0));
        format!("{event} - high {high} ms, low {low} ms (all time high {} ms)\n", self.longest)
    }
}

fn graph(cx: &mut Engine, args: &Args) -> Outcome {
    let (event, now) = (text(args[2]), cx.clock.unix_seconds());
    let spikes = cx.latency.0.get(&*event);
    let spikes = spikes.ok_or_else(|| error!("ERR No samples available for event '{}'", excerpt(args[2])))?;
    let bar = |(second, millis): &(u64, u64)| {
        format!(
            "{:>6}s ago {millis:>6} ms {}\n",
            now.saturating_sub(*second),
            "#".repeat((millis * 50).div_ceil(spikes.longest) as usize)
        )
    };
    Ok(cx.reply.text(spikes.summary(&event) + &spikes.samples.iter().map(bar).collect::<String>()))
}

fn doctor(cx: &mut Engine, _: &Args) -> Outcome {
    let report: String = cx.latency.0.iter().map(|(event, spikes)| spikes.summary(event)).collect();
    Ok(cx.reply.text(match (report.is_empty(), cx.settings.latency_threshold) {
        (true, 0) => {
            "Latency monitoring is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n".into()
        }
        (true, threshold) => format!("Nothing has taken {threshold} ms or longer.\n"),
        (false, _) => report + "SLOWLOG GET names the slow commands.\n",
    }))
}

fn histogram(cx: &mut Engine, args: &Args) -> Outcome {
    let mut rows: Vec<&Row> = match &args[2..] {
        [] => table::all().iter().collect(),
        names => names
            .iter()
            .filter_map(|name| table::named(name))
            .flat_map(|row| [vec![row], row.subcommands()].concat())
            .collect(),
    };
    rows.sort_by_key(|row| row.id);
    rows.dedup_by_key(|row| row.id);
    rows.retain(|row| cx.stats.commands[row.id].histogram.cumulative().next().is_some());
    cx.reply.map(rows.len());
    for row in rows {
        let buckets = cx.stats.commands[row.id].histogram.cumulative();
        let buckets: BTreeMap<u64, u64> = buckets.map(|(micros, total)| (micros.next_power_of_two(), total)).collect();
        cx.reply.field(row.name).map(2);
        cx.reply.field("calls").integer(buckets.values().last().map_or(0, |total| *total as i64));
        cx.reply.field("histogram_usec").map(buckets.len());
        buckets.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| cx.reply.integer(number as i64));
    }
    Ok(())
}

//! HOTKEYS.

use crate::{
    base::cpu::process_usage,
    node::{Handler, Parts},
    session::{HotKeys, Ranking},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, integer, is, keyword},
    commands, error, fail, require,
};
use russet_resp::{Reply, SLOT_COUNT, SlotSet};
use std::ops::RangeInclusive;

commands! {
    Handler:
    "hotkeys", -2, [], [];
    "hotkeys|start", -2, [ADMIN NOSCRIPT], [] => start;
    "hotkeys|stop", 2, [ADMIN NOSCRIPT], [] => stop;
    "hotkeys|get", 2, [ADMIN NOSCRIPT], [] => get;
    "hotkeys|reset", 2, [ADMIN NOSCRIPT], [] => reset;
    "hotkeys|help", 2, [LOADING STALE], [];
}

fn is_active(cx: &Parts) -> bool {
    cx.sessions.hot_keys.as_ref().is_some_and(|it| it.is_active(cx.core.clock.unix_millis()))
}

fn within(arg: &[u8], range: RangeInclusive<i64>, problem: &str) -> Outcome<i64> {
    integer(arg).ok().filter(|number| range.contains(number)).ok_or_else(|| error!("ERR {problem}"))
}

fn start(cx: &mut Parts, args: &Args) -> Outcome {
    require!(!is_active(cx), "ERR hotkey tracking session already in progress");
    require!(args.len() >= 4 && is(args[2], "metrics"), "ERR METRICS parameter is required");
    let count = within(args[3], 1..=2, "METRICS count must be > 0 and <= 2")? as usize;
    let (metrics, rest) = (args[4..].split_at_checked(count))
        .ok_or(Error::fixed("ERR METRICS count does not match number of metric types provided"))?;
    let mut found = HotKeys::new(cx.core.clock.unix_millis());
    for (name, ranking) in [("CPU", &mut found.by_time), ("NET", &mut found.by_traffic)] {
        match metrics.iter().filter(|metric| is(metric, name)).count() {
            0 => {}
            1 => *ranking = Some(Ranking::default()),
            _ => fail!("ERR METRICS {name} defined more than once!"),
        }
    }
    let has_metric = found.by_time.is_some() || found.by_traffic.is_some();
    require!(has_metric, "ERR METRICS no valid metrics passed. Supported: CPU|NET");
    let mut options = Options(rest);
    while let Ok(option) = options.value() {
        let value = options.value()?;
        match &keyword(option)[..] {
            b"count" => found.count = within(value, 1..=64, "COUNT must be between 1 and 64")? as usize,
            b"duration" => {
                let seconds = within(value, 1..=1_000_000, "DURATION must be between 1 and 1000000")?;
                found.ends = found.began + seconds as u64 * 1000;
            }
            b"sample" => {
                found.sample_ratio = within(value, 1..=i32::MAX.into(), "SAMPLE ratio must be positive")? as u32
            }
            b"slots" => {
                require!(cx.core.settings.cluster_enabled, "ERR SLOTS parameter cannot be used in non-cluster mode");
                found.slots = Some(read_slots(value, &mut options)?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    cx.sessions.hot_keys = Some(found.into());
    Ok(cx.core.reply.ok())
}

fn read_slots(count: &[u8], options: &mut Options) -> Outcome<SlotSet> {
    let mut slots = SlotSet::default();
    for _ in 0..within(count, 1..=SLOT_COUNT as i64, "SLOTS count must be between 1 and 16384")? {
        let slot = options.value().map_err(|_| Error::fixed("ERR not enough slot numbers provided"))?;
        slots.insert(within(slot, 0..=SLOT_COUNT as i64 - 1, "Invalid or out of range slot")? as u16);
    }
    Ok(slots)
}

fn stop(cx: &mut Parts, _: &Args) -> Outcome {
    let now = cx.core.clock.unix_millis();
    let Some(found) = cx.sessions.hot_keys.as_mut().filter(|it| it.is_active(now)) else {
        return Ok(cx.core.reply.null());
    };
    found.ends = now;
    Ok(cx.core.reply.ok())
}

fn reset(cx: &mut Parts, _: &Args) -> Outcome {
    require!(!is_active(cx), "ERR hotkey tracking session in progress, stop tracking first");
    cx.sessions.hot_keys = None;
    Ok(cx.core.reply.ok())
}

/// The fields that are plain numbers, but for the first two.
fn figures(found: &HotKeys, now: u64) -> Vec<(&'static str, u64)> {
    let (has_slots, has_time) = (found.slots.is_some(), found.by_time.is_some());
    let is_sampled = has_slots && found.sample_ratio > 1;
    let (usage, before) = (process_usage(), &found.usage_at_start);
    let traffic = found.by_traffic.as_ref().map(|ranking| ranking.total);
    let all = [
        (is_sampled, "sampled-commands-selected-slots-us", found.of_sampled.micros),
        (has_slots, "all-commands-selected-slots-us", found.of_slots.micros),
        (true, "all-commands-all-slots-us", found.of_all.micros),
        (is_sampled, "net-bytes-sampled-commands-selected-slots", found.of_sampled.bytes),
        (has_slots, "net-bytes-all-commands-selected-slots", found.of_slots.bytes),
        (true, "net-bytes-all-commands-all-slots", found.of_all.bytes),
        (true, "collection-start-time-unix-ms", found.began),
        (true, "collection-duration-ms", now.min(found.ends).saturating_sub(found.began)),
        (has_time, "total-cpu-time-user-ms", usage.user.saturating_sub(before.user).as_millis() as u64),
        (has_time, "total-cpu-time-sys-ms", usage.system.saturating_sub(before.system).as_millis() as u64),
        (traffic.is_some(), "total-net-bytes", traffic.unwrap_or(0)),
    ];
    all.into_iter().filter(|(is_shown, ..)| *is_shown).map(|(_, name, number)| (name, number)).collect()
}

fn get(cx: &mut Parts, _: &Args) -> Outcome {
    let now = cx.core.clock.unix_millis();
    let reply = &mut cx.core.reply;
    let Some(found) = &cx.sessions.hot_keys else { return Ok(reply.null()) };
    let figures = figures(found, now);
    let rankings = [("by-cpu-time-us", &found.by_time), ("by-net-bytes", &found.by_traffic)];
    let rankings: Vec<_> = rankings.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?))).collect();
    reply.array(1);
    reply.map(3 + figures.len() + rankings.len());
    reply.field("tracking-active").flag(found.is_active(now));
    reply.field("sample-ratio").unsigned(found.sample_ratio.into());
    reply_with_ranges(reply.field("selected-slots"), &found.slots.clone().unwrap_or_else(SlotSet::all));
    figures.into_iter().for_each(|(name, number)| reply.field(name).unsigned(number));
    for (name, ranking) in rankings {
        let top = ranking.top(found.count);
        reply.field(name).array(2 * top.len());
        for (key, weight) in top {
            reply.bulk(key);
            reply.unsigned(weight);
        }
    }
    Ok(())
}

fn reply_with_ranges(reply: &mut Reply, slots: &SlotSet) {
    let ranges = slots.ranges();
    reply.array(ranges.len());
    for range in ranges {
        let ends = &[*range.start(), *range.end()][..range.len().min(2)];
        reply.array(ends.len());
        ends.iter().for_each(|slot| reply.integer((*slot).into()));
    }
}

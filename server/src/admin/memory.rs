//! The MEMORY command.

use crate::{
    base::allocator::{self, AllocatorStats, used_memory},
    node::{Handler, Parts, memory},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, integer, is},
    commands, error,
};

commands! {
    Handler:
    "memory", -2, [], [];
    "memory|doctor", 2, [], [], "all_shards >special" => doctor;
    "memory|help", 2, [LOADING STALE], [];
    "memory|malloc-stats", 2, [], [], "all_shards >special"
        => |cx, _| Ok(cx.core.reply.text(format!("jemalloc {:#?}\n", AllocatorStats::read())));
    "memory|purge", 2, [], [], "all_shards >all_succeeded" => purge;
    "memory|stats", 2, [], [], "all_shards >special" => stats;
    "memory|usage", -3, [READONLY], [key(2, RO)] => usage;
}

/// The estimate takes constant time, so SAMPLES changes nothing.
fn usage(cx: &mut Parts, args: &Args) -> Outcome {
    for option in args[3..].chunks(2) {
        if !matches!(option, [word, count] if is(word, "samples") && integer(count)? >= 0) {
            return Err(Error::SYNTAX);
        }
    }
    match cx.core.db.peek(args[2]) {
        Some(entry) => cx.core.reply.count(entry.memory()),
        None => cx.core.reply.null(),
    }
    Ok(())
}

fn stats(cx: &mut Parts, _: &Args) -> Outcome {
    let used = used_memory();
    let overhead = memory::overhead(cx);
    let keys = cx.core.db.key_count();
    let allocator = AllocatorStats::read();
    let peak = cx.core.stats.peak_memory.max(used);
    let net = used.saturating_sub(cx.core.stats.startup_memory);
    let dataset = used.saturating_sub(overhead);
    let counts = [
        ("peak.allocated", peak),
        ("total.allocated", used),
        ("startup.allocated", cx.core.stats.startup_memory),
        ("replication.backlog", cx.core.log.memory()),
        ("clients.normal", cx.sessions.clients.own_memory()),
        ("overhead.total", overhead),
        ("keys.count", keys),
        ("keys.bytes-per-key", net.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", dataset),
        ("allocator.allocated", allocator.allocated),
        ("allocator.active", allocator.active),
        ("allocator.resident", allocator.resident),
    ];
    let ratios = [
        ("dataset.percentage", 100 * dataset, net),
        ("peak.percentage", 100 * used, peak),
        ("fragmentation", allocator.process_resident, used),
    ];
    cx.core.reply.map(counts.len() + ratios.len());
    counts.into_iter().for_each(|(name, count)| cx.core.reply.field(name).count(count));
    Ok(ratios
        .into_iter()
        .for_each(|(name, part, whole)| cx.core.reply.field(name).double(part as f64 / whole.max(1) as f64)))
}

fn doctor(cx: &mut Parts, _: &Args) -> Outcome {
    const NOTICEABLE: usize = 10 << 20;
    let used = used_memory();
    let allocator = AllocatorStats::read();
    let findings = [
        (cx.core.stats.peak_memory.saturating_sub(used), "were in use at the peak and are not now"),
        (allocator.active.saturating_sub(allocator.allocated), "are lost to fragmentation; activedefrag returns them"),
        (cx.sessions.clients.own_memory(), "are in clients' buffers; CLIENT LIST shows whose"),
        (memory::exempt_from_eviction(cx), "are held for slow followers or a snapshot"),
    ];
    let findings = findings.into_iter().filter(|(bytes, _)| *bytes > NOTICEABLE.max(used / 4));
    let report: String = findings.map(|(bytes, what)| format!("{} MiB {what}.\n", bytes >> 20)).collect();
    Ok(cx.core.reply.text(if report.is_empty() { "Nothing takes much memory but the data.\n" } else { &report }))
}

fn purge(cx: &mut Parts, _: &Args) -> Outcome {
    allocator::purge().map_err(|code| error!("ERR Error purging dirty pages: code {code}"))?;
    Ok(cx.core.reply.ok())
}

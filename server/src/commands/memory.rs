//! The MEMORY command.

use crate::{
    allocator::{AllocatorStats, used_memory},
    args::{Args, integer, is},
    engine::Engine,
    error::{Error, Outcome, error},
    table::{commands, container, help},
};

commands! {
    "memory", -2, [], [] => container;
    "memory|doctor", 2, [], [], "all_shards >special" => doctor;
    "memory|help", 2, [LOADING STALE], [] => help;
    "memory|malloc-stats", 2, [], [], "all_shards >special"
        => |cx, _| Ok(cx.reply.text(format!("jemalloc {:#?}\n", AllocatorStats::read())));
    "memory|purge", 2, [], [], "all_shards >all_succeeded" => purge;
    "memory|stats", 2, [], [], "all_shards >special" => stats;
    "memory|usage", -3, [READONLY], [key(2, RO)] => usage;
}

impl Engine {
    /// The bytes in use that are not keys or values.
    pub fn memory_overhead(&self) -> usize {
        self.stats.startup_memory
            + self.log.memory()
            + self.clients.memory
            + self.snapshot_memory()
            + self.db.overhead()
    }
}

/// The estimate takes constant time, so SAMPLES changes nothing.
fn usage(cx: &mut Engine, args: &Args) -> Outcome {
    for option in args[3..].chunks(2) {
        if !matches!(option, [word, count] if is(word, "samples") && integer(count)? >= 0) {
            return Err(Error::SYNTAX);
        }
    }
    match cx.db.peek(args[2]) {
        Some(entry) => cx.reply.count(entry.memory()),
        None => cx.reply.null(),
    }
    Ok(())
}

fn stats(cx: &mut Engine, _: &Args) -> Outcome {
    let (used, overhead, keys, allocator) =
        (used_memory(), cx.memory_overhead(), cx.db.key_count(), AllocatorStats::read());
    let (peak, net, dataset) =
        (cx.stats.peak_memory.max(used), used.saturating_sub(cx.stats.startup_memory), used.saturating_sub(overhead));
    let counts = [
        ("peak.allocated", peak),
        ("total.allocated", used),
        ("startup.allocated", cx.stats.startup_memory),
        ("replication.backlog", cx.log.memory()),
        ("clients.normal", cx.clients.memory),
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
    cx.reply.map(counts.len() + ratios.len());
    counts.into_iter().for_each(|(name, count)| cx.reply.field(name).count(count));
    Ok(ratios
        .into_iter()
        .for_each(|(name, part, whole)| cx.reply.field(name).double(part as f64 / whole.max(1) as f64)))
}

fn doctor(cx: &mut Engine, _: &Args) -> Outcome {
    const NOTICEABLE: usize = 10 << 20;
    let (used, allocator) = (used_memory(), AllocatorStats::read());
    let findings = [
        (cx.stats.peak_memory.saturating_sub(used), "were in use at the peak and are not now"),
        (allocator.active.saturating_sub(allocator.allocated), "are lost to fragmentation; activedefrag returns them"),
        (cx.clients.memory, "are in clients' buffers; CLIENT LIST shows whose"),
        (cx.memory_exempt_from_eviction(), "are held for slow followers or a snapshot"),
    ];
    let findings = findings.into_iter().filter(|(bytes, _)| *bytes > NOTICEABLE.max(used / 4));
    let report: String = findings.map(|(bytes, what)| format!("{} MiB {what}.\n", bytes >> 20)).collect();
    Ok(cx.reply.text(if report.is_empty() { "Nothing takes much memory but the data.\n" } else { &report }))
}

fn purge(cx: &mut Engine, _: &Args) -> Outcome {
    crate::allocator::purge().map_err(|code| error!("ERR Error purging dirty pages: code {code}"))?;
    Ok(cx.reply.ok())
}

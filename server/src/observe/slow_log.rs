//! SLOWLOG.

use super::secrets::redact;
use crate::{
    args::{Args, at_least},
    engine::Engine,
    error::Outcome,
    table::{Row, commands, container, help},
};
use std::collections::VecDeque;

const MAX_ARGUMENTS: usize = 32;
const MAX_BYTES: usize = 128;

#[derive(Default)]
pub struct SlowLog {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
}

struct Entry {
    /// Its id, Unix time in seconds, and duration in microseconds.
    numbers: [u64; 3],
    args: Vec<Vec<u8>>,
    address: String,
    name: String,
}

impl Engine {
    #[cold]
    pub(super) fn record_slow_call(&mut self, row: &Row, args: &Args, micros: u64) {
        let shorten = |arg: &&[u8]| match arg.len().checked_sub(MAX_BYTES) {
            Some(more @ 1..) => [&arg[..MAX_BYTES], format!("... ({more} more bytes)").as_bytes()].concat(),
            _ => arg.to_vec(),
        };
        let mut shown: Vec<_> = redact(row, args).iter().take(MAX_ARGUMENTS).map(shorten).collect();
        if args.len() > MAX_ARGUMENTS {
            shown[MAX_ARGUMENTS - 1] = format!("... ({} more arguments)", args.len() - MAX_ARGUMENTS + 1).into();
        }
        let numbers = [self.slow_log.next_id, self.clock.unix_seconds(), micros];
        let [address, _] = self.addresses_of(self.client());
        self.slow_log.entries.push_front(Entry { numbers, args: shown, address, name: self.client().name.clone() });
        self.slow_log.entries.truncate(self.settings.slow_log_length);
        self.slow_log.next_id += 1;
    }
}

commands! {
    "slowlog", -2, [], [] => container;
    "slowlog|get", -2, [ADMIN LOADING STALE], [], "all_nodes" => get;
    "slowlog|help", 2, [LOADING STALE], [] => help;
    "slowlog|len", 2, [ADMIN LOADING STALE], [], "all_nodes >agg_sum"
        => |cx, _| Ok(cx.reply.count(cx.slow_log.entries.len()));
    "slowlog|reset", 2, [ADMIN LOADING STALE], [], "all_nodes >all_succeeded" => reset;
}

fn get(cx: &mut Engine, args: &Args) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [b"-1"] => usize::MAX,
        [count] => at_least(count, 0, "count should be greater than or equal to -1")?,
        _ => return Err(crate::table::bad_subcommand(args)),
    };
    cx.reply.array(cx.slow_log.entries.len().min(count));
    for entry in cx.slow_log.entries.iter().take(count) {
        cx.reply.array(6);
        entry.numbers.iter().for_each(|number| cx.reply.integer(*number as i64));
        cx.reply.bulks(&entry.args);
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.name);
    }
    Ok(())
}

fn reset(cx: &mut Engine, _: &Args) -> Outcome {
    cx.slow_log.entries.clear();
    Ok(cx.reply.ok())
}

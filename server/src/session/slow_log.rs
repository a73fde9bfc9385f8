//! The commands that took longer than `slowlog-log-slower-than`.

use super::{clients::Client, secrets::redact};
use crate::core::Core;
use russet_commands::{args::Args, table::Row};
use russet_resp::Reply;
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
    id: u64,
    unix_seconds: u64,
    micros: u64,
    args: Vec<Vec<u8>>,
    address: String,
    name: String,
}

fn shortened(arg: &[u8]) -> Vec<u8> {
    match arg.len().checked_sub(MAX_BYTES) {
        Some(more @ 1..) => [&arg[..MAX_BYTES], format!("... ({more} more bytes)").as_bytes()].concat(),
        _ => arg.to_vec(),
    }
}

impl SlowLog {
    #[cold]
    pub(super) fn record(&mut self, core: &Core, client: &Client, row: &Row, args: &Args, micros: u64) {
        let mut shown: Vec<_> = redact(row, args).into_iter().take(MAX_ARGUMENTS).map(shortened).collect();
        if args.len() > MAX_ARGUMENTS {
            shown[MAX_ARGUMENTS - 1] = format!("... ({} more arguments)", args.len() - MAX_ARGUMENTS + 1).into();
        }
        self.entries.push_front(Entry {
            id: self.next_id,
            unix_seconds: core.clock.unix_seconds(),
            micros,
            args: shown,
            address: client.far_address(&core.settings),
            name: client.name.clone(),
        });
        self.entries.truncate(core.settings.slow_log_length);
        self.next_id += 1;
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn write_newest(&self, reply: &mut Reply, count: usize) {
        reply.array(self.entries.len().min(count));
        for entry in self.entries.iter().take(count) {
            reply.array(6);
            for number in [entry.id, entry.unix_seconds, entry.micros] {
                reply.integer(number as i64);
            }
            reply.bulks(&entry.args);
            reply.bulk(&entry.address);
            reply.bulk(&entry.name);
        }
    }
}

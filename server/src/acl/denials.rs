//! ACL LOG.

use crate::{
    args::{Args, integer, is},
    engine::Engine,
    error::Outcome,
    table::bad_subcommand,
};
use std::collections::VecDeque;

/// Equal denials within this time are one entry.
const MERGE_MILLIS: u64 = 60_000;

/// In the order of `Stats::denials`.
#[derive(Clone, Copy, Debug)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

#[derive(Default)]
pub struct Denials {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
}

struct Entry {
    /// Its reason, context, object and user name.
    what: [String; 4],
    client: String,
    count: u64,
    id: u64,
    created: u64,
    updated: u64,
}

impl Engine {
    #[cold]
    pub(super) fn record_denial(&mut self, reason: Reason, context: &str, object: String, user: String) {
        self.stats.denials[reason as usize] += 1;
        let (what, now) =
            ([format!("{reason:?}").to_lowercase(), context.into(), object, user], self.clock.unix_millis());
        let (client, log) = (self.describe_client(self.current), &mut self.acl.denials);
        let same = log
            .entries
            .iter()
            .take(10)
            .position(|entry| entry.what == what && now.abs_diff(entry.updated) <= MERGE_MILLIS);
        let entry = match same.and_then(|index| log.entries.remove(index)) {
            Some(entry) => Entry { client, count: entry.count + 1, updated: now, ..entry },
            None => Entry { what, client, count: 1, id: log.next_id, created: now, updated: now },
        };
        log.next_id += u64::from(same.is_none());
        log.entries.push_front(entry);
        log.entries.truncate(self.settings.acl_log_length);
    }
}

pub fn log(cx: &mut Engine, args: &Args) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [word] if is(word, "reset") => {
            cx.acl.denials.entries.clear();
            return Ok(cx.reply.ok());
        }
        [count] => integer(count)?.max(0) as usize,
        _ => return Err(bad_subcommand(args)),
    };
    cx.reply.array(cx.acl.denials.entries.len().min(count));
    for entry in cx.acl.denials.entries.iter().take(count) {
        cx.reply.map(10);
        cx.reply.field("count").integer(entry.count as i64);
        ["reason", "context", "object", "username"]
            .iter()
            .zip(&entry.what)
            .for_each(|(name, value)| cx.reply.field(name).bulk(value));
        cx.reply.field("age-seconds").double(cx.db.now.saturating_sub(entry.updated) as f64 / 1000.0);
        cx.reply.field("client-info").bulk(&entry.client);
        cx.reply.field("entry-id").integer(entry.id as i64);
        cx.reply.field("timestamp-created").integer(entry.created as i64);
        cx.reply.field("timestamp-last-updated").integer(entry.updated as i64);
    }
    Ok(())
}

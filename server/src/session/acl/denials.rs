//! ACL LOG.

use russet_resp::Reply;
use std::collections::VecDeque;

/// Equal denials within this time are one entry.
const MERGE_MILLIS: u64 = 60_000;

/// In the order of `Stats::denials`.
#[derive(Clone, Copy, PartialEq, Eq)]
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

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
        }
    }
}

impl Denials {
    /// `what` is the reason, the context, the object and the user's name. `now` is in Unix milliseconds.
    pub fn record(&mut self, what: [String; 4], client: String, now: u64, most_entries: usize) {
        let is_same = |entry: &Entry| entry.what == what && now.abs_diff(entry.updated) <= MERGE_MILLIS;
        let same = self.entries.iter().take(10).position(is_same);
        let entry = match same.and_then(|index| self.entries.remove(index)) {
            Some(entry) => Entry { client, count: entry.count + 1, updated: now, ..entry },
            None => {
                self.next_id += 1;
                Entry { what, client, count: 1, id: self.next_id - 1, created: now, updated: now }
            }
        };
        self.entries.push_front(entry);
        self.entries.truncate(most_entries);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn write_newest(&self, reply: &mut Reply, count: usize, now: u64) {
        reply.array(self.entries.len().min(count));
        for entry in self.entries.iter().take(count) {
            reply.map(10);
            reply.field("count").integer(entry.count as i64);
            for (name, value) in ["reason", "context", "object", "username"].iter().zip(&entry.what) {
                reply.field(name).bulk(value);
            }
            reply.field("age-seconds").double(now.saturating_sub(entry.updated) as f64 / 1000.0);
            reply.field("client-info").bulk(&entry.client);
            reply.field("entry-id").integer(entry.id as i64);
            reply.field("timestamp-created").integer(entry.created as i64);
            reply.field("timestamp-last-updated").integer(entry.updated as i64);
        }
    }
}

//! Removing a stream's oldest entries.

use super::Stream;
use russet_format::StreamId;

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLength(usize),
    MinId(StreamId),
}

/// What removing an entry does about the groups that still need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays pending with them.
    #[default]
    Keep,
    /// It is no longer pending.
    Delete,
    /// It is not removed.
    Respect,
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Stop at the first node that cannot go whole. That saves work only while references are kept.
    pub approximate: bool,
    /// Stop at the first node that could take the count of removed entries past this.
    pub limit: usize,
    pub references: References,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trimmed {
    pub count: usize,
    /// An exact trim of all up to this one has the same effect.
    pub last_id: StreamId,
}

impl Stream {
    pub fn trim(&mut self, Trim { threshold, approximate, limit, references }: Trim) -> Trimmed {
        // Whether `count` more entries may go, of which the last has this id.
        let is_excess = |length: usize, count: usize, last: StreamId| match threshold {
            Threshold::MaxLength(most) => length - count >= most,
            Threshold::MinId(least) => last < least,
        };
        let (mut trimmed, mut index) = (Trimmed::default(), 0);
        while let Some(node) = self.nodes.get(index) {
            let whole = is_excess(self.len, node.len(), node.last_id);
            if trimmed.count + node.len() > limit || (approximate && !whole && references == References::Keep) {
                break;
            }
            if whole && references == References::Keep {
                let last_id = node.iter().next_back().map_or(node.last_id, |last| last.id);
                trimmed = Trimmed { count: trimmed.count + node.len(), last_id };
                self.len -= node.len();
                self.nodes.pop_front();
                continue;
            }
            let (mut first, end) = (node.iter().next().map(|message| message.id), node.last_id);
            while let Some(id) = first.and_then(|first| self.range(first..=end).next()).map(|message| message.id) {
                if !is_excess(self.len, 1, id) {
                    return trimmed;
                }
                if references == References::Delete {
                    self.release(id);
                }
                if references != References::Respect || !self.is_needed(id) {
                    self.remove(id);
                    trimmed = Trimmed { count: trimmed.count + 1, last_id: id };
                }
                first = id.next();
            }
            // As in Redis, entries that were passed over are not made up for from later nodes.
            if !whole {
                break;
            }
            index = self.nodes.partition_point(|node| node.last_id <= end);
        }
        trimmed
    }
}

//! How far a group is through its stream. Ids are not consecutive, so that is known only by counting, and a deleted
//! entry can make the count unknowable.

use super::{Group, Stream};
use russet_format::StreamId;

impl Stream {
    /// The entries that a group has yet to read.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        let (position, first) = (group.last_delivered_id, self.first_id());
        if self.entries_added == 0 || self.is_empty() {
            return Some(0);
        } else if position < first && self.max_deleted_id < first {
            return Some(self.len as i64);
        }
        let counted = group.entries_read.filter(|_| !self.has_deletions_from(position));
        counted.or_else(|| self.entries_up_to(position)).map(|read| self.entries_added.wrapping_sub(read) as i64)
    }

    /// A group's count once it has gone from `position`, where its count was `read`, to the next entry, `id`.
    pub fn count_after(&self, position: StreamId, read: Option<u64>, id: StreamId) -> Option<u64> {
        match read {
            Some(read) if position >= self.first_id() && !self.has_deletions_from(position) => read.checked_add(1),
            _ if self.entries_added > 0 => self.entries_up_to(id),
            _ => read,
        }
    }

    fn has_deletions_from(&self, id: StreamId) -> bool {
        !self.is_empty() && self.max_deleted_id != StreamId::default() && id <= self.max_deleted_id
    }

    /// How many of the entries ever added had this id or a lower one. It is known only at the stream's two ends.
    fn entries_up_to(&self, id: StreamId) -> Option<u64> {
        let (first, zero) = (self.first_id(), StreamId::default());
        let trimmed = self.entries_added.saturating_sub(self.len as u64);
        if id != zero && id < self.max_deleted_id {
            None
        } else if id == self.last_id {
            Some(self.entries_added)
        } else if id <= first && id < self.last_id && self.max_deleted_id < first {
            Some(trimmed + u64::from(id == first))
        } else {
            None
        }
    }
}

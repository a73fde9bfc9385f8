//! The memory that clients, scripts and single commands may take beside the data.
//!
//! Each may borrow what the data leaves free. When nothing is free they still have a share on top of the limit, so
//! that they never cost a key.

use super::Engine;
use crate::{
    allocator::used_memory,
    error::{Error, Outcome},
    settings::kinds::Share,
};

const LEAST_SHARE: usize = 16 << 20;
const CONTAINER_LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

#[derive(Clone, Copy)]
pub struct Budget {
    limit: usize,
    pub share: usize,
}

impl Budget {
    fn new(limit: usize, for_clients: usize) -> Self {
        Self { limit, share: (limit / 10).max(LEAST_SHARE).max(for_clients) }
    }

    /// How much may be added to what is `used`.
    pub fn room(self, used: usize) -> usize {
        self.limit.saturating_sub(used).max(self.share)
    }

    /// The same for a buffer that grows, which is in memory twice while it moves.
    pub fn room_to_grow(self, used: usize) -> usize {
        (self.limit.saturating_sub(used) / 2).max(self.share)
    }
}

/// What stands in for `maxmemory` in a container that has a limit: the part of it that data can fill.
pub fn container_limit() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
    // The older interface spells no limit as a huge one.
    CONTAINER_LIMIT_FILES.into_iter().find_map(read).filter(|limit| *limit < 1 << 50).map(|limit| limit / 10 * 8)
}

impl Engine {
    /// `None` when nothing limits the server's memory.
    #[inline]
    pub fn standing_budget(&self) -> Option<Budget> {
        let limit = Some(self.settings.max_memory).filter(|limit| *limit > 0).or(self.container_limit)?;
        Some(Budget::new(limit, self.settings.client_memory_limit()))
    }

    /// That of the running command. A log holds only what its source allowed, so it has none.
    #[inline]
    pub fn budget(&self) -> Option<Budget> {
        self.standing_budget().filter(|_| !self.applying)
    }

    /// The same, unless `maxmemory-clients` frees clients of it.
    #[inline]
    pub fn client_budget(&self) -> Option<Budget> {
        self.budget().filter(|_| self.settings.max_client_memory != Share::Bytes(0))
    }

    /// Sets how much the request that starts now may allocate, and how long its reply may get.
    #[inline]
    pub(super) fn begin_budget(&mut self) {
        let Some(budget) = self.budget() else { return self.memory_ceiling = usize::MAX };
        let used = used_memory();
        self.memory_ceiling = used.saturating_add(budget.room(used));
        self.limit_reply();
    }

    #[inline]
    pub fn limit_reply(&mut self) {
        // Its client must then fit beside the others, with the reply rounded up by the allocator.
        let room = self.client_budget().map(|budget| budget.room_to_grow(used_memory()) / 4 * 3);
        self.reply.ceiling = room.map(|room| self.reply.bytes.len().saturating_add(room));
    }

    /// What the running request may still allocate. Its writes will be copied to the log.
    pub fn room_for_request(&self) -> usize {
        match self.applying {
            true => usize::MAX,
            false => self.memory_ceiling.saturating_sub(used_memory() + self.effects.unit_length()),
        }
    }

    /// For a command that allocates far more than it was sent.
    pub fn check_room_for(&self, bytes: usize) -> Outcome {
        if bytes == 0 || bytes <= self.room_for_request() { Ok(()) } else { Err(Error::NO_ROOM) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_free_is_lent_and_a_share_is_always_there() {
        const MIB: usize = 1 << 20;
        let budget = Budget::new(1000 * MIB, 0);
        assert_eq!([0, 500, 950, 2000].map(|used| budget.room(used * MIB) / MIB), [1000, 500, 100, 100]);
        assert_eq!([0, 950].map(|used| budget.room_to_grow(used * MIB) / MIB), [500, 100]);
        assert_eq!([Budget::new(1, 0).share, Budget::new(1, 50 * MIB).share], [16 * MIB, 50 * MIB]);
    }
}

//! The memory that clients, scripts and single commands may take beside the data.
//!
//! Each may borrow what the data leaves free. When nothing is free they still have a share on top of the limit, so
//! that they never cost a key.

const LEAST_SHARE: usize = 16 << 20;
const CONTAINER_LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

#[derive(Clone, Copy)]
pub struct Budget {
    limit: usize,
    share: usize,
}

impl Budget {
    pub(super) fn new(limit: usize, for_clients: usize) -> Self {
        Self { limit, share: (limit / 10).max(LEAST_SHARE).max(for_clients) }
    }

    /// What may be used even when nothing is free.
    pub fn share(self) -> usize {
        self.share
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
pub(super) fn container_limit() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
    // The older interface spells no limit as a huge one.
    CONTAINER_LIMIT_FILES.into_iter().find_map(read).filter(|limit| *limit < 1 << 50).map(|limit| limit / 10 * 8)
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

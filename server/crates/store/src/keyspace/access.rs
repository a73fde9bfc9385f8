//! The 24 bits in which an entry remembers its use. They are never all zero, which means "not set".

const SECONDS_MASK: u64 = (1 << 24) - 1;
const MINUTES_MASK: u64 = (1 << 16) - 1;
/// A new key starts a little above zero, so that it is not the first to go.
const FIRST_COUNT: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessPolicy {
    /// The second of the last use.
    Recency,
    /// The minute of the last use, and an 8-bit count that grows logarithmically and decays.
    Frequency { log_factor: u32, decay_minutes: u32 },
}

impl AccessPolicy {
    #[inline]
    pub fn fresh(self, now: u64) -> u32 {
        match self {
            Self::Recency => Self::used_at(now),
            Self::Frequency { .. } => Self::counted(FIRST_COUNT, now),
        }
    }

    #[inline]
    pub fn touched(self, access: u32, now: u64) -> u32 {
        let Self::Frequency { log_factor, .. } = self else { return Self::used_at(now) };
        let count = self.frequency(access, now);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(log_factor) + 1;
        Self::counted(count.saturating_add(u8::from(fastrand::u64(..odds) == 0)), now)
    }

    #[inline]
    pub fn used_at(time: u64) -> u32 {
        (((time / 1000) & SECONDS_MASK) as u32).max(1)
    }

    pub fn counted(count: u8, now: u64) -> u32 {
        ((((now / 60_000) & MINUTES_MASK) as u32) << 8 | u32::from(count)).max(1)
    }

    pub fn idle_seconds(access: u32, now: u64) -> u64 {
        u64::from(Self::used_at(now).wrapping_sub(access)) & SECONDS_MASK
    }

    pub fn frequency(self, access: u32, now: u64) -> u8 {
        let idle_minutes = (now / 60_000).wrapping_sub(u64::from(access >> 8)) & MINUTES_MASK;
        let decay = match self {
            Self::Frequency { decay_minutes, .. } => idle_minutes.checked_div(u64::from(decay_minutes)).unwrap_or(0),
            Self::Recency => 0,
        };
        (access as u8).saturating_sub(decay.min(255) as u8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_loses_one_for_each_decay_time_that_it_is_unused() {
        let access = AccessPolicy::counted(100, 0);
        for (decay_minutes, minutes, wanted) in [(1, 0, 100), (1, 30, 70), (10, 35, 97), (1, 5000, 0), (0, 5000, 100)] {
            let policy = AccessPolicy::Frequency { log_factor: 10, decay_minutes };
            assert_eq!(policy.frequency(access, minutes * 60_000), wanted);
        }
    }
}

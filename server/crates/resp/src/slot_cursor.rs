//! The cursor of CLUSTERSCAN: `PROCESS-{TAG}-PLACE`. The tag is of its slot, so clients route it as they would a key.

use crate::{SLOT_COUNT, key_slot};
use std::{fmt, sync::LazyLock};

const SLOT_BITS: u32 = 14;
const PLACE_SHIFT: u32 = SLOT_BITS + u16::BITS;

/// For each slot, a number whose digits hash to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut tags = vec![0; SLOT_COUNT];
    let mut missing = SLOT_COUNT;
    for number in 1..u32::MAX {
        let slot = usize::from(key_slot(number.to_string().as_bytes()));
        missing -= usize::from(std::mem::replace(&mut tags[slot], number) == 0);
        if missing == 0 {
            break;
        }
    }
    tags
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotCursor {
    pub slot: u16,
    /// Names the server's process, as a place within a slot means nothing to another.
    pub process: u16,
    pub place: u64,
}

impl SlotCursor {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (process, rest) = str::from_utf8(text).ok()?.split_once("-{")?;
        Some(Self {
            slot: key_slot(text),
            process: process.parse().ok()?,
            place: rest.split_once("}-")?.1.parse().ok()?,
        })
    }

    /// As one number, for a client that knows only SCAN. No slot's table is so large that its place does not fit.
    pub fn pack(self) -> u64 {
        self.place << PLACE_SHIFT | u64::from(self.process) << SLOT_BITS | u64::from(self.slot)
    }

    pub fn unpack(number: u64) -> Self {
        Self {
            slot: (number % SLOT_COUNT as u64) as u16,
            process: (number >> SLOT_BITS) as u16,
            place: number >> PLACE_SHIFT,
        }
    }
}

impl fmt::Display for SlotCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{{{}}}-{}", self.process, TAGS[usize::from(self.slot)], self.place)
    }
}

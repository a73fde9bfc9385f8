//! Hash slots, and sets of them.

use crc::{CRC_16_XMODEM, Crc, Table};
use std::{fmt, ops::RangeInclusive, str::FromStr};

pub const SLOT_COUNT: usize = 16384;

/// It takes 16 bytes a step. A byte at a time, it was a quarter of the work of importing a slot.
static CRC: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The slot of a key. Only the text in its first `{...}` counts, unless that is empty.
pub fn key_slot(key: &[u8]) -> u16 {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let after = &key[open + 1..];
        memchr::memchr(b'}', after).filter(|&close| close > 0).map(|close| &after[..close])
    });
    CRC.checksum(tag.unwrap_or(key)) % SLOT_COUNT as u16
}

/// A set of slots. Its text form is `0-99,200,300-400`; the empty set is the empty text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SlotSet(Box<[u64; SLOT_COUNT / 64]>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a slot or a range of slots within 0-16383")]
pub struct SlotSetError(String);

impl SlotSet {
    pub fn all() -> Self {
        Self(Box::new([u64::MAX; SLOT_COUNT / 64]))
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0.get(usize::from(slot / 64)).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    /// Adds a slot. A number that is no slot is ignored.
    pub fn insert(&mut self, slot: u16) {
        if let Some(word) = self.0.get_mut(usize::from(slot / 64)) {
            *word |= 1 << (slot % 64);
        }
    }

    pub fn remove(&mut self, slot: u16) {
        if let Some(word) = self.0.get_mut(usize::from(slot / 64)) {
            *word &= !(1 << (slot % 64));
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> + '_ {
        let occupied = (0u16..).zip(self.0.iter()).filter(|(_, word)| **word != 0);
        occupied
            .flat_map(|(index, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(Box::new(std::array::from_fn(|index| self.0[index] & other.0[index])))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(Box::new(std::array::from_fn(|index| self.0[index] | other.0[index])))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self(Box::new(std::array::from_fn(|index| self.0[index] & !other.0[index])))
    }

    /// The runs of consecutive slots, in order.
    pub fn ranges(&self) -> Vec<RangeInclusive<u16>> {
        let mut ranges: Vec<RangeInclusive<u16>> = Vec::new();
        for slot in self.iter() {
            match ranges.last_mut() {
                Some(last) if last.end() + 1 == slot => *last = *last.start()..=slot,
                _ => ranges.push(slot..=slot),
            }
        }
        ranges
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self(Box::new([0; SLOT_COUNT / 64]))
    }
}

impl FromIterator<u16> for SlotSet {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.insert(slot));
        set
    }
}

impl FromStr for SlotSet {
    type Err = SlotSetError;

    fn from_str(text: &str) -> Result<Self, SlotSetError> {
        let mut set = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.parse::<u16>(), last.parse::<u16>()) {
                (Ok(first), Ok(last)) if first <= last && usize::from(last) < SLOT_COUNT => {
                    (first..=last).for_each(|slot| set.insert(slot));
                }
                _ => return Err(SlotSetError(part.into())),
            }
        }
        Ok(set)
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.ranges().into_iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SlotSet({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_tags_pick_the_slot() {
        assert_eq!(key_slot(b"123456789"), 0x31C3);
        assert_eq!(key_slot(b"a{user}b{other}"), key_slot(b"user"));
        assert_eq!(key_slot(b"a{{user}}"), key_slot(b"{user"));
        assert_ne!(key_slot(b"a{}{user}"), key_slot(b"user"));
    }

    #[test]
    fn sets_have_a_text_form() {
        let set: SlotSet = "5,0-3,4,100,16383".parse().unwrap();
        assert_eq!((set.to_string().as_str(), set.len()), ("0-5,100,16383", 8));
        assert_eq!(SlotSet::all().difference(&set).to_string(), "6-99,101-16382");
        for bad in ["16384", "5-3", "x", "-1"] {
            assert!(bad.parse::<SlotSet>().is_err(), "{bad}");
        }
    }
}

//! A shard's slots, each with the epoch at which the shard got it.

use russet_resp::{SLOT_COUNT, SlotSet};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, str::FromStr};

/// Its text form is `0-99@3,200@7`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Holdings {
    /// First slot, last slot and epoch. They are in order, and neighbours of one epoch are joined.
    spans: Vec<(u16, u16, u64)>,
}

impl Holdings {
    fn of(epochs: BTreeMap<u16, u64>) -> Self {
        let mut spans: Vec<(u16, u16, u64)> = Vec::new();
        for (slot, epoch) in epochs {
            match spans.last_mut() {
                Some((_, last, same)) if *last + 1 == slot && *same == epoch => *last = slot,
                _ => spans.push((slot, slot, epoch)),
            }
        }
        Self { spans }
    }

    /// Each slot with its epoch.
    pub fn iter(&self) -> impl Iterator<Item = (u16, u64)> + '_ {
        self.spans.iter().flat_map(|&(first, last, epoch)| (first..=last).map(move |slot| (slot, epoch)))
    }

    pub fn slots(&self) -> SlotSet {
        self.iter().map(|(slot, _)| slot).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn epoch_of(&self, slot: u16) -> Option<u64> {
        let span = self.spans.get(self.spans.partition_point(|(_, last, _)| *last < slot));
        span.filter(|(first, ..)| *first <= slot).map(|(.., epoch)| *epoch)
    }

    /// The slots that came in each epoch.
    pub fn by_epoch(&self) -> BTreeMap<u64, SlotSet> {
        let mut by_epoch = BTreeMap::<u64, SlotSet>::new();
        for (slot, epoch) in self.iter() {
            by_epoch.entry(epoch).or_default().insert(slot);
        }
        by_epoch
    }

    /// Zero if it holds none of them.
    pub fn highest_epoch_of(&self, slots: &SlotSet) -> u64 {
        slots.iter().filter_map(|slot| self.epoch_of(slot)).max().unwrap_or(0)
    }

    pub fn with(&self, slots: &SlotSet, epoch: u64) -> Self {
        Self::of(self.iter().chain(slots.iter().map(|slot| (slot, epoch))).collect())
    }

    pub fn without(&self, slots: &SlotSet) -> Self {
        Self::of(self.iter().filter(|(slot, _)| !slots.contains(*slot)).collect())
    }
}

impl fmt::Display for Holdings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spans.iter().enumerate().try_for_each(|(index, (first, last, epoch))| {
            let comma = if index == 0 { "" } else { "," };
            if first == last { write!(f, "{comma}{first}@{epoch}") } else { write!(f, "{comma}{first}-{last}@{epoch}") }
        })
    }
}

impl FromStr for Holdings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut spans: Vec<(u16, u16, u64)> = Vec::new();
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let follows = |first: u16| spans.last().is_none_or(|(_, last, _)| *last < first);
            let span = parse_span(part).filter(|(first, ..)| follows(*first));
            spans.push(span.ok_or_else(|| format!("'{part}' is not the next range of slots with its epoch"))?);
        }
        Ok(Self { spans })
    }
}

fn parse_span(text: &str) -> Option<(u16, u16, u64)> {
    let (range, epoch) = text.split_once('@')?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first: u16 = first.parse().ok()?;
    let last: u16 = last.parse().ok()?;
    if first > last || usize::from(last) >= SLOT_COUNT {
        return None;
    }
    Some((first, last, epoch.parse().ok()?))
}

impl TryFrom<String> for Holdings {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Holdings> for String {
    fn from(holdings: Holdings) -> Self {
        holdings.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holdings_split_join_and_read_back() {
        let slots = |text: &str| text.parse::<SlotSet>().unwrap();
        let held = "0-99@1".parse::<Holdings>().unwrap().with(&slots("50-150"), 2).without(&slots("1-9"));
        assert_eq!(held.to_string(), "0@1,10-49@1,50-150@2");
        assert_eq!([5, 49, 50, 151].map(|slot| held.epoch_of(slot)), [None, Some(1), Some(2), None]);
        assert_eq!(held.by_epoch(), [(1, slots("0,10-49")), (2, slots("50-150"))].into());
        assert_eq!(["1-9", "1-49", "0-200"].map(|some| held.highest_epoch_of(&slots(some))), [0, 1, 2]);
        assert_eq!(held.to_string().parse(), Ok(held.clone()));
        assert_eq!(held.with(&slots("0-49"), 2).to_string(), "0-150@2");
        assert!(["5", "5@1,3@1", "16384@1", "1@x"].iter().all(|bad| bad.parse::<Holdings>().is_err()));
    }
}

//! A Russet shard's slots, each range with the epoch at which the shard got it.

use std::{collections::BTreeMap, fmt, str::FromStr};

use russet_resp::SlotSet;
use serde::{Deserialize, Serialize};

/// Its text form is `0-99@3,200@7`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Holdings(String);

impl Holdings {
    fn read(text: &str) -> Option<BTreeMap<u64, SlotSet>> {
        let mut by_epoch = BTreeMap::<u64, SlotSet>::new();
        for part in text.split_terminator(',') {
            let (range, epoch) = part.split_once('@')?;
            let slots = by_epoch.entry(epoch.parse().ok()?).or_default();
            *slots = slots.union(&range.parse().ok()?);
        }
        Some(by_epoch)
    }

    pub fn by_epoch(&self) -> BTreeMap<u64, SlotSet> {
        Self::read(&self.0).unwrap_or_default()
    }

    pub fn highest_epoch_of(&self, slots: &SlotSet) -> u64 {
        if slots.is_empty() {
            return 0;
        }
        let by_epoch = self.by_epoch();
        by_epoch.iter().rfind(|(_, held)| !held.intersection(slots).is_empty()).map_or(0, |(epoch, _)| *epoch)
    }

    pub fn slots(&self) -> SlotSet {
        self.by_epoch().values().fold(SlotSet::default(), |all, slots| all.union(slots))
    }
}

impl FromStr for Holdings {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::read(text).map(|_| Self(text.into())).ok_or("holdings are ranges with epochs, such as 0-99@3,200@7")
    }
}

impl TryFrom<String> for Holdings {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Holdings> for String {
    fn from(holdings: Holdings) -> Self {
        holdings.0
    }
}

impl fmt::Display for Holdings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

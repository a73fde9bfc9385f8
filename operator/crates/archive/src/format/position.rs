use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Time;

/// Names one branch of a shard's history.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ReplicationId([u8; 20]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub id: ReplicationId,
    /// The count of the log's bytes before it.
    pub offset: u64,
}

/// Where a write is, as users see it. Its text form is `TIME-BRANCH-OFFSET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WritePosition {
    pub time: Time,
    /// The start of the replication id, which also tells the shard.
    branch: [u8; 6],
    pub(crate) offset: u64,
}

impl WritePosition {
    pub(crate) fn new(time: Time, position: Position) -> Self {
        Self { time, branch: std::array::from_fn(|index| position.id.0[index]), offset: position.offset }
    }

    pub(crate) fn is_on(&self, id: ReplicationId) -> bool {
        id.0.starts_with(&self.branch)
    }
}

impl fmt::Display for WritePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.time.0, hex::encode(self.branch), self.offset)
    }
}

impl FromStr for WritePosition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let [time, branch, offset] = text.trim().split('-').collect::<Vec<_>>()[..] else { return None };
            let branch = hex::FromHex::from_hex(branch).ok()?;
            Some(Self { time: Time(time.parse().ok()?), branch, offset: offset.parse().ok()? })
        };
        read().ok_or_else(|| format!("'{text}' is not a position\nhelp: copy one from what `russet log` prints"))
    }
}

impl ReplicationId {
    /// What a server reports where it has no id.
    pub fn is_blank(&self) -> bool {
        self.0 == [0; 20]
    }
}

impl FromStr for ReplicationId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl TryFrom<String> for ReplicationId {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<ReplicationId> for String {
    fn from(id: ReplicationId) -> Self {
        hex::encode(id.0)
    }
}

impl fmt::Display for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from(*self))
    }
}

impl fmt::Debug for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

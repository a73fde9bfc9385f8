//! What a node says of a slot move, to the operator and to the other side of the move.

use crate::names::wire_enum;
use russet_resp::SlotSet;

wire_enum! {
    pub enum MoveState {
        Sending = "sending",
        /// The source has closed the slots, and offers them.
        Flipping = "flipping",
        Receiving = "receiving",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl MoveState {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Sending | Self::Flipping | Self::Receiving)
    }
}

/// A node's running move, or its last one.
#[derive(Clone, Debug, PartialEq)]
pub struct MoveReport {
    pub state: MoveState,
    pub slots: SlotSet,
    /// The other side's shard.
    pub peer: String,
    /// Empty unless it failed.
    pub error: String,
}

/// A line among the commands that carry a move's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveNote {
    /// The target acknowledges this round once all that came before is on its disk and its replicas.
    Sync { round: u64 },
    /// The target takes the slots in this epoch, after the same wait.
    Offer { id: u64, epoch: u64 },
}

impl MoveNote {
    /// With its line ending.
    pub fn encode(self) -> String {
        match self {
            Self::Sync { round } => format!("#sync {round}\r\n"),
            Self::Offer { id, epoch } => format!("#offer {id} {epoch}\r\n"),
        }
    }

    /// Reads a line that has no line ending.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let words: Vec<&str> = str::from_utf8(line).ok()?.split(' ').collect();
        match words[..] {
            ["#sync", round] => Some(Self::Sync { round: round.parse().ok()? }),
            ["#offer", id, epoch] => Some(Self::Offer { id: id.parse().ok()?, epoch: epoch.parse().ok()? }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_keep_their_names() {
        let names: Vec<&str> = MoveState::ALL.iter().map(|state| state.name()).collect();
        assert_eq!(names.join(" "), "sending flipping receiving done failed cancelled");
    }

    #[test]
    fn notes_read_back() {
        let cases = [(MoveNote::Sync { round: 3 }, "#sync 3"), (MoveNote::Offer { id: 17, epoch: 2 }, "#offer 17 2")];
        for (note, line) in cases {
            assert_eq!(note.encode(), format!("{line}\r\n"));
            assert_eq!(MoveNote::parse(line.as_bytes()), Some(note));
        }
        for line in ["", "#sync", "#sync -1", "#offer 1", "#offer 1 2 3", "#TS:1"] {
            assert_eq!(MoveNote::parse(line.as_bytes()), None, "{line}");
        }
    }
}

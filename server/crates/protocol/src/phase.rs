//! A node's phase, as `node_state` in `INFO russet` names it.

use crate::names::wire_enum;

wire_enum! {
    /// `docs/managed-nodes.md` describes each.
    pub enum Phase {
        Fenced = "fenced",
        Lost = "lost",
        Replaying = "replaying",
        Replayed = "replayed",
        Bootstrapping = "bootstrapping",
        Syncing = "syncing",
        Recovering = "recovering",
        Serving = "serving",
    }
}

impl Phase {
    /// Why a node in this phase does not serve. It is empty for one that does.
    pub const fn unready_reason(self) -> &'static str {
        match self {
            Self::Fenced => "it knows of no primary for its shard",
            Self::Lost => "it is its shard's primary and has lost its data",
            Self::Replaying => "a restore is under way",
            Self::Replayed => "it is restored and waits to be bootstrapped",
            Self::Bootstrapping => "it is writing its first files",
            Self::Syncing => "it is copying its primary's data",
            Self::Recovering => "it is asking whether a replica has more data",
            Self::Serving => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phases_keep_their_names() {
        let names: Vec<&str> = Phase::ALL.iter().map(|phase| phase.name()).collect();
        assert_eq!(names.join(" "), "fenced lost replaying replayed bootstrapping syncing recovering serving");
        for phase in Phase::ALL {
            assert_eq!(phase.to_string().parse(), Ok(*phase));
        }
        assert!("Serving".parse::<Phase>().is_err());
    }
}

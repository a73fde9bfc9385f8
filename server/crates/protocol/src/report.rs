//! What a node says of itself in `INFO russet`. `docs/managed-nodes.md` describes each field.

use crate::{
    info::Info,
    moves::{MoveReport, MoveState},
    names::{UnknownName, wire_enum},
    phase::Phase,
    standby::{StandbyProgress, StandbyState},
};
use russet_resp::{SlotSet, SlotSetError};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    /// These three are empty on a node that is not managed.
    pub deployment_id: String,
    pub shard_name: String,
    pub node_name: String,
    pub phase: Phase,
    /// `None` from a node that is ready.
    pub unready_reason: Option<String>,
    pub connected_archivers: usize,
    /// How many tries to follow its primary have failed in a row, and why the last did.
    pub sync_failures: u64,
    pub sync_error: String,
    /// What the feeder of its shard last said, on a standby.
    pub standby: Option<StandbyProgress>,
    /// `None` from a node with no bus.
    pub view: Option<ShardView>,
}

wire_enum! {
    /// Whether a primary acknowledges a write once it is committed, or at once.
    pub enum Durability {
        Synchronous = "synchronous",
        Asynchronous = "asynchronous",
    }
}

/// A node's view of its deployment and its shard. Nodes are given by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShardView {
    pub known_nodes: Vec<String>,
    /// Empty while it knows of none.
    pub primary: String,
    pub epoch: u64,
    pub is_primary: bool,
    pub has_majority: bool,
    pub awaiting: Vec<String>,
    /// `None` from a server that predates committed writes.
    pub durability: Option<Durability>,
    /// The nodes that have every acknowledged write, the primary among them. Empty where writes are not held.
    pub in_sync: Vec<String>,
    pub slots: SlotSet,
    pub last_move: Option<MoveReport>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReportError {
    #[error("its node_state cannot be read: {0}")]
    Phase(#[from] UnknownName),
    #[error("its slots cannot be read: {0}")]
    Slots(#[from] SlotSetError),
}

impl NodeReport {
    /// The argument of `INFO` that asks for it.
    pub const SECTION: &str = "russet";

    /// Its fields, in order.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("deployment_id", self.deployment_id.clone()),
            ("shard_name", self.shard_name.clone()),
            ("node_name", self.node_name.clone()),
            ("node_state", self.phase.name().into()),
            ("ready", flag(self.unready_reason.is_none())),
            ("unready_reason", self.unready_reason.clone().unwrap_or_default()),
            ("connected_archivers", self.connected_archivers.to_string()),
            ("sync_failures", self.sync_failures.to_string()),
            ("sync_error", self.sync_error.clone()),
        ];
        if let Some(StandbyProgress { time, state }) = &self.standby {
            fields.extend([("standby_time", time.to_string()), ("standby_state", state.to_string())]);
        }
        if let Some(view) = &self.view {
            fields.extend(view.fields());
        }
        fields
    }

    /// `None` from a stock server.
    pub fn read(info: &Info) -> Result<Option<Self>, ReportError> {
        let Some(phase) = info.text("node_state") else { return Ok(None) };
        let standby = info.get("standby_time").zip(info.text("standby_state").and_then(StandbyState::parse));
        Ok(Some(Self {
            deployment_id: info.string("deployment_id"),
            shard_name: info.string("shard_name"),
            node_name: info.string("node_name"),
            phase: phase.parse()?,
            unready_reason: if info.flag("ready") { None } else { Some(info.string("unready_reason")) },
            connected_archivers: info.get("connected_archivers").unwrap_or(0),
            sync_failures: info.get("sync_failures").unwrap_or(0),
            sync_error: info.string("sync_error"),
            standby: standby.map(|(time, state)| StandbyProgress { time, state }),
            view: ShardView::read(info)?,
        }))
    }

    /// Whether it is its shard's primary, which may still follow a server outside the deployment.
    pub fn is_primary(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.is_primary)
    }
}

impl ShardView {
    fn fields(&self) -> [(&'static str, String); 13] {
        let of_move = |field: fn(&MoveReport) -> String| self.last_move.as_ref().map(field).unwrap_or_default();
        [
            ("known_nodes", join_names(&self.known_nodes)),
            ("shard_primary", self.primary.clone()),
            ("shard_epoch", self.epoch.to_string()),
            ("is_primary", flag(self.is_primary)),
            ("has_majority", flag(self.has_majority)),
            ("awaiting", join_names(&self.awaiting)),
            ("durability", self.durability.map_or("", Durability::name).into()),
            ("in_sync", join_names(&self.in_sync)),
            ("slots", self.slots.to_string()),
            ("move_state", self.last_move.as_ref().map_or("none", |last| last.state.name()).into()),
            ("move_slots", of_move(|last| last.slots.to_string())),
            ("move_peer", of_move(|last| last.peer.clone())),
            ("move_error", of_move(|last| last.error.clone())),
        ]
    }

    fn read(info: &Info) -> Result<Option<Self>, ReportError> {
        if info.text("is_primary").is_none() {
            return Ok(None);
        }
        let last_move = match info.get::<MoveState>("move_state") {
            Some(state) => Some(MoveReport {
                state,
                slots: info.string("move_slots").parse()?,
                peer: info.string("move_peer"),
                error: info.string("move_error"),
            }),
            None => None,
        };
        Ok(Some(Self {
            known_nodes: split_names(&info.string("known_nodes")),
            primary: info.string("shard_primary"),
            epoch: info.get("shard_epoch").unwrap_or(0),
            is_primary: info.flag("is_primary"),
            // A node that does not say must not look cut off.
            has_majority: info.text("has_majority") != Some("0"),
            awaiting: split_names(&info.string("awaiting")),
            durability: info.get("durability"),
            in_sync: split_names(&info.string("in_sync")),
            slots: info.string("slots").parse()?,
            last_move,
        }))
    }
}

fn flag(value: bool) -> String {
    u8::from(value).to_string()
}

fn join_names(names: &[String]) -> String {
    let mut names = names.to_vec();
    names.sort_unstable();
    names.join(",")
}

fn split_names(list: &str) -> Vec<String> {
    list.split(',').filter(|name| !name.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::info::lines;

    const ALONE: &str = "deployment_id:\nshard_name:\nnode_name:\nnode_state:serving\nready:1\nunready_reason:\n\
                         connected_archivers:0\nsync_failures:0\nsync_error:\n";
    const MOVING: &str = "deployment_id:d1\nshard_name:0\nnode_name:0-1\nnode_state:recovering\nready:0\n\
                          unready_reason:it is asking\nconnected_archivers:1\nsync_failures:3\nsync_error:a: b\n\
                          known_nodes:0-0,0-1,1-0\nshard_primary:0-1\nshard_epoch:4\nis_primary:1\nhas_majority:0\n\
                          awaiting:0-0\ndurability:synchronous\nin_sync:0-0,0-1\n\
                          slots:0-99\nmove_state:failed\nmove_slots:5-9\nmove_peer:1\nmove_error:full\n";

    fn read(text: &str) -> NodeReport {
        NodeReport::read(&Info::parse(text)).unwrap().unwrap()
    }

    #[test]
    fn a_report_reads_back() {
        let last_move =
            MoveReport { state: MoveState::Failed, slots: (5..10).collect(), peer: "1".into(), error: "full".into() };
        let view = ShardView {
            known_nodes: vec!["0-0".into(), "0-1".into(), "1-0".into()],
            primary: "0-1".into(),
            epoch: 4,
            is_primary: true,
            has_majority: false,
            awaiting: vec!["0-0".into()],
            durability: Some(Durability::Synchronous),
            in_sync: vec!["0-0".into(), "0-1".into()],
            slots: (0..100).collect(),
            last_move: Some(last_move),
        };
        let report = NodeReport {
            deployment_id: "d1".into(),
            shard_name: "0".into(),
            node_name: "0-1".into(),
            phase: Phase::Recovering,
            unready_reason: Some("it is asking".into()),
            connected_archivers: 1,
            sync_failures: 3,
            sync_error: "a: b".into(),
            standby: None,
            view: Some(view),
        };
        assert_eq!(lines(report.fields()), MOVING);
        assert_eq!(read(MOVING), report);
    }

    #[test]
    fn a_node_may_have_no_bus_or_no_move() {
        let mut report = read(ALONE);
        assert_eq!(report.view, None);
        assert_eq!(lines(report.fields()), ALONE);
        report.view = Some(ShardView::default());
        let text = lines(report.fields());
        assert!(text.ends_with("move_state:none\nmove_slots:\nmove_peer:\nmove_error:\n"), "{text}");
        assert_eq!(read(&text), report);
    }

    #[test]
    fn a_stock_server_has_no_report_and_a_newer_phase_is_an_error() {
        assert_eq!(NodeReport::read(&Info::parse("role:master")), Ok(None));
        assert!(matches!(NodeReport::read(&Info::parse("node_state:dreaming")), Err(ReportError::Phase(_))));
    }
}

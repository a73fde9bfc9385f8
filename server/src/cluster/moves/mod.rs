//! Moving slots whole. The source sends a snapshot of them and then their writes, and ownership flips at the end.
//!
//! The stream is ordinary commands, with two notes among them. The target answers `#sync N` with `REPLCONF ACK N` once
//! all before it is on its disk and its replicas. It takes the slots at `#offer ID EPOCH`, after the same wait.

pub mod commands;
mod encode;
mod export;
mod functions;
mod import;

use crate::engine::Engine;
use export::Export;
use import::Import;
use russet_quorum::cluster::Membership;
use russet_resp::SlotSet;
use std::collections::VecDeque;

const HISTORY: usize = 64;

#[derive(Default)]
pub struct Moves {
    export: Option<Export>,
    import: Option<Import>,
    /// Those that have ended, the newest first.
    history: VecDeque<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Sending,
    Flipping,
    Receiving,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone)]
struct Report {
    name: String,
    is_export: bool,
    slots: SlotSet,
    /// The other side's shard, and its primary when the move began.
    shard: String,
    node: String,
    /// In Unix seconds.
    began: u64,
    progress: Progress,
    error: String,
}

impl Progress {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Report {
    /// Whether both sides are still their shards' primaries, and in touch.
    fn check_roles(&self, members: &Membership) -> Result<(), String> {
        match members.leader_of(&self.shard) {
            _ if !members.me.is_primary() => Err("this node is no longer a primary".into()),
            Some(leader) if leader.id == self.node && !members.is_suspect(&leader.id) => Ok(()),
            _ => Err("the other shard's primary has failed or changed".into()),
        }
    }
}

impl Moves {
    fn running(&self) -> Option<&Report> {
        self.export.as_ref().map(|export| &export.report).or(self.import.as_ref().map(|import| &import.report))
    }

    pub fn moving_slots(&self) -> Option<&SlotSet> {
        self.running().map(|report| &report.slots)
    }

    pub fn imported_slots(&self) -> Option<&SlotSet> {
        self.import.as_ref().map(|import| &import.report.slots)
    }

    pub fn importing_from(&self) -> Option<&str> {
        self.import.as_ref().map(|import| import.report.shard.as_str())
    }

    fn record(&mut self, report: Report, progress: Progress, error: String) {
        let (slots, way, shard) = (&report.slots, if report.is_export { "to" } else { "from" }, &report.shard);
        match progress {
            Progress::Failed => log::warn!("The move of slots {slots} {way} shard {shard} failed: {error}"),
            _ => log::info!("The move of slots {slots} {way} shard {shard} is {}", progress.name()),
        }
        self.history.truncate(HISTORY - 1);
        self.history.push_front(Report { progress, error, ..report });
    }

    /// Fields of `INFO russet`. An offer that this primary inherited counts as a move.
    pub fn describe(&self, members: &Membership) -> [(&'static str, String); 4] {
        let of = |it: &Report| (it.progress.name(), it.slots.to_string(), it.shard.clone(), it.error.clone());
        let inherited = members
            .me
            .offer()
            .map(|offer| (Progress::Flipping.name(), offer.slots.slots().to_string(), offer.to.clone(), String::new()));
        let none = || ("none".into(), String::new(), String::new(), String::new());
        let (state, slots, peer, error) =
            self.running().map(of).or(inherited).or(self.history.front().map(of)).unwrap_or_else(none);
        [("move_state", state), ("move_slots", slots), ("move_peer", peer), ("move_error", error)]
    }
}

impl Engine {
    fn moves(&self) -> Option<&Moves> {
        self.cluster.as_ref().map(|cluster| &cluster.moves)
    }

    fn moves_mut(&mut self) -> Option<&mut Moves> {
        self.cluster.as_mut().map(|cluster| &mut cluster.moves)
    }

    /// Whether a move is running, or an inherited offer is still open.
    pub fn is_moving_slots(&self) -> bool {
        self.cluster.as_ref().is_some_and(|it| it.moves.running().is_some() || it.members.me.offer().is_some())
    }

    #[inline]
    pub fn advance_moves(&mut self) {
        if self.moves().is_some_and(|moves| moves.running().is_some()) {
            self.advance_export();
            self.advance_import();
        }
    }

    /// Makes a move that is under way fail, unless its outcome is already up to the other side.
    pub fn spoil_moves(&mut self, reason: &str) {
        let Some(Moves { export, import, .. }) = self.moves_mut() else { return };
        let faults = export.iter_mut().map(|it| &mut it.fault).chain(import.iter_mut().map(|it| &mut it.fault));
        faults.for_each(|fault| _ = fault.get_or_insert_with(|| reason.into()));
    }
}

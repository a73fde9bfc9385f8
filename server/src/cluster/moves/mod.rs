//! Carrying out what the move machines in `russet_quorum::moves` decide.
//!
//! A move's stream is ordinary commands, with `MoveNote`s among them. The target answers a round with `REPLCONF ACK`.

pub mod commands;
mod encode;
mod export;
mod functions;
mod import;

pub(super) use export::Outbound;
pub(super) use import::Inbound;

use crate::engine::Engine;
use russet_protocol::MoveState;
use russet_quorum::moves::{Direction, Move, Moves};

impl Engine {
    fn moves(&self) -> Option<&Moves> {
        self.cluster.as_ref().map(|cluster| &cluster.moves)
    }

    /// Whether a move is running, or an inherited offer is still open.
    pub fn is_moving_slots(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.moves.is_busy(&cluster.members))
    }

    #[inline]
    pub fn advance_moves(&mut self) {
        match self.moves().and_then(Moves::running).map(Move::direction) {
            Some(Direction::Export) => self.advance_export(),
            Some(Direction::Import) => self.advance_import(),
            None => {}
        }
    }

    /// Makes a move that is under way fail, unless its outcome is already up to the other side.
    pub fn spoil_moves(&mut self, reason: &str) {
        if let Some(cluster) = &mut self.cluster {
            cluster.moves.abort(reason);
        }
    }
}

fn log_outcome(ended: &Move) {
    let way = match ended.direction() {
        Direction::Export => "to",
        Direction::Import => "from",
    };
    let subject = format!("The move of slots {} {way} shard {}", ended.slots(), ended.peer_shard());
    match ended.state() {
        MoveState::Failed => log::warn!("{subject} failed: {}", ended.error()),
        state => log::info!("{subject} is {state}"),
    }
}

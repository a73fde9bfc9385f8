//! Why a node does not take an order. Each message is the reply that the client gets.

use russet_protocol::Phase;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PhaseRefusal {
    #[error("ERR This node is {0}, so it cannot be bootstrapped")]
    CannotBootstrap(Phase),
    #[error("ERR Shard {0} already has a primary")]
    ShardHasPrimary(String),
    #[error("ERR Another shard owns some of those slots")]
    SlotsAreOwned,
    #[error("ERR This node is {0}, and waits for no other")]
    NotWaiting(Phase),
    #[error("ERR This replica has no data: ask one that has, or the shard's primary")]
    ReplicaIsEmpty,
    #[error(
        "ERR This node has lost its disk, and too few others have answered for it to know which slots it held. \
         Bring them back, or forget them"
    )]
    SlotsAreUnknown,
    #[error("ERR A Sentinel holds no data; send RUSSET TAKEOVER to a replica")]
    WitnessCannotTakeOver,
    #[error("ERR This node is {0} and has no data to serve; choose another, or use RUSSET ACCEPT-LOSS")]
    NothingToServe(Phase),
    #[error("ERR REPLAY needs a fenced node or a replay-only server, and this one is {0}")]
    CannotReplay(Phase),
}

//! Why a move does not start or stop. Each message is the reply that the client gets.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MoveRefusal {
    #[error("ERR Slots move between primaries, and this node is a replica")]
    NotPrimary,
    #[error("ERR Node {0} is not another shard's primary")]
    PeerIsNotPrimary(String),
    #[error("ERR This node is already in a move")]
    AlreadyMoving,
    #[error("ERR Slot {0} is moving key by key")]
    SlotIsMarked(u16),
    #[error("ERR Slot {0} is not served by this node")]
    SlotIsNotOwned(u16),
    #[error("ERR The target still holds some of those slots")]
    SlotsAreHeld,
    #[error("ERR The target's writes are paused")]
    WritesArePaused,
    #[error("ERR The target is not settled")]
    NotSettled,
    #[error("ERR The slots are already changing their owner")]
    TooLateToCancel,
    #[error("ERR No migrations ongoing")]
    NothingToCancel,
}

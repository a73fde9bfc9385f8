//! The words that Russet adds to `REPLCONF`. Each is in lower case, as the server compares them.

/// A value of `capa`: the client archives the log, and is no replica.
pub const ARCHIVER: &str = "archiver";
/// The server refuses unless it belongs to this deployment.
pub const DEPLOYMENT: &str = "deployment";
/// The server refuses unless it has this node id.
pub const NODE: &str = "node";
/// Where the last write that a replica has from this primary ends.
pub const LAST_WRITE: &str = "last-write";
/// From a move's target to its source: why the import has failed.
pub const MOVE_ERROR: &str = "move-error";
/// From a managed replica, with `ID:RUN`: it acknowledges at once, and may join the in-sync set.
pub const MEMBER: &str = "member";
/// From such a replica: its clients wait to hear that the log is committed up to this offset. It has no reply.
pub const AWAITS: &str = "awaits";
/// From a standby's primary to its feeder: the slots that its shard has, in a cluster.
pub const STANDBY_SLOTS: &str = "standby-slots";
/// The same, with a [`crate::StandbyOrder`]. After `PSYNC` it comes with each acknowledgement, and has no reply.
pub const STANDBY_ORDER: &str = "standby-order";

const COMMITTED: &str = "#committed ";

/// The line, between two units of the log, that tells such a replica how far the log is committed.
pub fn committed_line(offset: u64) -> Vec<u8> {
    format!("{COMMITTED}{offset}\r\n").into()
}

/// The offset in such a line, which comes without its end.
pub fn read_committed_line(line: &[u8]) -> Option<u64> {
    str::from_utf8(line).ok()?.strip_prefix(COMMITTED)?.parse().ok()
}
/// The same, with how many databases it has.
pub const STANDBY_DATABASES: &str = "standby-databases";
/// The same, with the words of a [`crate::LiveSource`], if it follows a cluster and not an archive.
pub const STANDBY_SOURCE: &str = "standby-source";

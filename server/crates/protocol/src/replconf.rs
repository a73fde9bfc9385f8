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

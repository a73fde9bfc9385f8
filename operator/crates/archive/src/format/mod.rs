//! What an archive stores. Whatever has been released here must stay readable for ever.

pub mod cipher;
pub mod envelope;
pub mod layout;
mod metadata;
mod position;
mod segment;

pub use metadata::{Basis, Claim, Manifest, ManifestKind, Ownership, Snapshot};
pub use position::{Position, ReplicationId, WritePosition};
pub use russet_protocol::Holdings;
pub use segment::{LONGEST_SPAN, RecordHeader, Segment};

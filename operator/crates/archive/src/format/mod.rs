//! What an archive stores. Whatever has been released here must stay readable for ever.

pub mod envelope;
pub mod layout;
mod metadata;
mod position;
mod segment;

pub use metadata::{Claim, Manifest, ManifestKind, Ownership, Snapshot};
pub use position::{Position, ReplicationId};
pub use segment::{RecordHeader, Segment};

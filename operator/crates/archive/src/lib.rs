//! Snapshots and the write log in S3 or a directory, and restores from them.
//!
//! The archiver is a replication client, and a server does every replay, so nothing here knows what a command means
//! or anything of Kubernetes. docs/archive-format.md describes what is stored.

mod archive;
mod catalog;
mod error;
mod format;
mod record;
mod restore;
mod source;
mod store;
mod time;

pub use archive::Archive;
pub use catalog::{History, Plan, Source, Target, Window};
pub use error::{Error, Result};
pub use format::{Manifest, ManifestKind, Snapshot};
pub use record::{Archiving, Origin, Progress, Status, archive_deployment, archive_node, backup, with_password};
pub use restore::{Restored, Restorer, find_plan};
pub use time::{Time, TimeError, parse_duration, parse_time};

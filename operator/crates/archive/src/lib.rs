//! Snapshots and the write log in S3 or a directory, and restores from them.
//!
//! The archiver is a replication client, and a server does every replay, so nothing here runs a command or knows
//! anything of Kubernetes. docs/archive-format.md describes what is stored.

mod archive;
mod backup;
mod backwards;
mod catalog;
mod compact;
mod count;
mod error;
mod format;
mod inspect;
mod pace;
mod past;
mod plain_file;
mod prefixes;
mod printable;
mod prune;
mod record;
mod records;
mod restore;
mod rewriter;
mod schedule;
mod scratch;
mod source;
mod standby;
mod store;
mod survey;
mod time;
mod units;
mod usage;
mod writes;

pub use archive::Archive;
pub use backup::{Origin, backup, with_password};
pub use catalog::{History, Plan, Retention, Source, Target, Window};
pub use count::count;
pub use error::{Error, Result, TargetState, shell_word};
pub use format::{Manifest, ManifestKind, Snapshot, WritePosition};
pub use inspect::{Inspection, Inspector};
pub use pace::parse_interval;
pub use past::{
    Cause, Change, Counts, Detail, Difference, Differences, Event, FieldChange, KeyChange, KeyHistory, Knowledge, Past,
    RevertConflict, RevertPlan, RevertReport, Scope, Shown, ShownMoment,
};
pub use prefixes::PrefixRule;
pub use printable::{abridged, printable};
pub use prune::Pruned;
pub use record::{Archiving, Policy, Progress, Status, archive_deployment, archive_node};
pub use restore::{
    Conflict, FileForm, Live, Restored, Restorer, ServerCommand, Side, Verified, check_no_key_is_in_transit,
    check_whole_flush, find_history, find_plan, plan_files,
};
pub use schedule::{Schedule, verification_due};
pub use standby::Feeder;
pub use survey::Survey;
pub use time::{Time, TimeError, parse_duration, parse_time};
pub use tokio_util::sync::CancellationToken;
pub use usage::Usage;
pub use writes::{By, Command, Write, Writers, Writes};

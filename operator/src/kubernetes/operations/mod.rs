//! Passes over a RedisBackup and a RedisRestore. They observe and act for the planners in `russet_operations`.

mod backup;
mod dry_run;
mod in_place;
mod recreate;
mod report;
mod restore;
mod secrets;

pub use backup::pass as backup_pass;
pub use restore::pass as restore_pass;

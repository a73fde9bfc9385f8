//! What a Job is told to do, and what it says as it ends.
//!
//! A deployment may run an older or a newer image than its operator, so every name here is fixed.

mod arguments;
mod progress;
mod result;

pub use arguments::{
    ARCHIVE_VARIABLE, BackupArguments, Destination, Expiry, HISTORY_VARIABLE, NodeTarget, OnConflict, RestoreArguments,
    TARGET_PASSWORD_VARIABLE, TARGET_VARIABLE, UnknownChoice, VerifyArguments, flag,
};
pub use progress::{PROGRESS_VARIABLE, ProgressLine};
pub use result::{
    BackupResult, Conflict, Failure, RestoreResult, Restored, ShardTime, TargetState, VerifyResult, read_summary,
    write_summary,
};

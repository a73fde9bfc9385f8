//! What a Job is told to do, and what it says as it ends.
//!
//! A deployment may run an older or a newer image than its operator, so every name here is fixed.

mod arguments;
mod result;

pub use arguments::{
    ARCHIVE_VARIABLE, BackupArguments, Destination, Expiry, HISTORY_VARIABLE, NodeTarget, OnConflict, RestoreArguments,
    UnknownChoice, VerifyArguments, flag,
};
pub use result::{
    BackupResult, Conflict, Failure, RestoreResult, Restored, ShardTime, TargetState, VerifyResult, read_summary,
    write_summary,
};

//! The write log: the one order of writes, which the AOF, replicas, slot moves and the archive all read.
//! It knows none of its readers.

mod backlog;
mod committed;
mod contents;
mod options;
mod position;
mod read_notes;
mod reader;
mod unit;
mod write_log;
mod writer_notes;

pub use committed::Committed;
pub use contents::{Part, check_logged, classify};
pub use position::Position;
pub use read_notes::reads_unnamed_keys;
pub use reader::{LogReader, Unit};
pub use write_log::WriteLog;

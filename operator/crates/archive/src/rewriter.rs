//! Makes a new log out of some of the writes of others.

use russet_protocol::LogNote;
use russet_resp::encode_command;

use crate::Time;

/// It says the time and the database only when they change.
#[derive(Default)]
pub struct Rewriter {
    pub bytes: Vec<u8>,
    time: Option<Time>,
    db: Option<u32>,
}

impl Rewriter {
    /// Dates the writes that follow.
    pub fn mark(&mut self, time: Time) {
        if self.time.replace(time) != Some(time) {
            LogNote::Time(time.0).encode(&mut self.bytes);
        }
    }

    pub fn write(&mut self, db: u32, words: &[impl AsRef<[u8]>]) {
        if self.db.replace(db) != Some(db) {
            encode_command(&mut self.bytes, &["SELECT", &db.to_string()]);
        }
        encode_command(&mut self.bytes, words);
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}

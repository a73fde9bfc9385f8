//! The writes of one request, which enter the log together.

use super::read_notes::{Checkpoint, Reads, is_logged_as_result};
use russet_commands::{
    args::{ArgList, Args},
    table::Row,
};
use russet_protocol::LogNote;
use russet_resp::encode_command;
use russet_store::Expired;

const KEPT_CAPACITY: usize = 64 * 1024;

#[derive(Default)]
pub struct OpenUnit {
    bytes: Vec<u8>,
    count: usize,
    /// The length of the SELECT with which it starts, if it does.
    select_length: usize,
    /// The database that the log last selected. `None` makes it select again.
    selected: Option<usize>,
    /// It selects its database only because a reader may start here, as after a snapshot.
    is_entry_point: bool,
    reads: Reads,
}

/// A unit that is ready for the log.
pub struct WholeUnit<'a> {
    /// The SELECT that comes first, or nothing.
    pub select: &'a [u8],
    pub commands: &'a [u8],
    pub reads: Option<LogNote<'a>>,
    pub is_transaction: bool,
    pub is_entry_point: bool,
}

/// The state of the unit before a script.
#[derive(Clone, Copy)]
pub struct ScriptStart {
    count: usize,
    reads: Checkpoint,
}

impl OpenUnit {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a command as it was sent.
    #[inline]
    pub fn add_command(&mut self, db: usize, args: &Args) {
        self.begin(db, 1);
        encode_command(&mut self.bytes, args);
    }

    /// Adds the encoded commands that stand for the one that was sent.
    pub fn add_replacement(&mut self, db: usize, row: &Row, args: &Args, (commands, count): (&[u8], usize)) {
        if count == 0 {
            return;
        }
        if is_logged_as_result(row, args) {
            self.reads.add(db, row, args);
        }
        self.begin(db, count);
        self.bytes.extend_from_slice(commands);
    }

    pub fn add_removal(&mut self, expired: &Expired) {
        let name: &[u8] = if expired.fields.is_empty() { b"DEL" } else { b"HDEL" };
        let mut command = ArgList::from_slice(&[name, &expired.key]);
        command.extend(expired.fields.iter().map(Vec::as_slice));
        self.add_command(expired.db, &command);
    }

    pub fn begin_script(&self) -> ScriptStart {
        ScriptStart { count: self.count, reads: self.reads.checkpoint() }
    }

    #[inline]
    pub fn note_script_command(&mut self, db: usize, row: &Row, args: &Args) {
        self.reads.add(db, row, args);
    }

    /// What a script read matters only if it wrote.
    pub fn end_script(&mut self, start: ScriptStart) {
        if self.count == start.count {
            self.reads.go_back_to(start.reads);
        }
    }

    #[inline]
    fn begin(&mut self, db: usize, commands: usize) {
        let before = self.replace_selection(Some(db));
        if before != Some(db) {
            self.is_entry_point |= before.is_none();
            encode_command(&mut self.bytes, &["SELECT", itoa::Buffer::new().format(db)]);
            if self.is_empty() {
                self.select_length = self.bytes.len();
            }
        }
        self.count += commands;
    }

    pub(super) fn selected(&self) -> Option<usize> {
        self.selected
    }

    #[inline]
    pub(super) fn replace_selection(&mut self, db: Option<usize>) -> Option<usize> {
        std::mem::replace(&mut self.selected, db)
    }

    #[inline]
    pub(super) fn whole(&self) -> WholeUnit<'_> {
        let (select, commands) = self.bytes.split_at(self.select_length);
        WholeUnit {
            select,
            commands,
            reads: self.reads.note(),
            is_transaction: self.count > 1,
            is_entry_point: self.is_entry_point,
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        self.reads.clear();
        self.count = 0;
        self.select_length = 0;
        self.is_entry_point = false;
    }
}

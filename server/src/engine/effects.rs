//! What commands add to the write log.
//!
//! A write that changed something is logged as it was sent. One whose outcome depends on the clock or on chance logs
//! a deterministic form instead. Everything that one request causes enters the log together, as a unit.

use super::{
    Engine,
    read_notes::{Checkpoint, EVICTED, NOTING_READS, Reads, is_logged_as_result},
};
use crate::{
    args::{ArgList, Args},
    table::Row,
};
use russet_resp::encode_command;
use russet_store::Expired;

const KEPT_CAPACITY: usize = 64 * 1024;

#[derive(Default)]
pub struct Effects {
    pub enabled: bool,
    /// The database that the log last selected. `None` makes it select again.
    pub selected: Option<usize>,
    /// What the running command logs in its own place, and the count of commands in that.
    own: Vec<u8>,
    own_count: usize,
    replaced: bool,
    unit: Vec<u8>,
    unit_count: usize,
    /// The length of the SELECT with which the unit starts, if it does.
    select_length: usize,
    reads: Reads,
    /// The removals that are being logged are evictions.
    is_evicting: bool,
    /// The second of the log's time in which it last said that reads are noted.
    noted_second: Option<u64>,
}

/// The state of the unit before a script.
#[derive(Clone, Copy)]
pub struct ScriptStart {
    unit_count: usize,
    reads: Checkpoint,
}

impl Effects {
    /// Logs this in place of the running command. It may be called several times.
    pub fn log<A: AsRef<[u8]>>(&mut self, command: &[A]) {
        self.replaced = true;
        if self.enabled {
            encode_command(&mut self.own, command);
            self.own_count += 1;
        }
    }

    /// [`Self::log`], for a command of a few fixed words and then many.
    pub fn log_with<'a>(&mut self, head: &Args, rest: impl IntoIterator<Item = &'a [u8]>) {
        if self.enabled {
            let mut command = ArgList::from_slice(head);
            rest.into_iter().for_each(|arg| command.push(arg));
            self.log(&command);
        }
    }

    pub fn unit_length(&self) -> usize {
        self.unit.len()
    }

    pub fn begin_script(&self) -> ScriptStart {
        ScriptStart { unit_count: self.unit_count, reads: self.reads.checkpoint() }
    }

    #[inline]
    pub fn note_script_command(&mut self, db: usize, row: &Row, args: &Args) {
        if self.enabled {
            self.reads.add(db, row, args);
        }
    }

    /// What a script read matters only if it wrote.
    pub fn end_script(&mut self, start: ScriptStart) {
        if self.unit_count == start.unit_count {
            self.reads.go_back_to(start.reads);
        }
    }

    fn begin(&mut self, db: usize, commands: usize) -> &mut Vec<u8> {
        let selected = self.selected.replace(db);
        if selected.is_none() {
            // A reader may start here, as after a snapshot.
            self.noted_second = None;
        }
        if selected != Some(db) {
            encode_command(&mut self.unit, &["SELECT", itoa::Buffer::new().format(db)]);
            self.select_length = if self.unit_count == 0 { self.unit.len() } else { self.select_length };
        }
        self.unit_count += commands;
        &mut self.unit
    }

    fn add_expired(&mut self, expired: &Expired) {
        if self.enabled {
            let head = [if expired.fields.is_empty() { &b"DEL"[..] } else { b"HDEL" }, &expired.key];
            let command: ArgList = head.into_iter().chain(expired.fields.iter().map(Vec::as_slice)).collect();
            encode_command(self.begin(expired.db, 1), &command);
        }
    }
}

impl Engine {
    /// Adds a finished command to the unit, after the removals that it met on its way.
    #[inline]
    pub(super) fn collect_effects(&mut self, row: &Row, args: &Args, wrote: bool) {
        let effects = &mut self.effects;
        if !self.db.journal.expired.is_empty() {
            self.db.journal.expired.drain(..).for_each(|expired| effects.add_expired(&expired));
        }
        if !std::mem::take(&mut effects.replaced) {
            if wrote && effects.enabled {
                encode_command(effects.begin(self.db.selected(), 1), args);
            }
        } else if effects.own_count > 0 {
            if is_logged_as_result(row, args) {
                effects.reads.add(self.db.selected(), row, args);
            }
            let (mut own, count) = (std::mem::take(&mut effects.own), std::mem::take(&mut effects.own_count));
            effects.begin(self.db.selected(), count).append(&mut own);
            own.shrink_to(KEPT_CAPACITY);
            effects.own = own;
        }
    }

    /// Moves the unit to the write log.
    #[inline]
    pub fn commit_effects(&mut self) {
        if self.effects.unit_count == 0 {
            return;
        }
        let mut unit = std::mem::take(&mut self.effects.unit);
        self.log.mark(self.db.now);
        let second = Some(self.log.time / 1000);
        if std::mem::replace(&mut self.effects.noted_second, second) != second {
            self.log.append(NOTING_READS);
        }
        let is_transaction = std::mem::take(&mut self.effects.unit_count) > 1;
        let select_length = std::mem::take(&mut self.effects.select_length);
        let mut rest = &unit[..];
        let note = if self.effects.is_evicting { Some(EVICTED.to_vec()) } else { self.effects.reads.take_note() };
        if let Some(note) = note {
            // Nothing comes between a note and its write.
            if !is_transaction {
                self.append_to_log(&unit[..select_length]);
                rest = &unit[select_length..];
            }
            self.log.append(&note);
        }
        if is_transaction {
            self.append_to_log(b"*1\r\n$5\r\nMULTI\r\n");
            self.append_to_log(rest);
            self.append_to_log(b"*1\r\n$4\r\nEXEC\r\n");
        } else {
            self.append_to_log(rest);
        }
        self.clients[self.current].write_offset = self.log.end();
        unit.clear();
        unit.shrink_to(KEPT_CAPACITY);
        self.effects.unit = unit;
    }

    /// [`Self::commit_removals`], with a note before each, so that an undo can tell it from a client's DEL.
    pub(super) fn commit_evictions(&mut self) {
        self.effects.is_evicting = self.effects.unit_count == 0;
        self.commit_removals();
        self.effects.is_evicting = false;
    }

    /// Reports and logs what expired or was evicted, each removal as its own unit unless a transaction or a script is
    /// running. Keys that no request named may be in any slots, and a cluster replica would refuse them in one unit.
    pub fn commit_removals(&mut self) {
        for expired in std::mem::take(&mut self.db.journal.expired) {
            self.effects.add_expired(&expired);
            if self.nesting <= 1 {
                self.commit_effects();
            }
        }
        self.report_changes();
    }
}

//! What commands add to the write log.
//!
//! A write that changed something is logged as it was sent. One whose outcome depends on the clock or on chance logs
//! a deterministic form instead. Everything that one request causes enters the log together, as a unit.

use super::Engine;
use crate::args::{ArgList, Args};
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

    fn begin(&mut self, db: usize, commands: usize) -> &mut Vec<u8> {
        if self.selected.replace(db) != Some(db) {
            encode_command(&mut self.unit, &["SELECT", itoa::Buffer::new().format(db)]);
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
    pub(super) fn collect_effects(&mut self, args: &Args, wrote: bool) {
        let effects = &mut self.effects;
        if !self.db.journal.expired.is_empty() {
            self.db.journal.expired.drain(..).for_each(|expired| effects.add_expired(&expired));
        }
        if !std::mem::take(&mut effects.replaced) {
            if wrote && effects.enabled {
                encode_command(effects.begin(self.db.selected(), 1), args);
            }
        } else if effects.own_count > 0 {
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
        if std::mem::take(&mut self.effects.unit_count) > 1 {
            [b"*1\r\n$5\r\nMULTI\r\n", &unit[..], b"*1\r\n$4\r\nEXEC\r\n"]
                .into_iter()
                .for_each(|part| self.append_to_log(part));
        } else {
            self.append_to_log(&unit);
        }
        self.clients[self.current].write_offset = self.log.end();
        unit.clear();
        unit.shrink_to(KEPT_CAPACITY);
        self.effects.unit = unit;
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

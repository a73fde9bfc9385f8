//! What a command adds to the write log.
//!
//! A write that changed something is logged as it was sent. One whose outcome depends on the clock or on chance logs
//! a deterministic form instead.

use crate::args::{ArgList, Args};
use russet_resp::encode_command;

const KEPT_CAPACITY: usize = 64 * 1024;

#[derive(Default)]
pub struct Effects {
    is_logging: bool,
    /// A script has asked for its writes to be left out.
    is_muted: bool,
    is_replaced: bool,
    /// What the running command logs in its own place, and the count of commands in that.
    replacement: Vec<u8>,
    count: usize,
}

impl Effects {
    /// Logs this in place of the running command. It may be called several times.
    pub fn log<A: AsRef<[u8]>>(&mut self, command: &[A]) {
        self.is_replaced = true;
        if self.is_enabled() {
            encode_command(&mut self.replacement, command);
            self.count += 1;
        }
    }

    /// [`Self::log`], for a command of a few fixed words and then many.
    pub fn log_with<'a>(&mut self, head: &Args, rest: impl IntoIterator<Item = &'a [u8]>) {
        if self.is_enabled() {
            let mut command = ArgList::from_slice(head);
            for arg in rest {
                command.push(arg);
            }
            self.log(&command);
        }
    }

    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.is_logging && !self.is_muted
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.is_logging
    }

    #[inline]
    pub fn set_logging(&mut self, is_logging: bool) {
        self.is_logging = is_logging;
    }

    #[inline]
    pub fn set_muted(&mut self, is_muted: bool) {
        self.is_muted = is_muted;
    }

    /// The encoded commands that stand for the running one, and their count. `None` if it stands for itself.
    #[inline]
    pub fn replacement(&self) -> Option<(&[u8], usize)> {
        self.is_replaced.then_some((&self.replacement, self.count))
    }

    pub fn clear_replacement(&mut self) {
        self.is_replaced = false;
        self.count = 0;
        self.replacement.clear();
        self.replacement.shrink_to(KEPT_CAPACITY);
    }
}

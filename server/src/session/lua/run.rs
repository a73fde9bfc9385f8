//! The state of one run of a script.

use super::declared::Declared;
use russet_commands::{Error, Outcome, error};
use russet_resp::{Frame, Protocol};
use std::rc::Rc;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Script,
    Function,
    /// The top level of a library, as it is loaded.
    Library,
}

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub declared: Declared,
    pub body: mlua::RegistryKey,
}

#[derive(Default)]
pub struct Run {
    pub kind: Kind,
    pub name: String,
    /// Kept for FUNCTION STATS.
    pub request: Vec<Vec<u8>>,
    pub began: u64,
    /// What TIME says.
    pub unix_micros: u64,
    /// `None` for a script with no `#!` line.
    pub declared: Option<Declared>,
    pub is_read_only: bool,
    pub slot: Option<u16>,
    /// In which it gets replies.
    pub protocol: Protocol,
    pub is_unlogged: bool,
    pub has_written: bool,
    pub is_killed: bool,
    /// It has run past `script-time-limit`.
    pub is_overdue: bool,
    /// The reply to its latest command, on its way to Lua.
    pub answer: Option<Outcome<Frame>>,
    /// The last error that a command gave it, which has been counted.
    pub last_error: Option<Error>,
    /// What a library that is loading has registered so far.
    pub registered: Vec<Rc<Function>>,
}

impl Run {
    pub fn declares(&self, flag: Declared) -> bool {
        self.declared.is_some_and(|declared| declared.contains(flag))
    }

    /// The command whose KILL ends it.
    pub fn killer(&self) -> &'static str {
        if self.kind == Kind::Script { "SCRIPT" } else { "FUNCTION" }
    }

    pub fn busy_error(&self) -> Error {
        error!("BUSY Redis is busy running a script. You can only call {} KILL or SHUTDOWN NOSAVE.", self.killer())
    }
}

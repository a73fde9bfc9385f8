//! Getting data back out of an archive. A server does every replay.

mod child;
mod files;
mod find;
mod keys;
mod nodes;
mod replay;
mod source;

use std::{io, path::PathBuf, process::Command};

pub use find::find_plan;

use crate::{Archive, Plan};

pub struct Restorer {
    pub archive: Archive,
    pub plan: Plan,
    /// Starts a Russet server once it is given settings, for replays that need one of their own.
    pub server_command: fn() -> io::Result<Command>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub keys: u64,
    /// Those of `keys` whose time had run out when the restore ran.
    pub expired: u64,
    pub files: Vec<PathBuf>,
}

impl Restored {
    fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.expired += other.expired;
    }
}

//! The request that is running.

use russet_store::ExpiryMode;

/// How a command treats the data and the log. It is computed for each command, from the node's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub expiry: ExpiryMode,
    pub logs_writes: bool,
}

impl Mode {
    /// A log says itself what expired, and is not logged again.
    pub const APPLYING: Self = Self { expiry: ExpiryMode::Ignore, logs_writes: false };
}

#[derive(Clone, Copy)]
pub struct Request {
    /// How many commands are running inside each other, as under EXEC or a script.
    depth: usize,
    /// Whether it comes from a write log.
    is_applying: bool,
    /// Whether it runs in the middle of long work: a load or a slow script.
    is_interleaved: bool,
    /// Whether a pause keeps it from removing the expired keys that it meets.
    is_paused: bool,
    /// The count of used memory that it must not pass.
    memory_ceiling: usize,
    was_refused_as_read_only: bool,
}

impl Request {
    pub(super) const IDLE: Self = Self {
        depth: 0,
        is_applying: false,
        is_interleaved: false,
        is_paused: false,
        memory_ceiling: usize::MAX,
        was_refused_as_read_only: false,
    };

    /// For the requests that run in the middle of this one.
    pub(super) const INTERLEAVED: Self = Self { is_interleaved: true, ..Self::IDLE };

    /// Whether no command is running.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.depth == 0
    }

    /// Whether the running command is inside another.
    #[inline]
    pub fn is_nested(&self) -> bool {
        self.depth > 1
    }

    #[inline]
    pub fn is_applying(&self) -> bool {
        self.is_applying
    }

    #[inline]
    pub fn is_interleaved(&self) -> bool {
        self.is_interleaved
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// A pause that begins later leaves the request as it is, so that all of it sees one keyspace.
    #[inline]
    pub(super) fn begin(&mut self, is_paused: bool, memory_ceiling: usize) {
        self.is_paused = is_paused;
        self.memory_ceiling = memory_ceiling;
    }

    #[inline]
    pub fn enter_command(&mut self) {
        self.depth += 1;
    }

    #[inline]
    pub fn leave_command(&mut self) {
        self.depth -= 1;
    }

    pub(super) fn set_applying(&mut self, is_applying: bool) {
        self.is_applying = is_applying;
    }

    /// What it may still allocate when this much is used.
    #[inline]
    pub fn room(&self, used: usize) -> usize {
        if self.is_applying { usize::MAX } else { self.memory_ceiling.saturating_sub(used) }
    }

    pub(super) fn note_read_only_refusal(&mut self) {
        self.was_refused_as_read_only = true;
    }

    #[inline]
    pub fn take_read_only_refusal(&mut self) -> bool {
        std::mem::take(&mut self.was_refused_as_read_only)
    }
}

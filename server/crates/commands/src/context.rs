//! All that a data command can see and do.

use crate::{
    args::{Args, owned},
    effects::Effects,
    error::{Error, Outcome},
    values::RdbForm,
};
use russet_resp::Reply;
use russet_store::{
    Collection, Entry, Event, ExpiryMode, Keyspace, Kind,
    stream::{NodeLimits, Retention},
};

pub type Handler = fn(&mut Context, &Args) -> Outcome;

pub struct Context<'a> {
    pub(crate) db: &'a mut Keyspace,
    pub(crate) reply: &'a mut Reply,
    pub(crate) effects: &'a mut Effects,
    pub(crate) limits: &'a Limits,
    pub(crate) caller: &'a dyn Caller,
    follow_up: Option<Box<FollowUp>>,
}

/// The settings that data commands go by.
pub struct Limits {
    pub max_bulk_length: usize,
    /// The unsent output at which a client is closed, or 0.
    pub max_output: usize,
    pub hll_sparse_bytes: usize,
    pub stream_node: NodeLimits,
    pub producer_retention: Retention,
    pub is_cluster: bool,
    pub rdb_form: RdbForm,
    /// Whose family a new Bloom filter is of.
    pub bloom_form: RdbForm,
}

/// Who sent the command.
pub trait Caller {
    /// A write log, which holds only what its source allowed.
    fn is_log(&self) -> bool;
    fn is_script(&self) -> bool;
    /// Under EXEC or in a script, a blocking command answers at once, as if it had timed out.
    fn can_wait(&self) -> bool;
    /// The bytes that the request may still allocate.
    fn room(&self) -> usize;
    /// Whether the user may read every key with this command, as SORT's patterns need.
    fn may_read_any_key(&self, args: &Args) -> bool;
}

/// What the server must do after a command, beside logging it and sending its reply.
#[derive(Default)]
pub struct FollowUp {
    pub wait: Option<KeyWait>,
    /// An error to add to the reply, as one item of it.
    pub item_error: Option<Error>,
    /// It met expired keys that it did not name. They may be in any slots, so each removal is logged by itself.
    pub logs_removals_apart: bool,
}

pub struct KeyWait {
    pub keys: Vec<Vec<u8>>,
    pub kind: Kind,
    /// Whether the request also runs again when a key goes or changes type, as XREADGROUP must to report it.
    pub wakes_on_removal: bool,
    /// In milliseconds. Zero is for ever.
    pub timeout: u64,
    /// It also runs again after this many milliseconds, when time alone gives it an answer.
    pub retry_in: Option<u64>,
    /// What to run when one of the keys changes.
    pub request: Vec<Vec<u8>>,
}

impl Limits {
    /// A log comes from a server that may allow longer strings, up to Redis's default at least.
    pub fn longest_string(&self, is_logged: bool) -> usize {
        if is_logged { self.max_bulk_length.max(4 << 30) } else { self.max_bulk_length }
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        db: &'a mut Keyspace,
        reply: &'a mut Reply,
        effects: &'a mut Effects,
        limits: &'a Limits,
        caller: &'a dyn Caller,
    ) -> Self {
        Self { db, reply, effects, limits, caller, follow_up: None }
    }

    #[inline]
    pub fn finish(self) -> Option<Box<FollowUp>> {
        self.follow_up
    }

    pub(crate) fn follow_up(&mut self) -> &mut FollowUp {
        self.follow_up.get_or_insert_default()
    }

    /// Waits for one of `keys` to hold a `kind`, or replies with a null array where a command cannot wait.
    pub(crate) fn block_on_keys(&mut self, keys: &Args, kind: Kind, timeout: u64, request: &Args) -> Outcome {
        if self.caller.can_wait() {
            let wait = KeyWait {
                keys: owned(keys),
                kind,
                wakes_on_removal: false,
                timeout,
                retry_in: None,
                request: owned(request),
            };
            self.follow_up().wait = Some(wait);
        } else {
            self.reply.null_array();
        }
        Ok(())
    }

    /// For a command that allocates far more than it was sent.
    pub(crate) fn check_room_for(&self, bytes: usize) -> Outcome {
        if bytes == 0 || bytes <= self.caller.room() { Ok(()) } else { Err(Error::NO_ROOM) }
    }

    pub(crate) fn longest_string(&self) -> usize {
        self.limits.longest_string(self.caller.is_log())
    }

    /// Whether an expiry time that a command gives has passed, so that the key goes at once.
    pub(crate) fn is_past(&self, time: i64) -> bool {
        time <= self.db.now as i64 && self.db.expiry == ExpiryMode::Remove
    }

    /// Gives a key that exists an expiry, or removes it if that has passed, and logs which.
    pub(crate) fn expire_key(&mut self, key: &[u8], time: i64) {
        if self.is_past(time) {
            self.db.remove(key, Event::DEL);
            self.effects.log(&[b"DEL", key]);
        } else {
            self.db.set_expiry(key, Some(time.max(0) as u64), Event::generic("expire"));
            self.effects.log(&[b"PEXPIREAT", key, itoa::Buffer::new().format(time).as_bytes()]);
        }
    }

    /// Makes a computed value a key's, as the STORE commands do. An empty one removes the key.
    pub(crate) fn store_result<T: Collection>(&mut self, key: &[u8], value: T, event: &'static str) {
        if value.is_void() {
            self.db.remove(key, Event::DEL);
        } else {
            self.db.put(Entry::new(key, value, None), Event { class: T::EVENTS, name: event });
        }
    }
}

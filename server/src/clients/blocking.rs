//! Clients that wait. One that waits for keys has its request run again when a key changes, first come first served.

use super::{
    ClientKey, INTERNAL, State,
    memory::{memory_of_command, memory_of_name},
};
use crate::{
    args::{Args, borrowed, owned},
    cluster::Order,
    engine::Engine,
    error::{Error, Outcome, error, require},
    table,
};
use ahash::AHashMap;
use indexmap::IndexSet;
use russet_resp::parse_double;
use russet_store::Kind;
use std::collections::{BTreeSet, VecDeque};

pub struct Blocked {
    pub wait: Wait,
    deadline: Option<u64>,
    request: Vec<Vec<u8>>,
    pub(super) memory: usize,
}

pub enum Wait {
    /// For a flush to free its memory.
    Freed,
    Keys(KeyWait),
    /// CLUSTER SETSLOT, for the other nodes to know of it.
    Agreement {
        slot: u16,
        owner: Option<String>,
    },
    Failover(Order),
    /// WAIT, and with `local` WAITAOF.
    Durable {
        replicas: usize,
        local: Option<bool>,
    },
}

pub struct KeyWait {
    pub keys: Vec<Vec<u8>>,
    pub kind: Kind,
    /// Whether the request also runs again when a key goes or changes type, as XREADGROUP must to report it.
    pub wake_on_removal: bool,
}

#[derive(Default)]
pub struct Blocking {
    /// For each key name, the database and client of each wait.
    by_key: AHashMap<Vec<u8>, VecDeque<(usize, ClientKey)>>,
    /// Those that wait for something other than keys, which is checked in every turn.
    pub polled: Vec<ClientKey>,
    deadlines: BTreeSet<(u64, ClientKey)>,
    ready: IndexSet<(usize, Vec<u8>)>,
    pub count: usize,
    retrying: bool,
    blocked_again: bool,
    just_blocked: bool,
}

impl Blocking {
    #[inline]
    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    pub fn timed_count(&self) -> usize {
        self.deadlines.len()
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    #[inline]
    pub fn is_retrying(&self) -> bool {
        self.retrying
    }

    #[inline]
    pub fn take_just_blocked(&mut self) -> bool {
        std::mem::take(&mut self.just_blocked)
    }

    pub fn key_changed(&mut self, db: usize, key: &[u8]) {
        if self.by_key.contains_key(key) {
            self.ready.insert((db, key.to_vec()));
        }
    }

    pub fn database_changed(&mut self, db: usize) {
        self.ready.extend(self.by_key.keys().map(|key| (db, key.clone())));
    }
}

impl Engine {
    /// Reads a timeout in seconds, as milliseconds. Zero is for ever.
    pub fn timeout_in_seconds(&self, arg: &[u8]) -> Outcome<u64> {
        let seconds = parse_double(arg).ok_or_else(|| error!("ERR timeout is not a float or out of range"))?;
        self.checked_timeout((seconds * 1000.0).ceil() as i64)
    }

    pub fn timeout_in_millis(&self, arg: &[u8]) -> Outcome<u64> {
        let millis = russet_resp::parse_integer(arg);
        self.checked_timeout(millis.ok_or_else(|| error!("ERR timeout is not an integer or out of range"))?)
    }

    fn checked_timeout(&self, millis: i64) -> Outcome<u64> {
        require!(millis >= 0, "ERR timeout is negative");
        require!(millis.checked_add(self.db.now as i64).is_some(), "ERR timeout is out of range");
        Ok(millis as u64)
    }

    /// A command under EXEC or in a script answers at once, as if it had timed out.
    pub fn can_block(&self) -> bool {
        self.nesting == 1 && !self.applying && self.current != INTERNAL
    }

    /// Makes the current client wait. For keys, `request` is what runs when one of them changes.
    pub fn block(&mut self, mut wait: Wait, timeout: u64, request: &Args) {
        self.blocking.just_blocked = true;
        if self.blocking.retrying {
            return self.blocking.blocked_again = true;
        }
        let (client, db) = (self.current, self.db.selected());
        match &mut wait {
            Wait::Keys(KeyWait { keys, .. }) => {
                keys.sort_unstable();
                keys.dedup();
                keys.iter()
                    .for_each(|key| self.blocking.by_key.entry(key.clone()).or_default().push_back((db, client)));
            }
            Wait::Durable { .. } | Wait::Freed | Wait::Agreement { .. } | Wait::Failover(_) => {
                self.blocking.polled.push(client)
            }
        }
        // Rounded up, so that it never ends early.
        let deadline = (timeout > 0).then(|| self.clock.millis() + timeout + 1);
        self.blocking.deadlines.extend(deadline.map(|deadline| (deadline, client)));
        self.blocking.count += 1;
        let request = owned(request);
        let keys = if let Wait::Keys(wait) = &wait { &wait.keys[..] } else { &[] };
        let memory = memory_of_command(&request) + keys.iter().map(|key| memory_of_name(key)).sum::<usize>();
        self.client_mut().blocked = Some(Box::new(Blocked { wait, deadline, request, memory }));
    }

    /// Waits for one of `keys` to hold a `kind`, or replies with a null array where a command cannot wait.
    pub fn block_on_keys(&mut self, keys: &Args, kind: Kind, timeout: u64, request: &Args) -> Outcome {
        if self.can_block() {
            self.block(Wait::Keys(KeyWait { keys: owned(keys), kind, wake_on_removal: false }), timeout, request);
        } else {
            self.reply.null_array();
        }
        Ok(())
    }

    pub fn keys_awaited_on_removal(&self) -> usize {
        let wakes = |(_, client): &(usize, ClientKey)| match self.clients[*client].blocked.as_deref() {
            Some(Blocked { wait: Wait::Keys(wait), .. }) => wait.wake_on_removal,
            _ => false,
        };
        self.blocking.by_key.values().filter(|waits| waits.iter().any(wakes)).count()
    }

    /// Ends a wait with no reply.
    pub(super) fn unblock(&mut self, client: ClientKey) -> Option<Box<Blocked>> {
        let blocked = self.clients[client].blocked.take()?;
        match &blocked.wait {
            Wait::Keys(KeyWait { keys, .. }) => {
                for key in keys {
                    let Some(waits) = self.blocking.by_key.get_mut(key) else { continue };
                    waits.iter().position(|(_, waiter)| *waiter == client).map(|index| waits.remove(index));
                    if waits.is_empty() {
                        self.blocking.by_key.remove(key);
                    }
                }
            }
            Wait::Durable { .. } | Wait::Freed | Wait::Agreement { .. } | Wait::Failover(_) => {
                self.blocking.polled.retain(|waiter| *waiter != client)
            }
        }
        blocked.deadline.map(|deadline| self.blocking.deadlines.remove(&(deadline, client)));
        self.blocking.count -= 1;
        self.clients[client].last_active = self.clock.millis();
        self.clients.queue(client);
        Some(blocked)
    }

    /// Ends a wait with an error, or else with the reply to a timeout. Returns whether the client was waiting.
    pub fn end_wait(&mut self, client: ClientKey, error: Option<&Error>) -> bool {
        let Some(blocked) = self.unblock(client) else { return false };
        self.as_client(client, |cx| {
            match (error, &blocked.wait) {
                _ if cx.client().is(State::REPLY_OFF) => {}
                // The command itself is done, whatever ends the wait.
                (_, Wait::Freed | Wait::Agreement { .. }) => cx.reply.ok(),
                (Some(error), _) => cx.reply_error(error),
                (None, Wait::Failover(order)) => match cx.outcome_of(order) {
                    Some(Ok(())) => cx.reply.ok(),
                    _ => cx.reply_error(&cx.order_failure()),
                },
                (None, Wait::Keys(_)) => cx.reply.null_array(),
                (None, Wait::Durable { local, .. }) => cx.reply_durability(local.is_some()),
            }
            let request = borrowed(&blocked.request);
            if let Ok(row) = table::lookup(&request) {
                cx.record_call(row, &request, 0, error.is_some());
            }
        });
        true
    }

    pub fn end_all_waits(&mut self, error: &Error) {
        self.clients.connected().into_iter().for_each(|client| _ = self.end_wait(client, Some(error)));
    }

    /// Ends the waits whose time is up, and those whose condition now holds.
    pub fn end_waits(&mut self) {
        while let Some(&(_, client)) = self.blocking.deadlines.first().filter(|(time, _)| *time <= self.clock.millis())
        {
            self.end_wait(client, None);
        }
        for client in self.blocking.polled.clone() {
            let is_over = match self.clients[client].blocked.as_ref().map(|blocked| &blocked.wait) {
                Some(Wait::Durable { replicas, local }) => {
                    self.is_durable(self.clients[client].write_offset, *replicas, *local)
                }
                Some(Wait::Freed) => self.db.garbage.is_empty() && self.background.unfreed_objects() == 0,
                Some(Wait::Agreement { slot, owner }) => self.is_agreed(*slot, owner.as_deref()),
                Some(Wait::Failover(order)) => self.outcome_of(order).is_some(),
                Some(Wait::Keys(_)) | None => false,
            };
            if is_over {
                self.end_wait(client, None);
            }
        }
    }

    #[inline]
    pub fn serve_ready_keys(&mut self) {
        while !self.blocking.ready.is_empty() && !self.reentered && !self.pause.holds_writes() {
            self.db.now = self.clock.unix_millis();
            std::mem::take(&mut self.blocking.ready).into_iter().for_each(|(db, key)| self.serve_ready_key(db, &key));
        }
    }

    fn serve_ready_key(&mut self, db: usize, key: &[u8]) {
        let mut index = 0;
        while let Some(&(their_db, client)) = self.blocking.by_key.get(key).and_then(|waits| waits.get(index)) {
            let kind = self.db.within(db, |db| db.peek(key).map(|entry| entry.kind()));
            let waiter = &self.clients[client];
            let request = match waiter.blocked.as_deref() {
                Some(Blocked { wait: Wait::Keys(wait), request, .. })
                    if kind == Some(wait.kind) || wait.wake_on_removal =>
                {
                    Some(request.clone()).filter(|_| their_db == db && !waiter.is(State::CLOSED))
                }
                _ => None,
            };
            if !request.is_some_and(|request| self.retry(client, &borrowed(&request))) {
                index += 1;
            }
        }
    }

    /// Returns whether the client got its answer.
    fn retry(&mut self, client: ClientKey, request: &Args) -> bool {
        (self.blocking.retrying, self.blocking.blocked_again) = (true, false);
        self.as_client(client, |cx| {
            let (Ok(row), start) = (table::lookup(request), cx.reply.bytes.len()) else { return };
            match cx.check_permissions(row, request, "toplevel") {
                Ok(()) => cx.call_and_reply(row, request),
                Err(error) => {
                    cx.stats.commands[row.id].rejected += 1;
                    cx.reply_error(&error);
                }
            }
            cx.commit_effects();
            if cx.client().is(State::REPLY_OFF) {
                cx.reply.bytes.truncate(start);
            }
        });
        self.blocking.retrying = false;
        !self.blocking.blocked_again && self.unblock(client).is_some()
    }
}

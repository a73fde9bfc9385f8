//! Clients that wait, and what each waits for.

use super::clients::{Blocked, ClientKey, Clients, Wait, memory_of_command, memory_of_name};
use ahash::AHashMap;
use indexmap::IndexSet;
use std::collections::{BTreeSet, VecDeque};

#[derive(Default)]
pub struct Blocking {
    /// For each key name, the database and client of each wait, the oldest first.
    by_key: AHashMap<Vec<u8>, VecDeque<(usize, ClientKey)>>,
    polled: Vec<ClientKey>,
    deadlines: BTreeSet<(u64, ClientKey)>,
    /// Awaited keys that have changed, with their databases.
    ready: IndexSet<(usize, Vec<u8>)>,
    /// When the waits on a key run again though it has not changed, and the same by time.
    retries: AHashMap<Vec<u8>, u64>,
    retry_order: BTreeSet<(u64, Vec<u8>)>,
    count: usize,
    is_retrying: bool,
    has_blocked_again: bool,
    has_just_blocked: bool,
}

impl Blocking {
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    pub fn timed_count(&self) -> usize {
        self.deadlines.len()
    }

    pub fn keys_awaited_on_removal(&self, clients: &Clients) -> usize {
        let wakes = |(_, client): &(usize, ClientKey)| {
            matches!(
                clients[*client].blocked.as_deref(),
                Some(Blocked { wait: Wait::Keys { wakes_on_removal: true, .. }, .. })
            )
        };
        self.by_key.values().filter(|waits| waits.iter().any(wakes)).count()
    }

    /// Those that wait for something other than keys, which is checked in every turn.
    pub fn polled(&self) -> &[ClientKey] {
        &self.polled
    }

    pub fn next_deadline(&self) -> Option<(u64, ClientKey)> {
        self.deadlines.first().copied()
    }

    #[inline]
    pub fn is_retrying(&self) -> bool {
        self.is_retrying
    }

    #[inline]
    pub fn take_just_blocked(&mut self) -> bool {
        std::mem::take(&mut self.has_just_blocked)
    }

    /// Makes the current client wait, in database `db`. For keys, `request` is what runs when one of them changes.
    pub(super) fn block(
        &mut self,
        clients: &mut Clients,
        db: usize,
        mut wait: Wait,
        deadline: Option<u64>,
        request: Vec<Vec<u8>>,
    ) {
        self.has_just_blocked = true;
        if self.is_retrying {
            self.has_blocked_again = true;
            return;
        }
        let client = clients.current_key();
        let mut memory = memory_of_command(&request);
        if let Wait::Keys { keys, .. } = &mut wait {
            keys.sort_unstable();
            keys.dedup();
            for key in keys {
                self.by_key.entry(key.clone()).or_default().push_back((db, client));
                memory += memory_of_name(key);
            }
        } else {
            self.polled.push(client);
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert((deadline, client));
        }
        self.count += 1;
        clients[client].blocked = Some(Box::new(Blocked { wait, deadline, request, memory }));
    }

    /// Ends a wait with no reply.
    pub fn unblock(&mut self, clients: &mut Clients, client: ClientKey, now: u64) -> Option<Box<Blocked>> {
        let blocked = clients[client].blocked.take()?;
        if let Wait::Keys { keys, .. } = &blocked.wait {
            for key in keys {
                self.forget_waiter(key, client);
            }
        } else {
            self.polled.retain(|waiter| *waiter != client);
        }
        if let Some(deadline) = blocked.deadline {
            self.deadlines.remove(&(deadline, client));
        }
        self.count -= 1;
        clients[client].last_active = now;
        clients.queue(client);
        Some(blocked)
    }

    fn forget_waiter(&mut self, key: &[u8], client: ClientKey) {
        let Some(waits) = self.by_key.get_mut(key) else { return };
        if let Some(index) = waits.iter().position(|(_, waiter)| *waiter == client) {
            waits.remove(index);
        }
        if waits.is_empty() {
            self.by_key.remove(key);
            self.cancel_retry(key);
        }
    }

    /// For keys that a client is about to wait on.
    pub fn retry_at(&mut self, keys: &[Vec<u8>], time: u64) {
        for key in keys {
            let time = self.cancel_retry(key).map_or(time, |planned| planned.min(time));
            self.retries.insert(key.clone(), time);
            self.retry_order.insert((time, key.clone()));
        }
    }

    fn cancel_retry(&mut self, key: &[u8]) -> Option<u64> {
        let (key, time) = self.retries.remove_entry(key)?;
        self.retry_order.remove(&(time, key));
        Some(time)
    }

    pub fn next_retry(&self) -> Option<u64> {
        self.retry_order.first().map(|(time, _)| *time)
    }

    /// Makes the keys ready whose time for a retry has come.
    pub fn wake_due_keys(&mut self, now: u64) {
        while let Some((_, key)) = self.retry_order.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel_retry(&key);
            self.ready.extend(self.by_key.get(&key).into_iter().flatten().map(|(db, _)| (*db, key.clone())));
        }
    }

    pub(super) fn key_changed(&mut self, db: usize, key: &[u8]) {
        if self.by_key.contains_key(key) {
            self.ready.insert((db, key.to_vec()));
        }
    }

    pub(super) fn database_changed(&mut self, db: usize) {
        self.ready.extend(self.by_key.keys().map(|key| (db, key.clone())));
    }

    #[inline]
    pub(super) fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn take_ready_keys(&mut self) -> IndexSet<(usize, Vec<u8>)> {
        std::mem::take(&mut self.ready)
    }

    /// The database and the client at this place in a key's line.
    pub(super) fn waiter(&self, key: &[u8], place: usize) -> Option<(usize, ClientKey)> {
        self.by_key.get(key)?.get(place).copied()
    }

    pub(super) fn begin_retry(&mut self) {
        self.is_retrying = true;
        self.has_blocked_again = false;
    }

    /// Returns whether the client got its answer.
    pub(super) fn end_retry(&mut self) -> bool {
        self.is_retrying = false;
        !self.has_blocked_again
    }
}

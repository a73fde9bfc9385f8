//! Client-side caching: telling clients that keys which they read, or whose prefix they follow, have changed.

use crate::{
    allocator::footprint,
    args::Args,
    clients::{ClientKey, State, memory_of_name},
    engine::Engine,
    table::Row,
};
use ahash::{AHashSet, RandomState};
use indexmap::IndexMap;
use russet_resp::Protocol;
use std::collections::{BTreeMap, BTreeSet};

/// What a key and a reader cost in the table, beside the key's bytes.
const KEY_OVERHEAD: usize = 256;
const READER_OVERHEAD: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TrackingMode {
    #[default]
    Reads,
    OptIn,
    OptOut,
    Broadcast,
}

/// One client's choices.
#[derive(Default)]
pub struct Tracker {
    pub mode: TrackingMode,
    /// It is not told of its own writes.
    pub no_loop: bool,
    /// The id of the client that gets the messages.
    pub redirect: Option<u64>,
    pub redirect_broken: bool,
    pub prefixes: BTreeSet<Vec<u8>>,
    pub memory: usize,
}

#[derive(Default)]
pub struct Prefix {
    clients: BTreeSet<ClientKey>,
    /// Keys that changed in this turn, each with the id of the client that last changed it.
    changed: BTreeMap<Vec<u8>, Option<u64>>,
}

#[derive(Default)]
pub struct Tracking {
    pub clients: usize,
    /// The ids of the clients that have read each key. Ids, because entries outlive clients.
    pub readers: IndexMap<Vec<u8>, AHashSet<u64>, RandomState>,
    /// That of `readers`.
    pub memory: usize,
    pub prefixes: BTreeMap<Vec<u8>, Prefix>,
}

impl Tracking {
    fn add_reader(&mut self, key: &[u8], id: u64) {
        let readers = self.readers.entry(key.to_vec()).or_default();
        if readers.is_empty() {
            self.memory += footprint(key.len()) + KEY_OVERHEAD;
        }
        if readers.insert(id) {
            self.memory += READER_OVERHEAD;
        }
    }

    fn take_readers(&mut self, key: &[u8]) -> AHashSet<u64> {
        let Some(readers) = self.readers.swap_remove(key) else { return AHashSet::new() };
        self.memory -= footprint(key.len()) + KEY_OVERHEAD + readers.len() * READER_OVERHEAD;
        readers
    }

    fn forget_readers(&mut self) {
        (self.readers, self.memory) = Default::default();
    }
}

impl Engine {
    /// Turns tracking on for the current client, adding to any prefixes that it has.
    pub fn start_tracking(&mut self, mut tracker: Tracker) {
        for prefix in &tracker.prefixes {
            self.tracking.prefixes.entry(prefix.clone()).or_default().clients.insert(self.current);
        }
        match self.client_mut().tracking.take() {
            Some(earlier) => tracker.prefixes.extend(earlier.prefixes),
            None => self.tracking.clients += 1,
        }
        tracker.memory = tracker.prefixes.iter().map(|prefix| memory_of_name(prefix)).sum();
        self.client_mut().tracking = Some(Box::new(tracker));
    }

    pub fn stop_tracking(&mut self, key: ClientKey) {
        let Some(tracker) = self.clients[key].tracking.take() else { return };
        self.tracking.clients -= 1;
        for name in tracker.prefixes {
            let prefix = self.tracking.prefixes.get_mut(&name);
            if prefix.is_some_and(|prefix| prefix.clients.remove(&key) && prefix.clients.is_empty()) {
                self.tracking.prefixes.remove(&name);
            }
        }
        if self.tracking.clients == 0 {
            self.tracking.forget_readers();
        }
    }

    pub fn remember_reads(&mut self, row: &Row, args: &Args) {
        let client = &self.clients[self.current];
        let wanted = client.tracking.as_ref().is_some_and(|tracker| match tracker.mode {
            TrackingMode::Reads => true,
            TrackingMode::OptIn => client.is(State::CACHING),
            TrackingMode::OptOut => !client.is(State::CACHING),
            TrackingMode::Broadcast => false,
        });
        for (index, _) in row.find_keys(args).into_iter().filter(|_| wanted) {
            self.tracking.add_reader(args[index], client.id);
        }
        self.tend_tracking();
    }

    /// `by_client` says that the current client changed the key, rather than expiry or eviction.
    pub(super) fn invalidate(&mut self, key: &[u8], by_client: bool) {
        let author = by_client.then(|| self.client().id);
        for (_, prefix) in self.tracking.prefixes.iter_mut().filter(|(name, _)| key.starts_with(name)) {
            prefix.changed.insert(key.to_vec(), author);
        }
        self.invalidate_readers(key, author);
    }

    fn invalidate_readers(&mut self, key: &[u8], author: Option<u64>) {
        for id in self.tracking.take_readers(key) {
            if let Some(client) = self.clients.by_id(id)
                && let Some(tracker) = &self.clients[client].tracking
                && tracker.mode != TrackingMode::Broadcast
                && !(tracker.no_loop && author == Some(id))
            {
                self.send_invalidation(client, Some(&[key]));
            }
        }
    }

    pub fn invalidate_everything(&mut self) {
        if self.tracking.clients > 0 {
            self.tracking.forget_readers();
            self.clients.connected().into_iter().for_each(|client| self.send_invalidation(client, None));
        }
    }

    #[inline]
    pub fn send_broadcast_invalidations(&mut self) {
        if self.tracking.prefixes.is_empty() {
            return;
        }
        let mut prefixes = std::mem::take(&mut self.tracking.prefixes);
        for prefix in prefixes.values_mut().filter(|prefix| !prefix.changed.is_empty()) {
            for &key in &prefix.clients {
                let client = &self.clients[key];
                let own = client.tracking.as_ref().is_some_and(|tracker| tracker.no_loop).then_some(client.id);
                let news = prefix.changed.iter().filter(|(_, author)| own.is_none() || **author != own);
                let names: Vec<&[u8]> = news.map(|(name, _)| &name[..]).collect();
                if !names.is_empty() {
                    self.send_invalidation(key, Some(&names));
                }
            }
            prefix.changed.clear();
        }
        self.tracking.prefixes = prefixes;
    }

    /// Keeps the table within `tracking-table-max-keys` and half of the clients' share of memory, by invalidating keys
    /// that have not changed.
    pub fn tend_tracking(&mut self) {
        let most_memory = self.client_budget().map_or(usize::MAX, |budget| budget.share / 2);
        let most_keys = self.settings.max_tracked_keys;
        while (1..self.tracking.readers.len()).contains(&most_keys) || self.tracking.memory > most_memory {
            let Some((key, _)) = self.tracking.readers.get_index(fastrand::usize(..self.tracking.readers.len())) else {
                return;
            };
            self.invalidate_readers(&key.clone(), None);
        }
    }

    /// No keys means all of them.
    fn send_invalidation(&mut self, key: ClientKey, keys: Option<&Args>) {
        let Some(redirect) = self.clients[key].tracking.as_ref().map(|tracker| tracker.redirect) else { return };
        let Some(target) = redirect.map_or(Some(key), |id| self.clients.by_id(id)) else {
            self.clients[key].tracking.iter_mut().for_each(|tracker| tracker.redirect_broken = true);
            return self.push_to(key, |reply| {
                if reply.is_resp3() {
                    reply.push(2);
                    reply.field("tracking-redir-broken").integer(redirect.unwrap_or(0) as i64);
                }
            });
        };
        let header: &[&str] = match self.clients[target].protocol {
            Protocol::Resp3 => &["invalidate"],
            _ if redirect.is_some() && self.clients[target].is(State::SUBSCRIBED) => {
                &["message", "__redis__:invalidate"]
            }
            _ => return,
        };
        self.push_to(target, |reply| {
            reply.push(header.len() + 1);
            header.iter().for_each(|word| reply.bulk(word));
            match keys {
                Some(keys) => reply.bulks(keys),
                None => reply.null(),
            }
        });
    }
}

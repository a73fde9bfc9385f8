//! Client-side caching: telling clients that keys which they read, or whose prefix they follow, have changed.

use super::clients::{ClientKey, Clients, State, Tracker, TrackingMode, memory_of_name};
use crate::{base::allocator::footprint, core::Core};
use ahash::{AHashSet, RandomState};
use indexmap::IndexMap;
use russet_commands::{args::Args, table::Row};
use russet_resp::Protocol;
use std::collections::{BTreeMap, BTreeSet};

/// What a key and a reader cost in the table, beside the key's bytes.
const KEY_OVERHEAD: usize = 256;
const READER_OVERHEAD: usize = 16;

#[derive(Default)]
struct Prefix {
    clients: BTreeSet<ClientKey>,
    /// Keys that changed in this turn, each with the id of the client that last changed it.
    changed: BTreeMap<Vec<u8>, Option<u64>>,
}

#[derive(Default)]
pub struct Tracking {
    client_count: usize,
    /// The ids of the clients that have read each key. Ids, because entries outlive clients.
    readers: IndexMap<Vec<u8>, AHashSet<u64>, RandomState>,
    /// That of `readers`.
    memory: usize,
    prefixes: BTreeMap<Vec<u8>, Prefix>,
}

impl Tracking {
    #[inline]
    pub fn client_count(&self) -> usize {
        self.client_count
    }

    pub fn key_count(&self) -> usize {
        self.readers.len()
    }

    pub fn read_count(&self) -> usize {
        self.readers.values().map(|readers| readers.len()).sum()
    }

    pub fn prefix_count(&self) -> usize {
        self.prefixes.len()
    }

    /// Turns tracking on for the current client, adding to any prefixes that it has.
    pub fn start(&mut self, clients: &mut Clients, mut tracker: Tracker) {
        for prefix in &tracker.prefixes {
            self.prefixes.entry(prefix.clone()).or_default().clients.insert(clients.current_key());
        }
        match clients.current_mut().tracking.take() {
            Some(earlier) => tracker.prefixes.extend(earlier.prefixes),
            None => self.client_count += 1,
        }
        tracker.memory = tracker.prefixes.iter().map(|prefix| memory_of_name(prefix)).sum();
        clients.current_mut().tracking = Some(Box::new(tracker));
    }

    pub fn stop(&mut self, clients: &mut Clients, key: ClientKey) {
        let Some(tracker) = clients[key].tracking.take() else { return };
        self.client_count -= 1;
        for name in tracker.prefixes {
            let Some(prefix) = self.prefixes.get_mut(&name) else { continue };
            prefix.clients.remove(&key);
            if prefix.clients.is_empty() {
                self.prefixes.remove(&name);
            }
        }
        if self.client_count == 0 {
            self.forget_readers(clients);
        }
    }

    /// Notes the keys that the current client has just read.
    pub fn remember_reads(&mut self, clients: &mut Clients, core: &mut Core, row: &Row, args: &Args) {
        let client = clients.current();
        let is_wanted = client.tracking.as_ref().is_some_and(|tracker| match tracker.mode {
            TrackingMode::Reads => true,
            TrackingMode::OptIn => client.is(State::CACHING),
            TrackingMode::OptOut => !client.is(State::CACHING),
            TrackingMode::Broadcast => false,
        });
        if is_wanted {
            for (index, _) in row.find_keys(args) {
                self.add_reader(args[index], client.id);
            }
            clients.set_tracking_memory(self.memory);
        }
        self.enforce_limits(clients, core);
    }

    fn add_reader(&mut self, key: &[u8], id: u64) {
        let readers = self.readers.entry(key.to_vec()).or_default();
        if readers.is_empty() {
            self.memory += footprint(key.len()) + KEY_OVERHEAD;
        }
        if readers.insert(id) {
            self.memory += READER_OVERHEAD;
        }
    }

    fn forget_readers(&mut self, clients: &mut Clients) {
        self.readers = IndexMap::default();
        self.memory = 0;
        clients.set_tracking_memory(0);
    }

    /// `author` is the id of the client that changed the key, unless expiry or eviction did.
    pub(super) fn invalidate(&mut self, clients: &mut Clients, core: &mut Core, key: &[u8], author: Option<u64>) {
        for (name, prefix) in &mut self.prefixes {
            if key.starts_with(name) {
                prefix.changed.insert(key.to_vec(), author);
            }
        }
        self.invalidate_readers(clients, core, key, author);
    }

    fn invalidate_readers(&mut self, clients: &mut Clients, core: &mut Core, key: &[u8], author: Option<u64>) {
        let Some(readers) = self.readers.swap_remove(key) else { return };
        self.memory -= footprint(key.len()) + KEY_OVERHEAD + readers.len() * READER_OVERHEAD;
        clients.set_tracking_memory(self.memory);
        for id in readers {
            if let Some(client) = clients.by_id(id)
                && let Some(tracker) = &clients[client].tracking
                && tracker.mode != TrackingMode::Broadcast
                && !(tracker.no_loop && author == Some(id))
            {
                send_invalidation(clients, core, client, Some(&[key]));
            }
        }
    }

    pub(super) fn invalidate_everything(&mut self, clients: &mut Clients, core: &mut Core) {
        if self.client_count == 0 {
            return;
        }
        self.forget_readers(clients);
        for client in clients.connected() {
            send_invalidation(clients, core, client, None);
        }
    }

    /// Once a turn.
    #[inline]
    pub fn send_broadcasts(&mut self, clients: &mut Clients, core: &mut Core) {
        for prefix in self.prefixes.values_mut().filter(|prefix| !prefix.changed.is_empty()) {
            for &key in &prefix.clients {
                let client = &clients[key];
                let own = client.tracking.as_ref().is_some_and(|tracker| tracker.no_loop).then_some(client.id);
                let news = prefix.changed.iter().filter(|(_, author)| own.is_none() || **author != own);
                let names: Vec<&[u8]> = news.map(|(name, _)| &name[..]).collect();
                if !names.is_empty() {
                    send_invalidation(clients, core, key, Some(&names));
                }
            }
            prefix.changed.clear();
        }
    }

    /// Keeps the table within `tracking-table-max-keys` and half of the clients' share of memory, by invalidating keys
    /// that have not changed.
    pub(super) fn enforce_limits(&mut self, clients: &mut Clients, core: &mut Core) {
        let most_memory = core.client_budget().map_or(usize::MAX, |budget| budget.share() / 2);
        let most_keys = core.settings.max_tracked_keys;
        while (1..self.readers.len()).contains(&most_keys) || self.memory > most_memory {
            let Some((key, _)) = self.readers.get_index(fastrand::usize(..self.readers.len())) else { return };
            self.invalidate_readers(clients, core, &key.clone(), None);
        }
    }
}

/// No keys means all of them.
fn send_invalidation(clients: &mut Clients, core: &mut Core, key: ClientKey, keys: Option<&Args>) {
    let Some(redirect) = clients[key].tracking.as_ref().map(|tracker| tracker.redirect) else { return };
    let Some(target) = redirect.map_or(Some(key), |id| clients.by_id(id)) else {
        return report_broken_redirect(clients, core, key);
    };
    let header: &[&str] = match clients[target].protocol {
        Protocol::Resp3 => &["invalidate"],
        _ if redirect.is_some() && clients[target].is(State::SUBSCRIBED) => &["message", "__redis__:invalidate"],
        _ => return,
    };
    clients.push_to(core, target, |reply| {
        reply.push(header.len() + 1);
        header.iter().for_each(|word| reply.bulk(word));
        match keys {
            Some(keys) => reply.bulks(keys),
            None => reply.null(),
        }
    });
}

fn report_broken_redirect(clients: &mut Clients, core: &mut Core, key: ClientKey) {
    let Some(tracker) = &mut clients[key].tracking else { return };
    tracker.redirect_broken = true;
    let redirect = tracker.redirect.unwrap_or(0);
    clients.push_to(core, key, |reply| {
        if reply.is_resp3() {
            reply.push(2);
            reply.field("tracking-redir-broken").integer(redirect as i64);
        }
    });
}

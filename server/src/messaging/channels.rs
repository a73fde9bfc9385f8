//! Who is subscribed to what.

use crate::{
    clients::{ClientKey, State, memory_of_name},
    engine::Engine,
    glob,
};
use ahash::{AHashMap, RandomState};
use indexmap::IndexSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Channel,
    Pattern,
    Shard,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// What the words `subscribe`, `unsubscribe` and `message` start with.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

pub type Subscribers = AHashMap<Vec<u8>, IndexSet<ClientKey, RandomState>>;

#[derive(Default)]
pub struct Channels([Subscribers; 3]);

impl Channels {
    pub fn of(&self, scope: Scope) -> &Subscribers {
        &self.0[scope as usize]
    }
}

/// One client's subscriptions.
#[derive(Default)]
pub struct Subscriptions {
    names: [IndexSet<Vec<u8>, RandomState>; 3],
    pub memory: usize,
}

impl Subscriptions {
    pub fn of(&self, scope: Scope) -> &IndexSet<Vec<u8>, RandomState> {
        &self.names[scope as usize]
    }
}

impl Engine {
    pub fn subscribe(&mut self, scope: Scope, name: &[u8]) {
        let client = &mut self.clients[self.current];
        client.state.insert(State::SUBSCRIBED);
        let own = client.subscriptions.get_or_insert_default();
        if own.names[scope as usize].insert(name.to_vec()) {
            own.memory += memory_of_name(name);
            self.channels.0[scope as usize].entry(name.to_vec()).or_default().insert(self.current);
        }
    }

    pub fn unsubscribe(&mut self, key: ClientKey, scope: Scope, name: &[u8]) {
        let (client, all) = (&mut self.clients[key], &mut self.channels.0[scope as usize]);
        let Some(own) = &mut client.subscriptions else { return };
        if own.names[scope as usize].swap_remove(name) {
            own.memory -= memory_of_name(name);
            if all.get_mut(name).is_some_and(|subscribers| subscribers.swap_remove(&key) && subscribers.is_empty()) {
                all.remove(name);
            }
        }
        if own.memory == 0 {
            client.subscriptions = None;
            client.state.remove(State::SUBSCRIBED);
        }
    }

    pub fn subscriptions_of(&self, key: ClientKey, scope: Scope) -> Vec<Vec<u8>> {
        self.clients[key].subscriptions.iter().flat_map(|own| own.of(scope)).cloned().collect()
    }

    pub fn unsubscribe_from_everything(&mut self, key: ClientKey) {
        for scope in Scope::ALL {
            self.subscriptions_of(key, scope).iter().for_each(|name| self.unsubscribe(key, scope, name));
        }
    }

    /// Sends a message to this node's subscribers, and returns how many got it.
    pub fn publish(&mut self, scope: Scope, channel: &[u8], message: &[u8]) -> usize {
        let channels = std::mem::take(&mut self.channels);
        let direct = channels.of(scope).get(channel).map(|subscribers| (None, subscribers));
        let patterns = channels
            .of(Scope::Pattern)
            .iter()
            .filter(|(pattern, _)| scope == Scope::Channel && glob::matches(pattern, channel));
        let mut count = 0;
        for (pattern, subscribers) in direct.into_iter().chain(patterns.map(|(pattern, all)| (Some(pattern), all))) {
            let kind =
                ["message", "pmessage", "smessage"][if pattern.is_some() { Scope::Pattern } else { scope } as usize];
            count += subscribers.len();
            for key in subscribers {
                self.push_to(*key, |reply| {
                    reply.push(3 + usize::from(pattern.is_some()));
                    reply.bulk(kind);
                    pattern.map(Vec::as_slice).into_iter().chain([channel, message]).for_each(|part| reply.bulk(part));
                });
            }
        }
        self.channels = channels;
        count
    }
}

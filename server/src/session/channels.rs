//! Who is subscribed to what.

use super::clients::{ClientKey, Clients, Scope, State};
use crate::core::Core;
use ahash::{AHashMap, RandomState};
use indexmap::IndexSet;
use russet_commands::glob;

pub type Subscribers = AHashMap<Vec<u8>, IndexSet<ClientKey, RandomState>>;

#[derive(Default)]
pub struct Channels([Subscribers; 3]);

impl Channels {
    pub fn of(&self, scope: Scope) -> &Subscribers {
        &self.0[scope as usize]
    }

    /// For the current client.
    pub fn subscribe(&mut self, clients: &mut Clients, scope: Scope, name: &[u8]) {
        let client = clients.current_mut();
        client.state.insert(State::SUBSCRIBED);
        if client.subscriptions.get_or_insert_default().add(scope, name) {
            self.0[scope as usize].entry(name.to_vec()).or_default().insert(clients.current_key());
        }
    }

    pub fn unsubscribe(&mut self, clients: &mut Clients, key: ClientKey, scope: Scope, name: &[u8]) {
        let client = &mut clients[key];
        let Some(own) = &mut client.subscriptions else { return };
        let all = &mut self.0[scope as usize];
        if own.remove(scope, name)
            && let Some(subscribers) = all.get_mut(name)
        {
            subscribers.swap_remove(&key);
            if subscribers.is_empty() {
                all.remove(name);
            }
        }
        if own.is_empty() {
            client.subscriptions = None;
            client.state.remove(State::SUBSCRIBED);
        }
    }

    pub(super) fn unsubscribe_from_everything(&mut self, clients: &mut Clients, key: ClientKey) {
        for scope in Scope::ALL {
            for name in clients[key].subscriptions_in(scope) {
                self.unsubscribe(clients, key, scope, &name);
            }
        }
    }

    /// Sends a message to this node's subscribers, and returns how many got it.
    pub fn publish(
        &self,
        clients: &mut Clients,
        core: &mut Core,
        scope: Scope,
        channel: &[u8],
        message: &[u8],
    ) -> usize {
        let mut count = 0;
        let mut send = |subscribers: &IndexSet<ClientKey, RandomState>, parts: &[&[u8]]| {
            count += subscribers.len();
            for key in subscribers {
                clients.push_to(core, *key, |reply| {
                    reply.push(parts.len());
                    parts.iter().for_each(|part| reply.bulk(part));
                });
            }
        };
        if let Some(subscribers) = self.of(scope).get(channel) {
            let kind: &[u8] = if scope == Scope::Shard { b"smessage" } else { b"message" };
            send(subscribers, &[kind, channel, message]);
        }
        if scope == Scope::Channel {
            for (pattern, subscribers) in self.of(Scope::Pattern) {
                if glob::matches(pattern, channel) {
                    send(subscribers, &[b"pmessage", pattern, channel, message]);
                }
            }
        }
        count
    }
}

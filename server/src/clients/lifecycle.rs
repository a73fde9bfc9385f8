//! How clients come and go.

use super::{Client, ClientKey, INTERNAL, State};
use crate::{engine::Engine, net::Socket};
use russet_resp::Protocol;
use std::io;

const PROTECTED: &str = "DENIED Redis is running in protected mode because protected mode is enabled and no password \
    is set for the default user. Only clients on the loopback interface are accepted. Set a password with \
    requirepass, or set protected-mode to no if this network is trusted.";

impl Engine {
    pub fn accept_clients(&mut self, listener: usize) {
        while let Some(socket) = self.net.accept(listener) {
            let Ok(key) = self.add_client(socket) else { continue };
            self.log_in_as_default(key);
            let refusal = if self.clients.by_id.len() > self.settings.max_clients {
                "ERR max number of clients reached"
            } else if self.settings.protected_mode && self.acl.default_is_open() && !self.clients[key].is_local() {
                PROTECTED
            } else {
                self.stats.connections += 1;
                continue;
            };
            self.stats.rejected_connections += 1;
            if let Some(mut socket) = self.clients[key].socket.take() {
                _ = socket.write(format!("-{refusal}\r\n").as_bytes());
            }
            self.clients.close(key);
        }
    }

    pub fn add_client(&mut self, mut socket: Socket) -> io::Result<ClientKey> {
        let (addresses, now) = (socket.addresses()?, self.clock.millis());
        socket.tune(self.settings.tcp_keepalive)?;
        self.net.register(&mut socket, self.clients.vacant_key())?;
        self.clients.last_id += 1;
        let (id, socket) = (self.clients.last_id, Some(socket));
        let key =
            self.clients.insert(Client { id, socket, addresses, created: now, last_active: now, ..Client::default() });
        self.clients.by_id.insert(id, key);
        Ok(key)
    }

    /// Closes a connection; the current one, after its reply.
    pub fn disconnect(&mut self, key: ClientKey) {
        if key == self.current {
            self.clients[key].state.insert(State::CLOSING);
            self.clients.queue_output(key);
        } else {
            self.clients.close(key);
        }
    }

    /// Returns a client to the state of a new connection, but for its user.
    pub fn reset_client(&mut self, key: ClientKey) {
        self.unwatch(key);
        self.unsubscribe_from_everything(key);
        self.stop_tracking(key);
        self.monitors.retain(|monitor| *monitor != key);
        let client = &mut self.clients[key];
        client.state -= State::PER_REQUEST | State::MONITOR | State::READ_ONLY | State::NO_EVICT | State::NO_TOUCH;
        (client.transaction, client.protocol, client.name) = (None, Protocol::Resp2, String::new());
    }

    pub(super) fn remove_closed_clients(&mut self) {
        for key in std::mem::take(&mut self.clients.closed) {
            // Long work that called back into the event loop may still hold the key.
            if self.reentered && (self.clients[key].is(State::EXECUTING | State::PRIMARY) || self.is_replaying_for(key))
            {
                self.clients.closed.push(key);
                continue;
            }
            self.unblock(key);
            self.reset_client(key);
            self.forget_replication_client(key);
            if self.is_replaying_for(key) {
                self.abandon_replay();
            }
            let client = self.clients.remove(key);
            if client.is(State::POSTPONED) {
                self.clients.postponed.retain(|postponed| *postponed != key);
            }
            self.clients.by_id.remove(&client.id);
        }
        self.clients.closed_memory = 0;
    }

    pub fn tend_clients(&mut self) {
        let keys: Vec<_> = self.clients.iter().map(|(key, _)| key).filter(|key| *key != INTERNAL).collect();
        for key in keys {
            let client = &mut self.clients[key];
            let idle = self.clock.seconds_since(client.last_active);
            let waiting = State::SUBSCRIBED
                | State::FOLLOWER
                | State::PRIMARY
                | State::MONITOR
                | State::POSTPONED
                | State::IMPORT;
            if idle >= 2 && client.output.is_empty() {
                client.output = Default::default();
            }
            if (1..idle).contains(&self.settings.idle_timeout) && !client.is(waiting) && client.blocked.is_none() {
                self.clients.close(key);
            }
            self.enforce_output_limit(key);
            self.count_memory(key);
        }
    }
}

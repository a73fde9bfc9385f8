//! A client as CLIENT LIST shows it.

use super::{
    client::{Client, ClientKey, State},
    pending::{Scope, TrackingMode},
    registry::Clients,
};
use crate::{core::Core, net::Socket, settings::Settings};
use russet_resp::Protocol;

impl Client {
    pub fn far_address(&self, settings: &Settings) -> String {
        self.addresses.map_or_else(|| self.unix_address(settings), |(far, _)| far.to_string())
    }

    pub fn near_address(&self, settings: &Settings) -> String {
        self.addresses.map_or_else(|| self.unix_address(settings), |(_, near)| near.to_string())
    }

    fn unix_address(&self, settings: &Settings) -> String {
        if self.socket.is_some() { format!("{}:0", settings.unix_socket) } else { String::new() }
    }
}

impl Clients {
    pub fn describe(&self, core: &Core, key: ClientKey) -> String {
        let client = &self[key];
        let Client { input, output, .. } = client;
        let transaction = client.transaction.as_ref();
        let unsent_log = client.follower.as_ref().map_or(0, |follower| follower.unsent(&core.log));
        let db = if key == self.current { core.db.selected() } else { client.db };
        let fields: &[(&str, &dyn std::fmt::Display)] = &[
            ("id", &client.id),
            ("addr", &client.far_address(&core.settings)),
            ("laddr", &client.near_address(&core.settings)),
            ("fd", &client.socket.as_ref().map_or(-1, Socket::descriptor)),
            ("name", &client.name),
            ("age", &core.clock.seconds_since(client.created)),
            ("idle", &core.clock.seconds_since(client.last_active)),
            ("flags", &flags(client)),
            ("db", &db),
            ("sub", &client.subscription_count(Scope::Channel)),
            ("psub", &client.subscription_count(Scope::Pattern)),
            ("ssub", &client.subscription_count(Scope::Shard)),
            ("multi", &transaction.map_or(-1, |queued| queued.commands.len() as i64)),
            ("watch", &client.watched.len()),
            ("qbuf", &input.len().saturating_sub(client.consumed)),
            ("qbuf-free", &(input.capacity() - input.len())),
            ("argv-mem", &0),
            ("multi-mem", &transaction.map_or(0, |queued| queued.memory)),
            ("rbs", &output.tail.capacity()),
            ("rbp", &output.tail.len()),
            ("obl", &output.tail.len()),
            ("oll", &output.chunks()),
            ("omem", &(output.len() + unsent_log)),
            ("tot-mem", &client.memory()),
            ("events", &if client.is(State::CONGESTED) { "rw" } else { "r" }),
            ("cmd", &client.last_command.map_or("NULL", |row| row.name)),
            ("user", &client.user_name()),
            ("redir", &client.tracking.as_ref().map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)),
            ("resp", &if client.protocol == Protocol::Resp3 { 3 } else { 2 }),
            ("lib-name", &client.library[0]),
            ("lib-ver", &client.library[1]),
            ("io-thread", &0),
            ("tot-net-in", &client.bytes_read),
            ("tot-net-out", &client.bytes_written),
            ("tot-cmds", &client.commands),
        ];
        let words: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
        words.join(" ")
    }
}

fn flags(client: &Client) -> String {
    let tracker = client.tracking.as_deref();
    let letters = [
        ('O', client.is(State::MONITOR)),
        ('S', client.is(State::FOLLOWER)),
        ('M', client.is(State::PRIMARY)),
        ('P', client.is(State::SUBSCRIBED)),
        ('x', client.transaction.is_some()),
        ('b', client.blocked.is_some() || client.is(State::POSTPONED)),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(|tracker| tracker.redirect_broken)),
        ('B', tracker.is_some_and(|tracker| tracker.mode == TrackingMode::Broadcast)),
        ('d', client.is(State::WATCH_BROKEN)),
        ('c', client.is(State::CLOSING)),
        ('U', client.socket.is_some() && client.addresses.is_none()),
        ('r', client.is(State::READ_ONLY)),
        ('e', client.is(State::NO_EVICT)),
        ('T', client.is(State::NO_TOUCH)),
    ];
    let flags: String = letters.into_iter().filter_map(|(letter, applies)| applies.then_some(letter)).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

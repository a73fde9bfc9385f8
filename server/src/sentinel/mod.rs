//! Sentinel mode. By itself, the server watches others from outside, as Redis's Sentinel does. As a managed node it
//! is a voter on the bus, and tells clients what it sees there.

pub mod commands;
mod config;
mod listing;
mod probe;
mod witness;

use crate::{
    engine::{Engine, random_id},
    messaging::Scope,
    net::TlsFiles,
    table::Row,
};
use config::Options;
use probe::{Arrival, Probe, Terms};
use russet_quorum::sentinel::{Action, Address, Request, Sentinel};
use std::{collections::HashMap, sync::mpsc, time::Duration};

pub const DEFAULT_PORT: u16 = 26379;
pub const HELLO_CHANNEL: &str = "__sentinel__:hello";
const TICK_MILLIS: u64 = 50;
const QUEUE: usize = 4096;
const COMMANDS: &str = "acl auth client command config hello info ping psubscribe publish punsubscribe quit role \
    russet sentinel shutdown subscribe unsubscribe";

pub struct Watch {
    machine: Sentinel,
    options: Options,
    /// By group and address.
    probes: HashMap<(String, Address), Probe>,
    post: mpsc::SyncSender<Arrival>,
    arrivals: mpsc::Receiver<Arrival>,
    next_tick: u64,
    has_failed_to_store: bool,
    shown: witness::Shown,
}

pub fn serves(row: &Row) -> bool {
    COMMANDS.split(' ').any(|name| row.name.split('|').next() == Some(name))
}

impl Engine {
    /// `directives` are the words after each `sentinel` of the config file.
    pub fn start_sentinel(&mut self, directives: &[Vec<Vec<u8>>]) -> anyhow::Result<()> {
        let is_alone = self.settings.sentinel_mode && !self.settings.is_managed();
        anyhow::ensure!(is_alone || directives.is_empty(), "'sentinel' lines need --sentinel, and no deployment-id");
        anyhow::ensure!(
            !is_alone || self.config_file.is_some(),
            "a Sentinel needs a config file, to keep its state in"
        );
        if self.settings.sentinel_mode {
            let (machine, (post, arrivals)) =
                (Sentinel::new(random_id(), fastrand::u64(..), 0), mpsc::sync_channel(QUEUE));
            let (options, probes, next_tick, has_failed_to_store, shown) = Default::default();
            let mut watch = Watch { machine, options, probes, post, arrivals, next_tick, has_failed_to_store, shown };
            directives.iter().try_for_each(|words| watch.read_directive(words))?;
            self.sentinel = Some(Box::new(watch));
        }
        if is_alone { self.store_sentinel() } else { Ok(()) }
    }

    pub fn sentinel_deadline(&self) -> Option<u64> {
        self.sentinel.as_ref().map(|watch| watch.next_tick)
    }

    pub fn poll_sentinel(&mut self) {
        let (now, Some(watch)) = (self.clock.millis(), &mut self.sentinel) else { return };
        watch.machine.set_time(now);
        while let Ok(arrival) = watch.arrivals.try_recv() {
            match arrival {
                Arrival::Response { group, from, response } => watch.machine.receive(&group, &from, response),
                Arrival::Hello(hello) => watch.machine.receive_hello(hello),
            }
        }
        if now >= watch.next_tick {
            watch.next_tick = now + TICK_MILLIS;
            watch.machine.tick();
            let groups = &watch.machine.groups;
            watch.probes.retain(|(name, address), _| {
                groups.get(name).is_some_and(|group| {
                    group.instances.contains_key(address) || group.sentinels.values().any(|it| it.address == *address)
                })
            });
        }
        if self.settings.is_managed() { self.announce_changes() } else { self.act_for_sentinel() }
    }

    fn act_for_sentinel(&mut self) {
        let stored = self.store_sentinel();
        let Some(watch) = &mut self.sentinel else { return };
        if let (Err(error), false) = (&stored, std::mem::replace(&mut watch.has_failed_to_store, stored.is_err())) {
            log::warn!("This Sentinel only watches, because it cannot store its votes: {error:#}");
        }
        for action in std::mem::take(&mut watch.machine.context.actions) {
            match action {
                Action::Event { channel, text } => self.announce(channel, &text),
                Action::Send { group, to, request }
                    if stored.is_ok() || matches!(request, Request::Ping | Request::Info) =>
                {
                    self.send_request(group, to, request);
                }
                Action::Send { .. } => {}
            }
        }
    }

    fn announce(&mut self, channel: &str, text: &str) {
        log::info!("{channel} {text}");
        self.publish(Scope::Channel, channel.as_bytes(), text.as_bytes());
    }

    fn send_request(&mut self, name: String, to: Address, request: Request) {
        let (settings, Some(watch)) = (&self.settings, &mut self.sentinel) else { return };
        let Some(group) = watch.machine.groups.get(&name) else { return };
        let (options, is_server) = (&watch.options, group.instances.contains_key(&to));
        let own_port = if settings.port == 0 || (settings.tls_replication && settings.tls_port != 0) {
            settings.tls_port
        } else {
            settings.port
        };
        let login = match options.logins.get(&name) {
            login if is_server => login.cloned().unwrap_or_default(),
            _ if options.peer_login.password.is_empty() => {
                config::Login { user: Vec::new(), password: settings.password.clone() }
            }
            _ => options.peer_login.clone(),
        };
        let terms = Terms {
            group: name.clone(),
            address: to.clone(),
            login,
            tls: settings.tls_replication.then(|| TlsFiles::for_peers(settings)),
            is_server,
            timeout: Duration::from_millis(group.policy.down_after.clamp(1000, 5000)),
            own: Address {
                host: options.announce_host.clone(),
                port: Some(options.announce_port).filter(|it| *it != 0).unwrap_or(own_port),
            },
        };
        let key = (name, to);
        if watch.probes.get(&key).is_none_or(|probe| probe.terms != terms) {
            watch.probes.insert(key.clone(), Probe::start(terms, &self.background, watch.post.clone()));
        }
        watch.probes.get(&key).into_iter().for_each(|probe| probe.send(request.clone()));
    }
}

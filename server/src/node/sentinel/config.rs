//! A Sentinel's settings and state, which are the `sentinel` lines of its config file, as in Redis.

use crate::{
    base::files::replace_file,
    settings::file::{file_word, replace_directives},
};
use anyhow::{Context, anyhow};
use russet_commands::args::{excerpt, keyword, text};
use russet_quorum::sentinel::{Address, Group, Instance, Peer, Sentinel};
use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

pub struct Config {
    pub machine: Sentinel,
    pub options: Options,
    path: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Login {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Options {
    /// For each group's servers, and for other Sentinels.
    pub logins: BTreeMap<String, Login>,
    pub peer_login: Login,
    pub announce_host: String,
    pub announce_port: u16,
}

pub type Parsed<T = ()> = Result<T, String>;

fn number<T: FromStr + PartialOrd>(word: &[u8], least: T) -> Parsed<T> {
    let number = text(word).parse::<T>().ok().filter(|number| *number >= least && word.len() <= 18);
    number.ok_or_else(|| format!("'{}' is not a number in range", excerpt(word)))
}

/// A peer may send any epoch up to `i64::MAX`, and elections go on from there.
fn epoch_from(word: &[u8]) -> Parsed<u64> {
    let epoch = if word.len() <= 19 { text(word).parse().ok() } else { None };
    epoch.ok_or_else(|| format!("'{}' is not an epoch", excerpt(word)))
}

fn address(host: &[u8], port: &[u8]) -> Parsed<Address> {
    Address::new(&text(host), &text(port)).ok_or_else(|| "Invalid IP address, hostname or port".into())
}

impl Options {
    pub fn set(&mut self, name: &[u8], value: &[u8]) -> Parsed {
        match &keyword(name)[..] {
            b"announce-ip" if value.is_empty() => self.announce_host.clear(),
            b"announce-ip" => self.announce_host = address(value, b"1")?.host,
            b"announce-port" => self.announce_port = number(value, 0)?,
            b"sentinel-user" => self.peer_login.user = value.into(),
            b"sentinel-pass" => self.peer_login.password = value.into(),
            // Names always work, and are passed on as they were given. No script is ever run.
            b"resolve-hostnames" | b"announce-hostnames" | b"deny-scripts-reconfig" => {}
            _ => return Err(format!("Russet's Sentinel has no option '{}'", excerpt(name))),
        }
        Ok(())
    }

    pub fn values(&self) -> [(&'static str, Vec<u8>); 4] {
        [
            ("announce-ip", self.announce_host.clone().into()),
            ("announce-port", self.announce_port.to_string().into()),
            ("sentinel-user", self.peer_login.user.clone()),
            ("sentinel-pass", self.peer_login.password.clone()),
        ]
    }
}

impl Config {
    pub fn new(machine: Sentinel, path: Option<PathBuf>) -> Self {
        Self { machine, options: Options::default(), path }
    }

    /// Writes the state, if it has changed.
    pub fn store(&mut self) -> anyhow::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        if self.machine.context.is_unsaved {
            let content = std::fs::read(path).map(|old| replace_directives(&old, "sentinel", &self.directives()));
            let written = content.and_then(|content| replace_file(path, &content));
            written.with_context(|| format!("cannot write the Sentinel's state to {}", path.display()))?;
            self.machine.context.is_unsaved = false;
        }
        Ok(())
    }

    pub fn monitor(&mut self, name: &[u8], host: &[u8], port: &[u8], quorum: &[u8]) -> Parsed {
        let quorum = number(quorum, 1).map_err(|_| "Quorum must be 1 or greater.")?;
        if name.is_empty() || !name.iter().all(|byte| byte.is_ascii_graphic() && !b",\"'".contains(byte)) {
            return Err("A master's name is printable, and has no space, comma or quote".into());
        } else if self.machine.groups.contains_key(&*text(name)) {
            return Err("Duplicate master name.".into());
        }
        self.machine.groups.insert(text(name).into(), Group::new(text(name).into(), address(host, port)?, quorum));
        Ok(())
    }

    fn group(&mut self, name: &[u8]) -> Parsed<&mut Group> {
        self.machine.groups.get_mut(&*text(name)).ok_or_else(|| format!("no master is named '{}'", excerpt(name)))
    }

    /// The options of SENTINEL SET.
    pub fn set(&mut self, name: &[u8], option: &[u8], value: &[u8]) -> Parsed {
        let policy = &mut self.group(name)?.policy;
        match &keyword(option)[..] {
            b"quorum" => policy.quorum = number(value, 1)?,
            b"down-after-milliseconds" => policy.down_after = number(value, 1)?,
            b"failover-timeout" => policy.failover_timeout = number(value, 1)?,
            b"parallel-syncs" => policy.parallel_syncs = number(value, 1)?,
            b"auth-user" => self.options.logins.entry(text(name).into()).or_default().user = value.into(),
            b"auth-pass" => self.options.logins.entry(text(name).into()).or_default().password = value.into(),
            b"master-reboot-down-after-period" | b"primary-reboot-down-after-period" if value == b"0" => {}
            _ => return Err(format!("Russet's Sentinel has no option '{}'", excerpt(option))),
        }
        Ok(())
    }

    pub fn read_directive(&mut self, words: &[Vec<u8>]) -> anyhow::Result<()> {
        let Some((option, values)) = words.split_first() else { return Ok(()) };
        self.apply_directive(option, values).map_err(|fault| anyhow!("sentinel {}: {fault}", excerpt(option)))
    }

    fn apply_directive(&mut self, option: &[u8], values: &[Vec<u8>]) -> Parsed {
        match (&keyword(option)[..], values) {
            (b"monitor", [name, host, port, quorum]) => self.monitor(name, host, port, quorum)?,
            (b"myid", [id]) if id.len() == 40 && id.iter().all(u8::is_ascii_hexdigit) => {
                self.machine.context.id = text(id).into()
            }
            (b"current-epoch", [epoch]) => self.machine.context.current_epoch = epoch_from(epoch)?,
            (b"config-epoch", [name, epoch]) => self.group(name)?.config_epoch = epoch_from(epoch)?,
            (b"leader-epoch", [name, epoch]) => self.group(name)?.vote.1 = epoch_from(epoch)?,
            (b"known-replica" | b"known-slave", [name, host, port]) => {
                self.group(name)?.instances.insert(address(host, port)?, Instance::default());
            }
            (b"known-sentinel", [name, host, port, id]) => {
                self.group(name)?.sentinels.insert(text(id).into(), Peer::at(address(host, port)?));
            }
            (b"monitor" | b"myid", _) => return Err("it has the wrong arguments".into()),
            (_, [value]) => self.options.set(option, value)?,
            (_, [name, value]) => self.set(name, option, value)?,
            _ => return Err("Russet's Sentinel has no such option, or not with these arguments".into()),
        }
        Ok(())
    }

    fn directives(&self) -> Vec<String> {
        let context = &self.machine.context;
        let mut lines = vec![format!("myid {}", context.id), format!("current-epoch {}", context.current_epoch)];
        let is_set = |(_, value): &(&str, Vec<u8>)| !matches!(&value[..], b"" | b"0");
        lines.extend(
            self.options
                .values()
                .into_iter()
                .filter(is_set)
                .map(|(name, value)| format!("{name} {}", file_word(&value))),
        );
        for (name, group) in &self.machine.groups {
            let policy = &group.policy;
            let login = self.options.logins.get(name).cloned().unwrap_or_default();
            lines.push(format!("monitor {name} {} {}", group.primary.words(), policy.quorum));
            let numbers = [
                ("down-after-milliseconds", policy.down_after),
                ("failover-timeout", policy.failover_timeout),
                ("parallel-syncs", policy.parallel_syncs as u64),
                ("config-epoch", group.config_epoch),
                ("leader-epoch", group.vote.1),
            ];
            lines.extend(numbers.map(|(option, value)| format!("{option} {name} {value}")));
            let secrets =
                [("auth-user", login.user), ("auth-pass", login.password)].into_iter().filter(|it| !it.1.is_empty());
            lines.extend(secrets.map(|(option, value)| format!("{option} {name} {}", file_word(&value))));
            lines.extend(group.replicas().map(|(address, _)| format!("known-replica {name} {}", address.words())));
            let peers = group.sentinels.iter().map(|(id, peer)| (peer.address.words(), file_word(id.as_bytes())));
            lines.extend(peers.map(|(address, id)| format!("known-sentinel {name} {address} {id}")));
        }
        lines
    }
}

//! A node's config file. Its name, addresses and paths are not here: a runtime gives those on the command line.

use std::{collections::BTreeMap, fmt};

use russet_api::{Deployment, spelling};
use russet_client::Address;
use russet_resp::{quote, split_words};

use crate::memory::Budget;

/// Settings that a server reads only as it starts.
const START_ONLY: [&str; 10] = [
    "cluster-enabled",
    "databases",
    "deployment-id",
    "enable-debug-command",
    "enable-protected-configs",
    "io-threads",
    "pidfile",
    "tcp-backlog",
    "unixsocket",
    "unixsocketperm",
];
pub(crate) const MAX_MEMORY: &str = "maxmemory";
const OUTPUT_LIMITS: &str = "client-output-buffer-limit";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(crate) fn wanted(deployment: &Deployment, budget: &Budget, backlog: u64, peers: &[Address]) -> Self {
        let spec = &deployment.spec;
        let mut settings = Self::default();
        let mut set = |name: &str, value: String| settings.0.insert(name.into(), value);
        // The write log is the durable copy, so timed snapshots would only fill the volume.
        set("save", String::new());
        for (name, value) in &spec.config {
            set(name, value.clone());
        }
        set("deployment-id", deployment.status.deployment_id.clone().unwrap_or_default());
        set("appendonly", "yes".into());
        set("appendfsync", spelling(spec.persistence.appendfsync));
        set(MAX_MEMORY, budget.max_memory.to_string());
        set("maxmemory-policy", spelling(spec.memory.policy));
        set("repl-backlog-size", backlog.to_string());
        // A later class replaces an earlier one, so the user's limits win.
        let own_limits = spec.config.get(OUTPUT_LIMITS).map(|limits| format!(" {limits}")).unwrap_or_default();
        set(OUTPUT_LIMITS, format!("replica {} 0 0{own_limits}", budget.replica_output));
        if deployment.is_cluster() {
            set("cluster-enabled", "yes".into());
            set("peers", peers.iter().map(Address::to_string).collect::<Vec<_>>().join(" "));
        }
        settings
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| {
            let [name, value] = split_words(line.as_bytes()).ok()?.try_into().ok()?;
            Some((String::from_utf8(name).ok()?, String::from_utf8(value).ok()?))
        };
        Self(text.lines().filter_map(line).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The values that turn these settings into `wanted`.
    pub(crate) fn changes(&self, wanted: &Self) -> Vec<(String, String)> {
        let differing = wanted.0.iter().filter(|(name, value)| self.0.get(*name) != Some(value));
        differing.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Why a running server cannot be brought to `wanted`. Only a new process knows a setting's default.
    pub(crate) fn restart_reason(&self, wanted: &Self) -> Option<String> {
        let drops_a_class = |name: &str| {
            let classes = |settings: &Self| settings.get(name).map_or(0, |limits| limits.split_whitespace().count());
            name == OUTPUT_LIMITS && classes(wanted) < classes(self)
        };
        let removed = self.0.keys().find(|name| !wanted.0.contains_key(*name) || drops_a_class(name));
        let fixed = START_ONLY.iter().find(|name| self.get(name) != wanted.get(name));
        let removed = removed.map(|name| format!("{name} was removed"));
        removed.or(fixed.map(|name| format!("{name} cannot change while it runs")))
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| writeln!(f, "{name} {}", quote(value.as_bytes())))
    }
}

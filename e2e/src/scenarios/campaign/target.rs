//! The three deployments of a campaign, and how each is written to and counted.

use crate::{client::Client, ledger::Ledger, namespace::Namespace, shell::eventually};

/// A client that waits longer for a reply than a failover takes would measure only its own patience.
const LEDGER_OPTIONS: &str = "--millis-between-writes 25 --reply-millis 1000";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Cluster,
    Sentinel,
    Standalone,
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Cluster, Self::Sentinel, Self::Standalone];

    pub fn name(self) -> &'static str {
        ["shop", "queue", "cache"][self as usize]
    }

    pub fn kind(self) -> &'static str {
        ["RedisCluster", "RedisSentinel", "RedisStandalone"][self as usize]
    }

    pub fn object(self) -> String {
        format!("{}/{}", self.kind().to_lowercase(), self.name())
    }

    pub fn start_ledger(self, here: &Namespace) -> Ledger {
        let client = Client::new(here, self.name(), 1);
        let route = match self {
            Self::Cluster => format!("--cluster {}", client.url("", 6379)),
            Self::Sentinel => format!("--master {} {}", self.name(), client.url("-sentinel", 26379)),
            Self::Standalone => client.url("", 6379),
        };
        Ledger::start(here, self.kind(), &format!("{LEDGER_OPTIONS} {route}"))
    }

    pub fn count_keys(self, here: &Namespace) -> u64 {
        let client = Client::new(here, self.name(), 1);
        if self == Self::Cluster {
            return client.count_keys();
        }
        eventually(|| client.call("DBSIZE").parse::<u64>(), Result::is_ok).unwrap()
    }

    /// The first two shards of the cluster always exist.
    pub fn shard(self, pick: usize) -> usize {
        if self == Self::Cluster { pick % 2 } else { 0 }
    }

    /// A primary that is being scaled away may be gone before a fault reaches it, so this waits for its heir.
    pub fn primary(self, here: &Namespace, shard: usize) -> String {
        let look = || {
            let object = here.get(&self.object());
            let primary = object["status"]["shards"][shard]["primary"].as_str();
            let primary = primary.map_or(format!("{}-{shard}-0", self.name()), String::from);
            let ordinal: u64 = primary.rsplit('-').next().unwrap().parse().unwrap();
            let stays = object["spec"]["replicas"].as_u64().is_none_or(|replicas| ordinal <= replicas);
            stays.then_some(primary)
        };
        eventually(look, Option::is_some).unwrap()
    }
}

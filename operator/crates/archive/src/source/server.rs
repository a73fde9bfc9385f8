//! What a server says of itself.

use std::ops::Range;

use russet_client::{Address, ClusterNode, Connection, Endpoint, Error as ClientError, Timeouts};
use russet_format::rdb::encode::VERSION_WITH_FUNCTIONS;
use russet_protocol::{NodeReport, Phase, Role};
use russet_resp::SlotSet;

use crate::{
    Error, Result,
    format::{Ownership, Position, ReplicationId},
};

/// The name of the only shard outside a cluster.
const ONLY_SHARD: &str = "0";

#[derive(Clone)]
pub struct Server {
    pub address: Address,
    /// It knows an archiver from a replica.
    pub is_russet: bool,
    /// It makes its own log, with time marks and notes of slots. That of a server which follows another may have none.
    pub has_marks: bool,
    pub version: String,
    /// The newest version of the payloads that its RESTORE takes, among those that Russet writes.
    pub rdb_version: u16,
    pub deployment: Option<String>,
    pub shard: String,
    pub is_primary: bool,
    pub has_data: bool,
    pub position: Position,
    /// Where its branch left the one before.
    pub fork: Option<Position>,
    /// Names the process.
    pub run_id: Option<String>,
    /// It follows a primary that it does not hear from.
    is_cut_off: bool,
    /// A stock server's shutdown has begun, and would wait for the archiver.
    is_stopping: bool,
    /// The offsets of the log that it can still give.
    pub backlog: Option<Range<u64>>,
    pub is_backlog_full: bool,
    pub has_evicted: bool,
    pub keys: u64,
    pub used_memory: u64,
    /// Only [`Self::connect`] asks for it.
    pub databases: Option<u32>,
    pub cluster: Option<Ownership>,
    pub nodes: Vec<ClusterNode>,
    /// A stock server with `min-replicas-to-write` has too few, and would count the archiver as one.
    pub lacks_replicas: bool,
    /// Its replicas that are in sync.
    pub replicas: Vec<Address>,
}

/// Valkey says that it is Redis 7.2.
fn rdb_version(redis_version: &str) -> u16 {
    let mut numbers = redis_version.split('.').map(|part| part.parse().unwrap_or(0u32));
    match (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) {
        (..7, _) => 9,
        (7, ..2) => 10,
        (7, _) | (8, ..6) => 11,
        (8, ..8) => 13,
        _ => 14,
    }
}

impl Server {
    pub async fn connect(endpoint: &Endpoint) -> Result<(Self, Connection)> {
        let mut connection = Connection::open(endpoint, Timeouts::default()).await?;
        let server = Self::ask(&mut connection).await?;
        Ok((Self { databases: setting(&mut connection, "databases").await?, ..server }, connection))
    }

    pub async fn ask(connection: &mut Connection) -> Result<Self> {
        let address = connection.address().clone();
        let info = connection.info(&[]).await?;
        let report = NodeReport::read(&info).map_err(|error| Error::at(&address, error.to_string()))?;
        let position = info.get("master_replid").zip(info.get("master_repl_offset"));
        let (id, offset) = position.ok_or_else(|| Error::at(&address, "has no write log to archive"))?;
        let parent = info.get("master_replid2").filter(|id: &ReplicationId| !id.is_blank());
        // INFO gives the number of the first byte that the branches do not share, counting from 1.
        let fork_offset = info.get("second_repl_offset").and_then(|offset: u64| offset.checked_sub(1));
        let version = |name| Some(format!("{name} {}", info.text(&format!("{name}_version"))?));
        let is_russet = report.is_some();
        let managed = report.as_ref().filter(|report| !report.deployment_id.is_empty());
        let shard = report.as_ref().map(|report| report.shard_name.as_str()).filter(|name| !name.is_empty());
        let follows_none = info.role() == Some(Role::Primary);
        // A managed primary may follow a server outside its deployment.
        let is_primary = follows_none || report.as_ref().is_some_and(NodeReport::is_primary);
        let first_byte: Option<u64> = info.get("repl_backlog_first_byte_offset");
        let replicas = (0..).map_while(|index| info.text(&format!("slave{index}")));
        let mut server = Self {
            address,
            is_russet,
            has_marks: is_russet && follows_none,
            replicas: replicas.filter_map(replica_in_sync).collect(),
            version: ["russet", "valkey", "redis"].into_iter().find_map(version).unwrap_or_default(),
            deployment: managed.map(|report| report.deployment_id.clone()),
            shard: shard.unwrap_or(ONLY_SHARD).into(),
            is_primary,
            has_data: !info.flag("loading") && report.as_ref().is_none_or(|report| report.phase == Phase::Serving),
            position: Position { id, offset },
            fork: parent.zip(fork_offset).map(|(id, offset)| Position { id, offset }),
            run_id: info.text("run_id").map(String::from),
            is_cut_off: !is_primary && info.text("master_link_status") != Some("up"),
            is_stopping: !is_russet && info.text("shutdown_in_milliseconds").is_some(),
            backlog: first_byte
                .filter(|_| info.flag("repl_backlog_active"))
                .map(|first| first.saturating_sub(1).min(offset)..offset),
            is_backlog_full: info.get::<u64>("repl_backlog_histlen") >= info.get("repl_backlog_size"),
            rdb_version: rdb_version(info.text("redis_version").unwrap_or_default()),
            has_evicted: info.get::<u64>("evicted_keys") > Some(0),
            keys: info.keys(),
            used_memory: info.get("used_memory").unwrap_or(0),
            databases: None,
            cluster: None,
            nodes: Vec::new(),
            lacks_replicas: false,
        };
        if !is_russet && follows_none && info.text("min_slaves_good_slaves").is_some() {
            let needed = setting(connection, "min-replicas-to-write").await?.unwrap_or(1);
            let most_lag = setting(connection, "min-replicas-max-lag").await?.unwrap_or(10);
            let lines = (0..).map_while(|index| info.text(&format!("slave{index}")));
            let is_good = |line: &&str| replica_in_sync(line).is_some() && lag_of(line) <= most_lag;
            server.lacks_replicas = lines.filter(is_good).count() < needed as usize;
        }
        if info.flag("cluster_enabled") && server.has_data {
            server.ask_cluster(connection).await?;
        }
        Ok(server)
    }

    async fn ask_cluster(&mut self, connection: &mut Connection) -> Result<()> {
        let text = connection.call_text(&["CLUSTER", "NODES"]).await?;
        self.nodes = ClusterNode::parse_all(&text).unwrap_or_default();
        let primary_id =
            self.nodes.iter().find(|node| node.is_myself()).map(|me| me.primary.as_ref().unwrap_or(&me.id));
        let primary = self.nodes.iter().find(|node| Some(&node.id) == primary_id);
        let primary = primary.ok_or_else(|| Error::at(&self.address, "does not know its shard's primary"))?;
        let assigned = self.nodes.iter().fold(SlotSet::default(), |all, node| all.union(&node.slots));
        self.cluster = Some(Ownership {
            epoch: primary.epoch,
            slots: primary.slots.clone(),
            // A managed shard may start before it has heard of the others.
            cluster_slots: if self.deployment.is_some() { SlotSet::all() } else { assigned },
            moving: text.contains("-<-") || text.contains("->-"),
            holdings: None,
        });
        if self.deployment.is_none() {
            self.shard = match connection.call_text(&["CLUSTER", "MYSHARDID"]).await {
                // Before Redis 7.2 a shard has no id, so a failover starts a new shard that outbids the old one.
                Err(ClientError::Refused { .. }) => primary.id.clone(),
                other => other?,
            };
        }
        Ok(())
    }

    pub fn has_functions(&self) -> bool {
        self.rdb_version >= VERSION_WITH_FUNCTIONS
    }

    /// Whether its data is its shard's as of now.
    pub fn is_current(&self) -> bool {
        self.require_data().is_ok()
    }

    pub fn require_data(&self) -> Result<()> {
        let problem = if !self.has_data {
            "does not have its data yet"
        } else if self.is_cut_off {
            "is a replica with no link to its primary, so its data is of an unknown age\nhelp: name the primary"
        } else if self.is_stopping {
            "is shutting down"
        } else {
            return Ok(());
        };
        Err(Error::at(&self.address, problem))
    }

    /// Whether its log runs through a position, as far as it reports.
    pub fn descends_from(&self, position: Position) -> bool {
        position.id == self.position.id
            || self.fork.is_some_and(|fork| fork.id == position.id && fork.offset >= position.offset)
    }

    /// The primary of each shard of its cluster; or, outside a cluster, itself.
    pub fn shard_addresses(&self) -> Vec<Address> {
        if self.cluster.is_none() {
            return vec![self.address.clone()];
        }
        // A managed node that has no slots has no keys of its own.
        self.primaries(self.deployment.is_none())
    }

    /// With `or_slotless`, also those that may be importing their first slots.
    pub fn primaries(&self, or_slotless: bool) -> Vec<Address> {
        let is_down = |node: &ClusterNode| ["fail", "noaddr", "handshake"].iter().any(|flag| node.has_flag(flag));
        let may_import = |node: &ClusterNode| or_slotless && !is_down(node);
        let primaries =
            self.nodes.iter().filter(|node| node.is_primary() && (!node.slots.is_empty() || may_import(node)));
        // A stock node may not know its own address. A managed one does, and may have been reached through a Service.
        let keeps_address = |node: &ClusterNode| node.is_myself() && self.deployment.is_none();
        primaries.map(|node| if keeps_address(node) { self.address.clone() } else { node.address() }).collect()
    }
}

/// `None` where CONFIG is not allowed.
async fn setting(connection: &mut Connection, name: &str) -> Result<Option<u32>> {
    let replies = connection.pipeline([["CONFIG", "GET", name]]).await?;
    Ok(replies.first().and_then(|reply| reply.field(name)?.as_str()?.parse().ok()))
}

fn lag_of(replica: &str) -> u32 {
    replica.split(',').find_map(|pair| pair.strip_prefix("lag=")?.parse().ok()).unwrap_or(0)
}

/// From `ip=10.0.0.2,port=6379,state=online,...`. An archiver on a stock server has no port.
fn replica_in_sync(line: &str) -> Option<Address> {
    let field = |name: &str| line.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let port = field("port")?.parse().ok().filter(|port| *port != 0 && field("state") == Some("online"))?;
    Some(Address::new(field("ip")?, port))
}

//! A client that writes numbered keys, retries each until it is acknowledged, and then looks for every one.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use futures::future::join_all;
use russet_client::{Address, ClusterNode, Connection, Endpoint, Error, Timeouts};
use russet_resp::{Frame, key_slot};
use serde::Serialize;

const WRITERS: usize = 4;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(10);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(120);
const READ_BATCH: usize = 2000;

/// How it finds the server for a key.
#[derive(Clone)]
pub enum Route {
    /// Always the one address, and a new connection only once the server closes the last.
    Plain,
    Cluster,
    Sentinel {
        master: String,
    },
}

#[derive(Clone)]
pub struct Ledger {
    pub seed: Endpoint,
    pub route: Route,
    /// Read for each connection, in place of the seed's password.
    pub password_file: Option<PathBuf>,
    /// A new connection for every so many writes, so that logins and handshakes are tested too.
    pub writes_per_connection: usize,
    pub between_writes: Duration,
    /// After this it gives up on a connection, and looks for the primary again.
    pub reply_timeout: Duration,
    /// The start of every key.
    pub prefix: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub acknowledged: usize,
    pub lost: usize,
    /// From a write's first attempt to its acknowledgement.
    pub longest_pause_ms: u128,
    /// The last thing that went wrong during that write.
    pub cause: Option<String>,
    /// Attempts that failed after the first write, other than by a redirection, or by giving up on a connection that was slow to open.
    pub failures: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_failure: Option<String>,
}

struct Writer<'a> {
    ledger: &'a Ledger,
    connections: HashMap<Address, Connection>,
    nodes: Vec<ClusterNode>,
    primary: Option<Address>,
}

impl Ledger {
    pub async fn run(&self, stop: &AtomicBool) -> anyhow::Result<Report> {
        let writer = async |lane| {
            let mut writer = Writer { ledger: self, connections: HashMap::new(), nodes: Vec::new(), primary: None };
            let key = |number| format!("{}{lane}:{number}", self.prefix);
            let mut report = Report::default();
            while !stop.load(Ordering::Relaxed) {
                let key = key(report.acknowledged);
                writer.write(&key, &mut report).await?;
                tokio::time::sleep(self.between_writes).await;
            }
            let (keys, started): (Vec<_>, _) = ((0..report.acknowledged).map(key).collect(), Instant::now());
            let lost = loop {
                match writer.missing(&keys).await {
                    Err(_) if started.elapsed() < PATIENCE => tokio::time::sleep(BETWEEN_ATTEMPTS).await,
                    answer => break answer?,
                }
            };
            report.lost = lost.len();
            anyhow::Ok(report)
        };
        join_all((0..WRITERS).map(writer)).await.into_iter().try_fold(Report::default(), |all, own| Ok(all.with(own?)))
    }

    async fn connect(&self, address: Address) -> anyhow::Result<Connection> {
        let password = self.password_file.as_ref().map(std::fs::read_to_string).transpose()?;
        let endpoint = Endpoint { password: password.or(self.seed.password.clone()), ..self.seed.at(address) };
        Ok(Connection::open(&endpoint, Timeouts { connect: CONNECT_TIMEOUT, reply: self.reply_timeout }).await?)
    }
}

impl Report {
    fn with(self, other: Self) -> Self {
        Self {
            acknowledged: self.acknowledged + other.acknowledged,
            lost: self.lost + other.lost,
            failures: self.failures + other.failures,
            first_failure: self.first_failure.clone().or(other.first_failure.clone()),
            ..std::cmp::max_by_key(self, other, |it| it.longest_pause_ms)
        }
    }
}

fn is_slow_to_open(error: anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Timeout { limit, .. }) if *limit == CONNECT_TIMEOUT)
}

impl Writer<'_> {
    async fn write(&mut self, key: &str, report: &mut Report) -> anyhow::Result<()> {
        if report.acknowledged.is_multiple_of(self.ledger.writes_per_connection) {
            self.connections.clear();
        }
        let (started, mut cause) = (Instant::now(), None);
        loop {
            let outcome = self.send(key, &[["SET", key, key]]).await;
            let fault = match outcome.as_deref() {
                Ok([Frame::Status(_)]) => break,
                Ok([Frame::Error(error), ..]) => error.clone(),
                other => format!("{other:?}").lines().next().unwrap_or_default().into(),
            };
            (self.nodes, self.primary) = (Vec::new(), None);
            // A new Service refuses connections until this node has heard of its endpoints.
            if report.acknowledged > 0 && !fault.starts_with("MOVED") && !outcome.is_err_and(is_slow_to_open) {
                report.failures += 1;
                report.first_failure.get_or_insert_with(|| format!("write {}: {fault}", report.acknowledged));
            }
            if started.elapsed() > PATIENCE {
                bail!("cannot write {key}: {fault}");
            }
            cause = Some(fault);
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
        report.acknowledged += 1;
        if started.elapsed().as_millis() > report.longest_pause_ms {
            (report.longest_pause_ms, report.cause) = (started.elapsed().as_millis(), cause);
        }
        Ok(())
    }

    async fn missing(&mut self, keys: &[String]) -> anyhow::Result<HashSet<String>> {
        let (mut by_server, mut missing) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        (self.connections, self.nodes, self.primary) = Default::default();
        for key in keys {
            by_server.entry(self.find(key).await?).or_default().push(["GET", key]);
        }
        for batch in by_server.values().flat_map(|reads| reads.chunks(READ_BATCH)) {
            let replies = self.send(batch[0][1], batch).await?;
            if let Some(Frame::Error(error)) = replies.iter().find(|reply| matches!(reply, Frame::Error(_))) {
                bail!("cannot read the keys back: {error}");
            }
            let wrong = batch.iter().zip(replies).filter(|([_, key], reply)| reply.as_str() != Some(key));
            missing.extend(wrong.map(|([_, key], _)| key.to_string()));
        }
        Ok(missing)
    }

    async fn send<const N: usize>(&mut self, key: &str, commands: &[[&str; N]]) -> anyhow::Result<Vec<Frame>> {
        let address = self.find(key).await?;
        let connection = match self.connections.entry(address.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(self.ledger.connect(address.clone()).await?),
        };
        Ok(connection.pipeline(commands).await.inspect_err(|_| _ = self.connections.remove(&address))?)
    }

    async fn find(&mut self, key: &str) -> anyhow::Result<Address> {
        let Ledger { seed, route, .. } = self.ledger;
        match route {
            Route::Plain => Ok(seed.address.clone()),
            Route::Cluster => {
                if self.nodes.is_empty() {
                    self.nodes = self.ledger.connect(seed.address.clone()).await?.cluster_nodes().await?;
                }
                let owner = self.nodes.iter().find(|node| node.slots.contains(key_slot(key.as_bytes())));
                Ok(owner.context("no node has the key's slot")?.address())
            }
            Route::Sentinel { master } => {
                if self.primary.is_none() {
                    let mut sentinel = self.ledger.connect(seed.address.clone()).await?;
                    let reply = sentinel.call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", master]).await?;
                    let word = |at: usize| reply.as_items()?.get(at)?.as_str();
                    self.primary =
                        word(0).zip(word(1).and_then(|port| port.parse().ok())).map(|it| Address::new(it.0, it.1));
                }
                self.primary.clone().context("the Sentinel knows no primary")
            }
        }
    }
}

//! Several nodes on one bus, and a client that records each write which they acknowledge.

use crate::RUSSET;
use russet_resp::Frame;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};
use testkit::{Client, Server, eventually, show};

/// Managed nodes that are not yet started. Each has the options that `role` gives for its number.
pub fn unstarted(count: usize, role: impl Fn(usize) -> String) -> Vec<Server> {
    let mut nodes: Vec<_> = (0..count).map(|_| Server::new(RUSSET, "")).collect();
    let peers: Vec<_> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
    for (number, node) in nodes.iter_mut().enumerate() {
        let identity = format!("--deployment-id test --node-name n{number} --peer-host 127.0.0.1");
        node.options = format!("{identity} --peers {} {}", peers.join(" "), role(number));
    }
    nodes
}

/// Shard `i` has the nodes from `i * size` on. Any after the last shard's are witnesses.
pub fn cluster_role(shards: usize, size: usize, options: &str) -> impl Fn(usize) -> String {
    move |number| match number / size {
        shard if shard < shards => format!("--cluster-enabled yes --appendonly yes --shard-name {shard} {options}"),
        _ => format!("--sentinel-mode yes {options}"),
    }
}

/// Starts the nodes, and gives each shard an equal share of the slots.
pub fn form_cluster(nodes: Vec<Server>, shards: usize, size: usize) -> Vec<Server> {
    let nodes: Vec<_> = nodes.into_iter().map(Server::started).collect();
    for shard in 0..shards {
        let (first, end) = (shard * 16384 / shards, (shard + 1) * 16384 / shards);
        nodes[shard * size].client().check(&format!("RUSSET BOOTSTRAP {first}-{} => OK", end - 1));
    }
    await_settled(&nodes);
    nodes
}

pub fn cluster(shards: usize, size: usize, options: &str) -> Vec<Server> {
    form_cluster(unstarted(shards * size, cluster_role(shards, size, options)), shards, size)
}

/// Data nodes, and then Sentinels.
pub fn sentinel_role(data: usize, options: &str) -> impl Fn(usize) -> String {
    move |number| {
        format!("{} {options}", if number < data { "--appendonly yes --shard-name 0" } else { "--sentinel-mode yes" })
    }
}

/// Starts the nodes, and makes the first the primary.
pub fn form_shard(nodes: Vec<Server>) -> Vec<Server> {
    let nodes: Vec<_> = nodes.into_iter().map(Server::started).collect();
    nodes[0].client().check("RUSSET BOOTSTRAP => OK");
    await_settled(&nodes);
    nodes
}

pub fn with_sentinels(data: usize, sentinels: usize, options: &str) -> Vec<Server> {
    form_shard(unstarted(data + sentinels, sentinel_role(data, options)))
}

/// Until every running node serves, every replica is linked and in sync, and all agree on who owns what.
#[track_caller]
pub fn await_settled(nodes: &[Server]) {
    let running: Vec<_> = nodes.iter().filter(|node| node.is_running()).collect();
    let began = Instant::now();
    eventually("the nodes settle", || {
        if began.elapsed() > Duration::from_secs(20) {
            let reports: Vec<_> =
                running.iter().map(|node| node.run("INFO russet") + &node.run("CLUSTER NODES")).collect();
            panic!("the nodes do not settle:\n{}", reports.join("\n"));
        }
        let views: BTreeSet<_> =
            running.iter().map(|node| node.run("CLUSTER SLOTS")).filter(|it| !it.starts_with('!')).collect();
        let is_settled = |node: &&Server| {
            let report = node.run("INFO russet replication") + &node.run("CLUSTER INFO");
            let faults = [
                "link_status:down",
                "cluster_state:fail",
                "state:flipping",
                "state:sending",
                "state:receiving",
                "shard_primary:\r",
            ];
            let in_sync = node.info("in_sync");
            let is_left_out = report.contains("role:slave")
                && !in_sync.is_empty()
                && !in_sync.split(',').any(|name| name == node.info("node_name"));
            report.contains("node_state:serving")
                && !is_left_out
                && !faults.iter().any(|fault| report.contains(fault))
                && node.info("known_nodes").split(',').count() == nodes.len()
        };
        views.len() <= 1 && running.iter().all(is_settled)
    });
}

pub fn primary(shard: &[Server]) -> usize {
    let mut found = None;
    eventually("the shard has one primary", || {
        let claims = |index: &usize| shard[*index].is_running() && shard[*index].info("is_primary") == "1";
        let claimants: Vec<_> = (0..shard.len()).filter(claims).collect();
        found = claimants.first().copied();
        claimants.len() == 1
    });
    found.unwrap()
}

/// Follows redirections, and tries the next node after any other failure.
pub struct Router {
    ports: Vec<u16>,
    next: usize,
    links: HashMap<u16, Client>,
    homes: HashMap<String, u16>,
}

impl Router {
    pub fn new(nodes: &[Server]) -> Self {
        Self {
            ports: nodes.iter().map(|node| node.port).collect(),
            next: 0,
            links: HashMap::new(),
            homes: HashMap::new(),
        }
    }

    fn link(&mut self, port: u16) -> Option<&mut Client> {
        if let Entry::Vacant(place) = self.links.entry(port) {
            place.insert(Client::over(TcpStream::connect(("127.0.0.1", port)).ok()?));
        }
        self.links.get_mut(&port)
    }

    /// One try. The key is the command's second word.
    pub fn try_call(&mut self, command: &[&str]) -> Option<Frame> {
        let (mut port, mut asking) = (self.homes.get(command[1]).copied().unwrap_or(self.ports[self.next]), false);
        for _ in 0..8 {
            let reply = self.link(port).and_then(|link| {
                if asking {
                    link.send(&["ASKING"]);
                    link.try_receive()?;
                }
                link.send(command);
                link.try_receive()
            });
            match reply {
                Some(Frame::Error(text)) if text.starts_with("MOVED") || text.starts_with("ASK") => {
                    (port, asking) = (text.rsplit(':').next().unwrap().parse().unwrap(), text.starts_with("ASK"));
                }
                Some(Frame::Error(_)) | None => break,
                Some(reply) => {
                    self.homes.insert(command[1].into(), port);
                    return Some(reply);
                }
            }
        }
        self.links.remove(&port);
        self.homes.remove(command[1]);
        self.next = (self.next + 1) % self.ports.len();
        thread::sleep(Duration::from_millis(2));
        None
    }

    #[track_caller]
    pub fn call(&mut self, command: &[&str]) -> Frame {
        let mut reply = None;
        eventually("a node answers", || {
            reply = self.try_call(command);
            reply.is_some()
        });
        reply.unwrap()
    }
}

/// Appends rising numbers to lists, from a thread of its own.
pub struct Ledger {
    stop: Arc<AtomicBool>,
    count: Arc<AtomicUsize>,
    writer: JoinHandle<Written>,
}

pub struct Written {
    lists: BTreeMap<String, Vec<String>>,
    pub count: usize,
    pub failures: usize,
    /// The longest time between two acknowledgements.
    pub longest_pause: Duration,
}

impl Ledger {
    pub fn start(nodes: &[Server], keys: usize) -> Self {
        let (stop, count, mut router) =
            (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default(), Router::new(nodes));
        let (stopped, counted) = (stop.clone(), count.clone());
        let writer = thread::spawn(move || {
            let mut written = Written { lists: BTreeMap::new(), count: 0, failures: 0, longest_pause: Duration::ZERO };
            let mut last = Instant::now();
            for number in (0..).take_while(|_| !stopped.load(Relaxed)) {
                let (key, item) = (format!("ledger{}", written.count % keys), number.to_string());
                if router.try_call(&["RPUSH", &key, &item]).is_none() {
                    written.failures += 1;
                    continue;
                }
                written.lists.entry(key).or_default().push(item);
                written.longest_pause =
                    written.longest_pause.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                written.count = counted.fetch_add(1, Relaxed) + 1;
            }
            written
        });
        let ledger = Self { stop, count, writer };
        ledger.await_writes(keys);
        ledger
    }

    #[track_caller]
    pub fn await_writes(&self, count: usize) {
        let goal = self.count.load(Relaxed) + count;
        eventually("writes are acknowledged", || self.count.load(Relaxed) >= goal);
    }

    pub fn stop(self) -> Written {
        self.stop.store(true, Relaxed);
        self.writer.join().unwrap()
    }
}

impl Written {
    /// Every acknowledged write is there, once and in order.
    #[track_caller]
    pub fn assert_kept(&self, nodes: &[Server]) {
        let mut router = Router::new(nodes);
        for (key, acknowledged) in &self.lists {
            // A write, so that only a primary answers.
            router.call(&["RPUSH", key, "end"]);
            let stored = router.call(&["LRANGE", key, "0", "-1"]);
            let wanted: BTreeSet<_> = acknowledged.iter().collect();
            let stored: Vec<_> = stored.as_items().unwrap().iter().map(show).filter(|it| wanted.contains(it)).collect();
            assert!(stored == *acknowledged, "{key} has {} of {} writes", stored.len(), acknowledged.len());
        }
    }
}

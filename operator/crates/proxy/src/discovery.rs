//! Learns the routes from the servers, and keeps them up to date.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use russet_client::{Address, ClusterNode, Connection, Endpoint, Info, Role, Timeouts};
use tokio::{
    net::lookup_host,
    task::spawn_local,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use crate::{routes::Routes, shared::Shared};

const TIMEOUTS: Timeouts = Timeouts { connect: Duration::from_millis(500), reply: Duration::from_millis(1000) };
const LOOK: Duration = Duration::from_millis(100);
const AT_REST: Duration = Duration::from_secs(1);
/// However many requests are refused, the servers are asked no more often.
const LEAST_PAUSE: Duration = Duration::from_millis(10);
const BETWEEN_LOOKUPS: Duration = Duration::from_secs(2);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(30);
/// A deposed primary that has gone silent must not outbid the others for ever, nor a recreated deployment's.
const CLAIM_LIFE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Knowledge {
    /// What the seed's name stands for.
    seeds: BTreeSet<Address>,
    /// Those that servers have named.
    named: BTreeSet<Address>,
    /// `None` while it is being asked.
    connections: BTreeMap<Address, Option<Connection>>,
    /// Outside a cluster: the epoch of each server that says that it is the primary.
    claims: BTreeMap<Address, (u64, Instant)>,
    /// In a cluster: the node that is asked while it answers.
    informant: Option<Address>,
    last_fault: String,
}

enum View {
    Cluster {
        nodes: Vec<ClusterNode>,
        is_sound: bool,
    },
    Primary {
        epoch: u64,
    },
    /// It has no majority or no data, or follows this server.
    Other(Option<Address>),
}

pub async fn follow(shared: Rc<Shared>) {
    let knowledge = Rc::new(RefCell::new(Knowledge::default()));
    spawn_local(look_up_seed(shared.clone(), knowledge.clone()));
    let mut looks = interval(LOOK);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut asked_at, mut swept_at) = (Instant::now(), Instant::now());
    loop {
        let is_urgent = tokio::select! {
            _ = looks.tick() => shared.pool.look_over(&shared.routing.now()),
            () = shared.routing.doubted.notified() => true,
        };
        let routes = shared.routing.now();
        if is_urgent || routes.primaries.is_empty() || asked_at.elapsed() >= AT_REST {
            asked_at = Instant::now();
            for (address, connection) in knowledge.borrow_mut().choose(routes.is_cluster(), is_urgent) {
                spawn_local(ask(shared.clone(), knowledge.clone(), address, connection));
            }
            sleep(LEAST_PAUSE).await;
        }
        if swept_at.elapsed() >= BETWEEN_SWEEPS {
            swept_at = Instant::now();
            shared.pool.drop_unused();
        }
    }
}

/// A headless Service's name gives every pod. While DNS fails, the last answer stands.
async fn look_up_seed(shared: Rc<Shared>, knowledge: Rc<RefCell<Knowledge>>) {
    let Endpoint { address: seed, tls, .. } = &shared.settings.seed;
    // A certificate is checked against the name, so that must be kept.
    if tls.as_ref().is_some_and(|tls| !tls.any_name) {
        return knowledge.borrow_mut().seeds = [seed.clone()].into();
    }
    loop {
        match lookup_host((seed.host.as_str(), seed.port)).await {
            Ok(found) => {
                knowledge.borrow_mut().seeds = found.map(|it| Address::new(it.ip().to_string(), it.port())).collect()
            }
            Err(error) => knowledge.borrow_mut().note_fault(format!("cannot look up {}: {error}", seed.host)),
        }
        sleep(BETWEEN_LOOKUPS).await;
    }
}

async fn ask(shared: Rc<Shared>, knowledge: Rc<RefCell<Knowledge>>, address: Address, open: Option<Connection>) {
    let asking = async {
        let mut connection = match open {
            Some(connection) => connection,
            None => connect(&shared, &address).await?,
        };
        let view = read_view(&mut connection).await.map_err(|error| error.to_string())?;
        Ok::<_, String>((view, connection))
    };
    let outcome = asking.await;
    let knowledge = &mut *knowledge.borrow_mut();
    knowledge.connections.remove(&address);
    match outcome {
        Ok((view, connection)) => {
            let routes = knowledge.take_in(&address, view, &shared.routing.now());
            routes.into_iter().for_each(|routes| shared.routing.learn(routes));
            knowledge.connections.insert(address, Some(connection));
        }
        Err(fault) => {
            knowledge.informant.take_if(|informant| *informant == address);
            knowledge.claims.remove(&address);
            if shared.routing.now().primaries.is_empty() || shared.routing.now().has(&address) {
                knowledge.note_fault(fault);
            }
        }
    }
}

async fn connect(shared: &Shared, address: &Address) -> Result<Connection, String> {
    let mut endpoint = shared.settings.seed.at(address.clone());
    if let Some(path) = &shared.settings.password_file {
        let password = russet_client::read_password(path).await;
        endpoint.password = Some(password.map_err(|error| format!("cannot read {}: {error}", path.display()))?);
    }
    Connection::open(&endpoint, TIMEOUTS).await.map_err(|error| error.to_string())
}

async fn read_view(connection: &mut Connection) -> Result<View, russet_client::Error> {
    let info = connection.info(&["replication", "cluster", "russet"]).await?;
    if info.flag("cluster_enabled") {
        let state = Info::parse(&connection.call_text(&["CLUSTER", "INFO"]).await?);
        let nodes = connection.cluster_nodes().await?;
        return Ok(View::Cluster { nodes, is_sound: state.text("cluster_state") == Some("ok") });
    }
    // A managed primary may itself follow a server outside its deployment.
    let leads = info.text("is_primary").map_or(info.role() == Some(Role::Primary), |flag| flag == "1");
    if leads && info.text("has_majority") != Some("0") && info.text("ready") != Some("0") {
        return Ok(View::Primary { epoch: info.get("shard_epoch").unwrap_or(0) });
    }
    let followed = info.text("master_host").zip(info.get("master_port")).filter(|_| !leads);
    Ok(View::Other(followed.map(|(host, port)| Address::new(host, port))))
}

impl Knowledge {
    fn note_fault(&mut self, fault: String) {
        if fault != self.last_fault {
            tracing::warn!("{fault}");
            self.last_fault = fault;
        }
    }

    /// Those to ask now: in a cluster any node knows all, and elsewhere each knows only of itself.
    fn choose(&mut self, is_cluster: bool, is_urgent: bool) -> Vec<(Address, Option<Connection>)> {
        let mut all: Vec<_> = self.seeds.union(&self.named).cloned().collect();
        let kept = |address: &Address| {
            if is_cluster { self.informant.as_ref() == Some(address) } else { all.contains(address) }
        };
        self.connections.retain(|address, connection| connection.is_none() || kept(address));
        all.retain(|address| !matches!(self.connections.get(address), Some(None)));
        if is_cluster {
            let informant = self.informant.clone().filter(|informant| all.contains(informant));
            // One that has yet to answer may be the very node that is lost.
            let is_another_due = informant.is_none() && (is_urgent || self.informant.is_none());
            all = informant.or_else(|| fastrand::choice(all).filter(|_| is_another_due)).into_iter().collect();
        }
        all.into_iter().map(|address| (address.clone(), self.connections.insert(address, None).flatten())).collect()
    }

    fn take_in(&mut self, from: &Address, view: View, present: &Routes) -> Option<Routes> {
        match view {
            View::Cluster { nodes, is_sound } => {
                self.informant = Some(from.clone()).filter(|_| is_sound);
                // A node that is cut off may not know of a failover.
                if !is_sound && !present.primaries.is_empty() {
                    return None;
                }
                self.named = nodes.iter().map(ClusterNode::address).filter(|it| !it.host.is_empty()).collect();
                let primaries = nodes.into_iter().filter(ClusterNode::is_primary);
                return Some(Routes::of_cluster(primaries.map(|node| (node.address(), node.slots)).collect()));
            }
            View::Primary { epoch } => _ = self.claims.insert(from.clone(), (epoch, Instant::now())),
            View::Other(followed) => {
                self.claims.remove(from);
                self.named.extend(followed);
            }
        }
        self.claims.retain(|_, (_, made_at)| made_at.elapsed() < CLAIM_LIFE);
        let best = self.claims.iter().max_by_key(|(address, (epoch, _))| (*epoch, present.has(address)))?;
        Some(Routes::single(best.0.clone()))
    }
}

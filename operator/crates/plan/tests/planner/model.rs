//! Pods, volumes and servers as docs/managed-nodes.md describes them. It panics at any step that could lose data.

use std::collections::BTreeMap;

use russet_api::{API_VERSION, Deployment, Finding, READY, RestoreFrom};
use russet_client::{Address, ClusterNode, NodeState, Role};
use russet_plan::{ClusterView, Instance, Job, Node, NodeId, Outcome, Plan, Server, Settings, Step, Task, World};
use russet_resp::SlotSet;
use serde_json::{Value, json};

pub const BAD_IMAGE: &str = "missing";

pub const fn node(shard: u16, ordinal: u16) -> NodeId {
    NodeId { shard, ordinal }
}

pub fn cluster(spec: Value) -> Deployment {
    let manifest =
        json!({"apiVersion": API_VERSION, "kind": "RedisCluster", "metadata": {"name": "shop"}, "spec": spec});
    let mut deployment = Deployment::from_stored(&manifest).unwrap();
    deployment.status.deployment_id = Some("1d".into());
    deployment
}

#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub role: Role,
    pub slots: SlotSet,
    /// The moment that it was restored to.
    pub restored: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub image: Option<String>,
    pub settings: Settings,
    pub reachable: bool,
    pub replayed: Option<String>,
}

pub struct Model {
    pub deployment: Deployment,
    pub pods: BTreeMap<NodeId, Pod>,
    pub volumes: BTreeMap<NodeId, Data>,
    pub job: Option<(Job, Vec<NodeId>)>,
    pub used_memory: u64,
    pub taken: Vec<Step>,
    members: Vec<NodeId>,
    template: Option<Pod>,
    bootstrapped: Vec<u16>,
    clock: u32,
}

fn address(id: NodeId) -> Address {
    Address::new(id.to_string(), 6379)
}

impl Model {
    pub fn new(spec: Value) -> Self {
        Self {
            deployment: cluster(spec),
            pods: BTreeMap::new(),
            volumes: BTreeMap::new(),
            job: None,
            used_memory: 1 << 20,
            taken: Vec::new(),
            members: Vec::new(),
            template: None,
            bootstrapped: Vec::new(),
            clock: 0,
        }
    }

    pub fn ready(spec: Value) -> Self {
        let mut model = Self::new(spec);
        assert_eq!(model.settle().reason, READY);
        model.taken.clear();
        model
    }

    pub fn edit(&mut self, spec: Value) {
        self.deployment = Deployment { status: self.deployment.status.clone(), ..cluster(spec) };
    }

    /// Lets everything run until nothing changes, and gives the Ready finding.
    pub fn settle(&mut self) -> Finding {
        let mut quiet = 0;
        for _ in 0..60 {
            let before = (self.taken.len(), self.pods.len(), self.volumes.len(), self.deployment.status.clone());
            self.pass(usize::MAX);
            self.tick();
            let after = (self.taken.len(), self.pods.len(), self.volumes.len(), self.deployment.status.clone());
            quiet = if before == after { quiet + 1 } else { 0 };
            if quiet == 2 {
                return self.finding(READY);
            }
        }
        panic!("it never comes to rest");
    }

    pub fn plan(&self) -> Plan {
        russet_plan::plan(&self.deployment, &self.world(), &address).unwrap()
    }

    pub fn finding(&self, kind: &str) -> Finding {
        self.plan().findings.into_iter().find(|finding| finding.kind == kind).unwrap()
    }

    /// An operator that is killed after `steps` steps. Only one that finishes writes the status.
    pub fn pass(&mut self, steps: usize) {
        let plan = self.plan();
        self.members.clone_from(&plan.members);
        for (id, _) in self.pods.extract_if(.., |id, _| !plan.members.contains(id)) {
            assert!(self.volumes.get(&id).is_none_or(|data| data.role == Role::Replica), "{id} was a primary");
        }
        if !plan.held {
            let (image, settings) = (self.deployment.spec.image.clone(), plan.settings.clone());
            self.template = Some(Pod { image, settings, reachable: true, replayed: None });
        }
        plan.steps.iter().take(steps).for_each(|step| self.take(step.clone(), &plan));
        if steps > plan.steps.len() {
            self.deployment.status = plan.status;
        }
    }

    fn take(&mut self, step: Step, plan: &Plan) {
        self.taken.push(step.clone());
        match step {
            Step::Bootstrap { node, slots } => {
                let is_repeat = self.bootstrapped.contains(&node.shard);
                assert!(!(is_repeat && self.deployment.status.formed), "shard {} was started anew", node.shard);
                assert!(self.volumes.keys().all(|id| id.shard != node.shard), "shard {} had data", node.shard);
                let restored = self.pods.get_mut(&node).unwrap().replayed.take();
                self.volumes.insert(node, Data { role: Role::Primary, slots: slots.unwrap(), restored });
                self.bootstrapped.push(node.shard);
            }
            Step::Restart { node, .. } => {
                if self.runs(node) && self.volumes.contains_key(&node) {
                    let is_up = |id: &NodeId| self.server(*id).is_ok_and(|server| server.is_in_sync());
                    assert!(self.members.iter().all(is_up), "{node} was restarted while another node was down");
                }
                self.pods.remove(&node);
            }
            Step::Configure { node, .. } => self.pods.get_mut(&node).unwrap().settings = plan.settings.clone(),
            Step::StartJob { task, targets } => {
                assert!(self.job.is_none() && targets.iter().all(|(id, _)| !self.volumes.contains_key(id)));
                self.job = Some((Job { task, outcome: Outcome::Running }, targets.iter().map(|it| it.0).collect()));
            }
            Step::DropJob => self.job = None,
            Step::Forget { .. } => unreachable!("the model's nodes forget by themselves"),
        }
    }

    /// Missing pods start, replicas copy their primaries, and a job ends.
    pub fn tick(&mut self) {
        self.clock += 1;
        for (id, template) in self.members.iter().zip(std::iter::repeat(&self.template).map_while(Option::as_ref)) {
            self.pods.entry(*id).or_insert_with(|| template.clone());
        }
        for id in self.members.clone() {
            if let Some(primary) = self.running_primary(id.shard).filter(|_| self.runs(id)) {
                let copy = Data { role: Role::Replica, slots: SlotSet::default(), ..self.volumes[&primary].clone() };
                self.volumes.entry(id).or_insert(copy);
            }
        }
        if let Some((job, targets)) = self.job.as_mut().filter(|(job, _)| job.outcome == Outcome::Running) {
            let (Task::Pin(RestoreFrom { time, .. }) | Task::Load(RestoreFrom { time, .. })) = &job.task;
            let time = time.clone().unwrap_or_else(|| format!("tick {}", self.clock));
            for (_, pod) in self.pods.iter_mut().filter(|(id, _)| targets.contains(id)) {
                pod.replayed = Some(time.clone());
            }
            job.outcome = Outcome::Succeeded { time, deployment_id: Some("old".into()) };
        }
    }

    fn runs(&self, id: NodeId) -> bool {
        self.pods.get(&id).is_some_and(|pod| pod.image.as_deref() != Some(BAD_IMAGE))
    }

    fn running_primary(&self, shard: u16) -> Option<NodeId> {
        let mut primaries = self.volumes.iter().filter(|(id, data)| id.shard == shard && data.role == Role::Primary);
        primaries.next().map(|(id, _)| *id).filter(|id| self.runs(*id))
    }

    fn world(&self) -> World {
        let observe = |id: NodeId| {
            let Some(pod) = self.pods.get(&id) else { return Node::Absent };
            Node::Present(Box::new(Instance {
                outdated: pod.image != self.deployment.spec.image,
                settings: pod.settings.clone(),
                pending: !self.runs(id),
                failure: (!self.runs(id)).then(|| "ErrImagePull".into()),
                routed: true,
                server: self.server(id),
                agent: None,
            }))
        };
        let nodes = self.members.iter().map(|&id| (id, observe(id))).collect();
        World { nodes, job: self.job.clone().map(|(job, _)| job), ..World::default() }
    }

    /// An empty node says `fenced`, never `lost`: the planner may look before the node has heard from a peer.
    fn server(&self, id: NodeId) -> Result<Server, String> {
        let pod = self.pods.get(&id).filter(|pod| pod.reachable && self.runs(id)).ok_or("no answer")?;
        let data = self.volumes.get(&id);
        let known = self.volumes.iter().filter(|(other, _)| data.is_some() && self.members.contains(other));
        let entry = |(other, data): (&NodeId, &Data)| ClusterNode {
            id: other.to_string(),
            ip: other.to_string(),
            hostname: None,
            port: 6379,
            flags: Vec::from_iter((*other == id).then(|| "myself".into())),
            primary: (data.role == Role::Replica).then(String::new),
            epoch: 1,
            connected: true,
            slots: data.slots.clone(),
        };
        let nodes: Vec<_> = known.map(entry).collect();
        Ok(Server {
            state: match (data, &pod.replayed) {
                (Some(_), _) => NodeState::Serving,
                (None, Some(_)) => NodeState::Replayed,
                (None, None) => NodeState::Fenced,
            },
            role: data.map_or(Role::Primary, |data| data.role),
            unready: data.is_none().then(|| "fenced".into()),
            linked: self.running_primary(id.shard).is_some(),
            replication_id: id.shard.to_string(),
            offset: 0,
            used_memory: self.used_memory,
            max_memory: pod.settings.get("maxmemory").unwrap().parse().unwrap(),
            cluster: Some(ClusterView { ok: nodes.iter().map(|it| it.slots.len()).sum::<usize>() == 16384, nodes }),
        })
    }

    pub fn restarted(&self) -> Vec<NodeId> {
        self.taken
            .iter()
            .filter_map(|step| if let Step::Restart { node, .. } = step { Some(*node) } else { None })
            .collect()
    }

    pub fn primaries(&self) -> Vec<Data> {
        self.volumes.values().filter(|data| data.role == Role::Primary).cloned().collect()
    }
}

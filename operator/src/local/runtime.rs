//! One pass over a local deployment: observe, plan, act.

use std::{collections::BTreeMap, fs, path::Path, time::Instant};

use anyhow::Context;
use futures::future::join_all;
use russet_api::{Deployment, Finding, READY, RestoreFrom, S3};
use russet_client::Endpoint;
use russet_plan::{Instance, Job, Meter, Node, NodeId, Outcome, Plan, Server, Settings, Step, Task, World};
use russet_resp::SlotSet;

use super::{
    home::{self, Home},
    ports::{HOST, Ports},
    process::{Process, Program},
};
use crate::{
    nodes::{Nodes, node_name, observe_agent},
    tasks::{Summary, server_arguments},
};

const CONFIG: &str = "server.conf";

pub struct Runtime {
    pub home: Home,
    ports: Ports,
    deployment: Deployment,
    password: String,
    system_password: String,
    servers: BTreeMap<NodeId, Process>,
    agents: BTreeMap<NodeId, Process>,
    job: Option<(Task, Process)>,
    meter: Meter,
}

impl Runtime {
    pub fn new(home: Home, ports: Ports, deployment: Deployment) -> anyhow::Result<Self> {
        let mut runtime = Self {
            password: home.password(home::PASSWORD)?,
            system_password: home.password(home::SYSTEM_PASSWORD)?,
            home,
            ports,
            deployment: deployment.clone(),
            servers: BTreeMap::new(),
            agents: BTreeMap::new(),
            job: None,
            meter: Meter::default(),
        };
        runtime.adopt(deployment)?;
        Ok(runtime)
    }

    /// Takes a manifest as the spec from now on, or refuses it and changes nothing.
    pub fn adopt(&mut self, deployment: Deployment) -> anyhow::Result<()> {
        self.home.admit(&deployment)?;
        for id in NodeId::all(deployment.topology).filter(|id| !self.servers.contains_key(id)) {
            self.ports.check_free(id)?;
        }
        self.deployment = deployment;
        Ok(())
    }

    pub fn endpoint(&self) -> Endpoint {
        let address = self.ports.server(NodeId { shard: 0, ordinal: 0 });
        // Stock redis-cli takes an empty user name for a name.
        Endpoint { address, user: Some("default".into()), password: Some(self.password.clone()), tls: None }
    }

    pub async fn pass(&mut self) -> anyhow::Result<Plan> {
        self.deployment.status = self.home.status().clone();
        let world = self.observe().await;
        let mut plan = russet_plan::plan(&self.deployment, &world, &|id| self.ports.server(id))?;
        // The identity must be on disk before any server stores it.
        self.home.set_status(plan.status.clone())?;
        if self.deployment.is_paused() && !self.servers.is_empty() {
            plan.note(Finding::new(READY, false, "Paused", format!("the annotation {} is set", russet_api::PAUSED)));
            return Ok(plan);
        }
        self.keep_up(&plan).await?;
        for step in plan.steps.clone() {
            let (_, sentence) = step.describe(&self.deployment);
            if let Err(error) = self.take(step, &plan.settings).await {
                plan.note(Finding::new(READY, false, "StepFailed", format!("cannot {sentence}: {error:#}")));
                break;
            }
            tracing::info!("{sentence}");
        }
        Ok(plan)
    }

    fn nodes(&self) -> Nodes<'_> {
        Nodes { deployment: &self.deployment, system_password: &self.system_password }
    }

    async fn observe(&mut self) -> World {
        let ends: Vec<_> = self.servers.iter_mut().map(|(id, server)| (*id, server.end())).collect();
        let nodes = ends.into_iter().map(async |(id, end)| (id, Node::Present(self.instance(id, end).await.into())));
        let mut world = World { nodes: join_all(nodes).await.into_iter().collect(), ..World::default() };
        world.traffic = self.meter.measure(&world, Instant::now());
        world.job = self.job.as_mut().map(|(task, process)| {
            let summary = |end| Summary::read(&fs::read_to_string(self.home.file(home::SUMMARY)).unwrap_or(end));
            Job { task: task.clone(), outcome: process.end().map_or(Outcome::Running, |end| summary(end).outcome()) }
        });
        world
    }

    async fn instance(&self, id: NodeId, failure: Option<String>) -> Instance {
        let server = match &failure {
            Some(failure) => Err(failure.clone()),
            None => self.nodes().observe(id, self.ports.server(id)).await,
        };
        let is_archived = self.agents.contains_key(&id) && server.as_ref().is_ok_and(Server::is_primary);
        let agent = if is_archived { Some(observe_agent(self.ports.agent(id)).await) } else { None };
        let settings = Settings::parse(&fs::read_to_string(self.home.node_file(id, CONFIG)).unwrap_or_default());
        Instance { outdated: false, settings, pending: false, failure, routed: true, server, agent }
    }

    /// What a StatefulSet and a kubelet do.
    async fn keep_up(&mut self, plan: &Plan) -> anyhow::Result<()> {
        home::write(Path::new(&self.home.file(home::MANIFEST)), &self.deployment.manifest().to_string())?;
        stop(self.servers.extract_if(.., |id, _| !plan.members.contains(id))).await?;
        let agents: BTreeMap<_, _> = plan.members.iter().filter_map(|&id| Some((id, self.agent(id)?))).collect();
        stop(self.agents.extract_if(.., |id, agent| agents.get(id) != Some(&agent.program))).await?;
        self.servers.values_mut().chain(self.agents.values_mut()).try_for_each(Process::revive)?;
        for &id in &plan.members {
            if !self.servers.contains_key(&id) {
                self.start_server(id, &plan.settings)?;
            }
        }
        for (id, program) in agents {
            if let std::collections::btree_map::Entry::Vacant(place) = self.agents.entry(id) {
                place.insert(Process::start(program)?);
            }
        }
        Ok(())
    }

    fn start_server(&mut self, id: NodeId, settings: &Settings) -> anyhow::Result<()> {
        let data = self.home.node_file(id, "data");
        fs::create_dir_all(&data).with_context(|| format!("cannot create {data}"))?;
        let place = [
            ("dir", data),
            ("bind", HOST.into()),
            ("port", self.ports.server(id).port.to_string()),
            ("shard-name", id.shard.to_string()),
            ("node-name", node_name(id)),
            ("peer-host", HOST.into()),
            ("requirepass-file", self.home.file(home::PASSWORD)),
            ("system-password-file", self.home.file(home::SYSTEM_PASSWORD)),
        ];
        self.write_config(id, settings)?;
        let arguments = server_arguments(self.home.node_file(id, CONFIG), place);
        let program = Program { arguments, variables: Vec::new(), log: self.home.node_file(id, "server.log") };
        self.servers.insert(id, Process::start(program)?);
        Ok(())
    }

    fn write_config(&self, id: NodeId, settings: &Settings) -> anyhow::Result<()> {
        home::write(Path::new(&self.home.node_file(id, CONFIG)), &settings.to_string())
    }

    fn agent(&self, id: NodeId) -> Option<Program> {
        let backup = self.deployment.spec.backup.as_ref()?;
        let archive = self.home.archive(&backup.destination);
        let arguments = self.home.files().agent(self.ports.server(id), &archive, self.ports.agent(id));
        Some(Program { arguments, variables: variables(backup.s3.as_ref()), log: self.home.node_file(id, "agent.log") })
    }

    async fn take(&mut self, step: Step, settings: &Settings) -> anyhow::Result<()> {
        match step {
            Step::Bootstrap { node, slots } => {
                self.nodes().bootstrap(node, self.ports.server(node), slots.as_ref()).await
            }
            Step::Forget { node, stranger } => self.nodes().forget(node, self.ports.server(node), &stranger).await,
            Step::Configure { node, changes } => {
                self.nodes().configure(node, self.ports.server(node), &changes).await?;
                self.write_config(node, settings)
            }
            Step::Restart { node, .. } => {
                stop(self.servers.remove_entry(&node)).await?;
                self.start_server(node, settings)
            }
            Step::StartJob { task, targets } => self.start_job(task, &targets),
            Step::DropJob => stop(self.job.take()).await,
        }
    }

    fn start_job(&mut self, task: Task, targets: &[(NodeId, SlotSet)]) -> anyhow::Result<()> {
        let (Task::Pin(from) | Task::Load(from)) = &task;
        let from = RestoreFrom { source: self.home.archive(&from.source), ..from.clone() };
        let arguments = self.home.files().load(&from, &self.deployment, targets, |id| self.ports.server(id));
        // An earlier job's summary must not pass for this one's.
        let summary = self.home.file(home::SUMMARY);
        if fs::exists(&summary)? {
            fs::remove_file(summary)?;
        }
        let program = Program { arguments, variables: variables(from.s3.as_ref()), log: self.home.file("restore.log") };
        self.job = Some((task, Process::start(program)?));
        Ok(())
    }

    /// Agents go last, so that they archive the last write.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        let job = stop(self.job.take()).await;
        let servers = stop(self.servers).await;
        stop(self.agents).await.and(servers).and(job)
    }
}

fn variables(s3: Option<&S3>) -> Vec<(&'static str, String)> {
    s3.into_iter().flat_map(S3::variables).map(|(name, value)| (name, value.into())).collect()
}

async fn stop<T>(processes: impl IntoIterator<Item = (T, Process)>) -> anyhow::Result<()> {
    join_all(processes.into_iter().map(async |(_, mut process)| process.stop().await)).await.into_iter().collect()
}

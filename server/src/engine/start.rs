//! From settings to a running engine.

use super::{Background, Clock, Engine, random_id};
use crate::{
    acl::Acl,
    clients::{Clients, INTERNAL, start_io_threads},
    cluster::Lifecycle,
    net::Network,
    observe::Stats,
    persistence::Persistence,
    replication::WriteLog,
    settings::file::Startup,
};
use anyhow::Context;
use russet_store::Keyspace;
use std::convert::Infallible;

pub fn run(mut startup: Startup) -> anyhow::Result<Infallible> {
    crate::allocator::claim_engine_thread();
    startup.settings.enter_directory()?;
    crate::logging::start(&startup.settings)?;
    log::info!("Russet {} is starting", crate::VERSION);
    let directives = std::mem::take(&mut startup.sentinel);
    let mut engine = Engine::new(startup)?;
    engine.start_sentinel(&directives)?;
    engine.start_health_port()?;
    engine.start_cluster()?;
    engine.stats.startup_memory = crate::allocator::used_memory();
    let has_data = !engine.settings.sentinel_mode && engine.load_at_start()?;
    engine.take_role_at_start(has_data)?;
    log::info!("Ready to accept connections on port {}", engine.settings.port);
    loop {
        engine.turn();
    }
}

impl Engine {
    fn new(Startup { mut settings, users, file, .. }: Startup) -> anyhow::Result<Self> {
        settings.fit_file_limit();
        let (mut net, waker) = Network::new()?;
        net.listen(&settings)?;
        if !settings.pid_file.is_empty() {
            let written = std::fs::write(&settings.pid_file, format!("{}\n", std::process::id()));
            written.with_context(|| format!("cannot write {}", settings.pid_file))?;
        }
        let mut db = Keyspace::new(settings.database_count(), settings.cluster_enabled);
        (db.limits, db.access) = (settings.encoding_limits(), settings.access_policy());
        let (acl, clock) = (Acl::new(&settings, &users)?, Clock::new());
        db.now = clock.unix_millis();
        Ok(Self {
            db,
            reply: Default::default(),
            effects: Default::default(),
            config_file: file,
            run_id: random_id(),
            net,
            background: Background::start(waker)?,
            io_threads: start_io_threads(settings.io_threads).context("cannot start the I/O threads")?,
            clients: Clients::new(),
            current: INTERNAL,
            nesting: 0,
            reentered: false,
            applying: false,
            holder_is_writing: false,
            container_limit: super::budget::container_limit(),
            memory_ceiling: usize::MAX,
            acl,
            blocking: Default::default(),
            watches: Default::default(),
            pause: Default::default(),
            channels: Default::default(),
            tracking: Default::default(),
            log: WriteLog::new(),
            replication: Default::default(),
            persistence: Persistence::new(clock.unix_seconds()),
            replay: None,
            lifecycle: Lifecycle::default(),
            cluster: None,
            sentinel: None,
            scripting: Default::default(),
            stats: Stats::new(0),
            slow_log: Default::default(),
            latency: Default::default(),
            monitors: Vec::new(),
            chores: Default::default(),
            clock,
            settings,
        })
    }
}

//! The event loop. It owns the parts and calls them in order, and has no rule of its own.

use crate::{
    admin::Health,
    base::{Background, allocator, cpu::thread_micros, version::VERSION},
    core::{Core, Renames},
    dispatch, logging,
    net::{Network, Source},
    node::{
        self, Host as _, Node, Parts, admission, commit, connections, failover, membership, moves, replica, shutdown,
        snapshots, startup, upkeep, waits,
    },
    persistence::{self, Persistence},
    session::{self, Sessions, clients::READ_SIZE, serve_ready_keys},
    settings::file::Startup,
};
use russet_commands::{
    Outcome,
    args::Args,
    table::{Flags, Row},
};
use sd_notify::NotifyState;
use std::{convert::Infallible, time::Duration};

struct Engine {
    core: Core,
    sessions: Sessions,
    persistence: Persistence,
    node: Node,
    health: Option<Health>,
    read_buffer: Vec<u8>,
}

pub fn run(mut startup: Startup) -> anyhow::Result<Infallible> {
    allocator::claim_engine_thread();
    startup.settings.enter_directory()?;
    logging::start(&startup.settings)?;
    startup.settings.place_threads();
    for module in &startup.absent_modules {
        tracing::warn!("The module {module} is not loaded, so its commands are unknown");
    }
    tracing::info!("Russet {VERSION} is starting");
    let mut engine = Engine::new(startup)?;
    startup::start(&mut engine)?;
    tracing::info!("Ready to accept connections on port {}", engine.core.settings.port);
    engine.core.settings.tell_supervisor(NotifyState::Ready);
    loop {
        engine.turn();
    }
}

impl Engine {
    fn new(Startup { mut settings, users, sentinel, renames, file, .. }: Startup) -> anyhow::Result<Self> {
        settings.fit_file_limit();
        let (mut network, waker) = Network::new()?;
        network.listen(&settings)?;
        let renames = Renames::new(dispatch::table(), &renames)?;
        settings.write_pid_file();
        let core = Core::new(settings, file, dispatch::table(), renames, Background::start(waker)?);
        Ok(Self {
            sessions: Sessions::new(&core, network, &users)?,
            persistence: Persistence::new(core.clock.unix_seconds()),
            health: Health::start(&core)?,
            node: Node::new(&core, &sentinel)?,
            read_buffer: Vec::new(),
            core,
        })
    }

    /// Waits for sockets, runs what clients sent, makes it durable, and only then replies.
    fn turn(&mut self) {
        let began = (self.core.settings.latency_threshold > 0).then(thread_micros);
        let wait = self.time_to_wait();
        self.poll_sockets(wait);
        self.core.update_data_time();
        self.sessions.end_pause_if_due(&self.core);
        self.serve_clients();

        failover::advance(&mut self.parts());
        replica::poll_upstream(self);
        membership::poll(&mut self.parts());
        self.parts().poll_sentinel();
        shutdown::stop_if_signalled(self);
        upkeep::do_chores(&mut self.parts());
        self.sessions.blocking.wake_due_keys(self.core.clock.millis());
        serve_ready_keys(self);

        let cx = &mut self.parts();
        moves::trim_leftovers(cx);
        snapshots::advance(cx);
        cx.core.free_garbage();
        connections::request_acknowledgements(cx);
        connections::write_aof(cx);
        commit::advance(cx);
        moves::advance(cx);
        admission::release_postponed(cx);
        waits::end_due_waits(cx);
        cx.sessions.tracking.send_broadcasts(&mut cx.sessions.clients, cx.core);
        connections::aim_forwarding(cx);
        connections::send_output(cx);
        connections::trim_log(cx);
        self.publish_health();

        if let Some(began) = began {
            self.core.note_latency("event-loop-cpu", thread_micros().saturating_sub(began));
        }
    }

    /// The part of a turn that can run in the middle of long work.
    fn interleave(&mut self, wait: Duration) {
        let suspended = self.core.suspend_request();
        self.poll_sockets(if self.sessions.clients.queued_count() > 0 { Duration::ZERO } else { wait });
        self.serve_clients();
        let cx = &mut self.parts();
        membership::poll(cx);
        connections::write_aof(cx);
        commit::advance(cx);
        connections::send_output(cx);
        self.publish_health();
        self.core.resume_request(suspended);
        shutdown::stop_if_signalled_while_loading(&mut self.parts());
        shutdown::stop_if_script_is_overdue(&mut self.parts());
    }

    fn time_to_wait(&mut self) -> Duration {
        let cx = &self.parts();
        if cx.sessions.clients.queued_count() > 0 || cx.node.chores().is_behind() || snapshots::can_advance(cx) {
            return Duration::ZERO;
        }
        let deadlines = [
            cx.sessions.blocking.next_deadline().map(|(deadline, _)| deadline),
            cx.sessions.blocking.next_retry(),
            cx.sessions.pause.next_deadline(),
            moves::cluster_deadline(cx),
            cx.node.sentinel_deadline(),
            cx.node.followers().batch_deadline(),
        ];
        let next = deadlines.into_iter().flatten().fold(cx.node.chores().next_tick(), u64::min);
        Duration::from_millis(next.saturating_sub(cx.core.clock.millis()))
    }

    fn poll_sockets(&mut self, wait: Duration) {
        let events = self.sessions.network.poll(wait);
        self.core.clock.synchronize();
        for event in &events {
            match Source::of(event.token()) {
                Source::Waker => {}
                Source::Listener(index) => self.sessions.accept_clients(&mut self.core, index),
                Source::Client(key) => self.sessions.clients.note_event(key, event),
            }
        }
        self.sessions.network.recycle(events);
    }

    fn serve_clients(&mut self) {
        let mut buffer = std::mem::take(&mut self.read_buffer);
        buffer.resize(READ_SIZE, 0);
        dispatch::serve_queued_clients(self, &mut buffer);
        self.read_buffer = buffer;
    }

    fn publish_health(&mut self) {
        let Self { core, sessions, persistence, node, health, .. } = self;
        if let Some(health) = health {
            health.publish(&Parts { core, sessions, persistence, node });
        }
    }
}

impl session::Host for Engine {
    #[inline]
    fn sessions(&mut self) -> (&mut Sessions, &mut Core) {
        (&mut self.sessions, &mut self.core)
    }

    fn call(&mut self, row: &'static Row, args: &Args) -> Outcome {
        dispatch::call(self, row, args)
    }

    fn serve_others(&mut self, wait: Duration) {
        if !self.core.request.is_interleaved() {
            self.interleave(wait);
        }
    }

    fn refuses_stale_reads(&mut self) -> bool {
        admission::refuses_stale_reads(&self.parts())
    }

    fn check_writable(&mut self) -> Outcome {
        admission::check_writable(&self.parts())
    }

    fn check_slot(&mut self, slot: u16, flags: Flags) -> Outcome {
        admission::check_slot(&self.parts(), slot, flags)
    }
}

impl persistence::Host for Engine {
    fn persistence(&mut self) -> (&mut Persistence, &mut Core) {
        (&mut self.persistence, &mut self.core)
    }
}

impl node::Host for Engine {
    #[inline]
    fn parts(&mut self) -> Parts<'_> {
        Parts {
            core: &mut self.core,
            sessions: &mut self.sessions,
            persistence: &mut self.persistence,
            node: &mut self.node,
        }
    }
}

//! The parts that clients share, and what concerns several of them.

use super::{
    acl::{Acl, Denials},
    blocking::Blocking,
    channels::Channels,
    clients::{ClientKey, Clients, Scope, Wait},
    hot_keys::{Cost, HotKeys},
    libraries::Libraries,
    lua::{Declared, Run},
    monitors::Monitors,
    pause::Pause,
    scripts::Scripts,
    slow_log::SlowLog,
    tracking::Tracking,
    watches::Watches,
};
use crate::{
    core::Core,
    net::{Network, Socket},
};
use anyhow::Context;
use russet_commands::{
    Outcome,
    args::Args,
    table::{Flags, Row},
};
use std::io;

const PROTECTED: &str = "DENIED Redis is running in protected mode because protected mode is enabled and no password \
    is set for the default user. Only clients on the loopback interface are accepted. Set a password with \
    requirepass, or set protected-mode to no if this network is trusted.";

pub struct Sessions {
    pub network: Network,
    pub clients: Clients,
    pub acl: Acl,
    pub pause: Pause,
    pub blocking: Blocking,
    pub watches: Watches,
    pub channels: Channels,
    pub tracking: Tracking,
    pub monitors: Monitors,
    pub slow_log: SlowLog,
    pub hot_keys: Option<Box<HotKeys>>,
    pub scripts: Scripts,
    pub libraries: Libraries,
    pub(super) denials: Denials,
    pub(super) running_script: Option<Run>,
}

impl Sessions {
    /// `users` has the words of each `user` line of the config file.
    pub fn new(core: &Core, network: Network, users: &[Vec<Vec<u8>>]) -> anyhow::Result<Self> {
        Ok(Self {
            network,
            acl: Acl::new(core.table, &core.settings, users)?,
            clients: Clients::new(core.settings.io_threads).context("cannot start the I/O threads")?,
            hot_keys: None,
            pause: Pause::default(),
            blocking: Blocking::default(),
            watches: Watches::default(),
            channels: Channels::default(),
            tracking: Tracking::default(),
            monitors: Monitors::default(),
            slow_log: SlowLog::default(),
            scripts: Scripts::default(),
            libraries: Libraries::default(),
            denials: Denials::default(),
            running_script: None,
        })
    }

    pub fn accept_clients(&mut self, core: &mut Core, listener: usize) {
        while let Some(socket) = self.network.accept(listener, &core.settings) {
            let Ok(key) = self.add_client(core, socket) else { continue };
            self.log_in_as_default(key);
            let refusal = if self.clients.count() > core.settings.max_clients {
                "ERR max number of clients reached"
            } else if core.settings.protected_mode && self.acl.default_is_open() && !self.clients[key].is_local() {
                PROTECTED
            } else {
                core.stats.connections += 1;
                continue;
            };
            core.stats.rejected_connections += 1;
            self.clients.refuse(key, refusal);
        }
    }

    pub fn add_client(&mut self, core: &Core, socket: Socket) -> io::Result<ClientKey> {
        self.clients.add(core, &self.network, socket)
    }

    /// Returns a client to the state of a new connection, but for its user.
    pub fn reset_client(&mut self, key: ClientKey) {
        self.watches.unwatch(&mut self.clients, key);
        self.channels.unsubscribe_from_everything(&mut self.clients, key);
        self.tracking.stop(&mut self.clients, key);
        self.monitors.remove(key);
        self.clients.reset(key);
    }

    pub fn remove_client(&mut self, core: &Core, key: ClientKey) {
        self.blocking.unblock(&mut self.clients, key, core.clock.millis());
        self.reset_client(key);
        self.clients.remove(key);
    }

    pub fn discard_transaction(&mut self) {
        let key = self.clients.current_key();
        self.clients[key].transaction = None;
        self.watches.unwatch(&mut self.clients, key);
    }

    /// Makes the current client wait. A timeout, in milliseconds, of zero is for ever.
    pub fn block(&mut self, core: &Core, wait: Wait, timeout: u64, request: Vec<Vec<u8>>) {
        // Rounded up, so that it never ends early.
        let deadline = (timeout > 0).then(|| core.clock.millis() + timeout + 1);
        self.blocking.block(&mut self.clients, core.db.selected(), wait, deadline, request);
    }

    #[inline]
    pub fn end_pause_if_due(&mut self, core: &Core) {
        if self.pause.end_what_is_due(core.clock.millis()) {
            self.clients.release_postponed();
        }
    }

    pub fn end_hold(&mut self) {
        if self.pause.end_hold() {
            self.clients.release_postponed();
        }
    }

    /// Whether the current client has the hold on writes.
    #[inline]
    pub fn current_is_holder(&self) -> bool {
        self.pause.holder().is_some_and(|holder| holder == self.clients.current().id)
    }

    pub fn publish(&mut self, core: &mut Core, scope: Scope, channel: &[u8], message: &[u8]) -> usize {
        self.channels.publish(&mut self.clients, core, scope, channel, message)
    }

    /// Fails while a script runs.
    pub fn check_not_busy(&self) -> Outcome {
        self.running_script.as_ref().map_or(Ok(()), |run| Err(run.busy_error()))
    }

    #[inline]
    pub fn is_running_script(&self) -> bool {
        self.running_script.is_some()
    }

    /// Whether a script is past its time limit, and cannot be killed as it has written.
    pub fn has_overdue_writer(&self) -> bool {
        self.running_script.as_ref().is_some_and(|run| run.is_overdue && run.has_written)
    }

    /// As in Redis, TIME stands still in a short script and moves on in a long one.
    pub fn unix_micros(&self, core: &Core) -> u64 {
        self.running_script.as_ref().map_or(core.clock.unix_micros(), |run| run.unix_micros)
    }

    /// A command's flags. Those of one that runs a script depend on what the script declares.
    #[inline(always)]
    pub fn flags_of(&self, row: &Row, args: &Args) -> Flags {
        if !row.flags.contains(Flags::SCRIPTING | Flags::NO_MANDATORY_KEYS) {
            return row.flags;
        }
        let declared: Option<Declared> = match row.name {
            "fcall" | "fcall_ro" => self.libraries.function(args[1]).map(|function| function.declared),
            name => self.scripts.declared(args[1], name.starts_with("evalsha")),
        };
        declared.map_or(row.flags, |declared| declared.applied_to(row.flags))
    }

    pub fn show_to_monitors(&mut self, core: &mut Core, row: &Row, args: &Args) {
        let is_from_script = self.is_running_script() && !core.request.is_interleaved();
        self.monitors.show(&mut self.clients, core, row, args, is_from_script);
    }

    #[inline(always)]
    pub fn record_call(&mut self, core: &mut Core, row: &Row, args: &Args, micros: u64, has_failed: bool) {
        self.clients.current_mut().commands += 1;
        core.stats.calls += 1;
        let stats = &mut core.stats.commands[row.id];
        stats.calls += 1;
        stats.micros += micros;
        stats.failed += u64::from(has_failed);
        if core.settings.latency_tracking {
            stats.histogram.record(micros);
        }
        if micros >= core.settings.slow_microseconds as u64 && !row.is(Flags::SKIP_SLOWLOG) {
            self.slow_log.record(core, self.clients.current(), row, args, micros);
        }
        core.note_latency(if row.is(Flags::FAST) { "fast-command" } else { "command" }, micros);
    }

    #[cold]
    pub fn record_hot_keys(&mut self, core: &Core, row: &Row, args: &Args, micros: u64, reply_length: usize) {
        if let Some(found) = self.hot_keys.as_mut().filter(|it| it.is_active(core.clock.unix_millis())) {
            let keys: Vec<_> = row.find_keys(args).into_iter().map(|(index, _)| args[index]).collect();
            let bytes = args.iter().map(|arg| arg.len()).sum::<usize>() + reply_length;
            found.record(&keys, Cost { micros, bytes: bytes as u64 });
        }
    }

    /// Once a tick.
    pub fn tick(&mut self, core: &mut Core) {
        if self.acl.follow_files(&core.settings, core.clock.millis()) {
            self.enforce_users();
        }
        self.clients.tick(core);
        self.tracking.enforce_limits(&mut self.clients, core);
        self.network.reload_changed_certificates(&core.settings, core.clock.millis());
        for listener in self.network.take_listeners_to_retry() {
            self.accept_clients(core, listener);
        }
    }
}

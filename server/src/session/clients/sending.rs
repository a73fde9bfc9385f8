//! Gathering replies and sending them, and the limits on what is unsent.

use super::{
    client::{Client, ClientKey, INTERNAL, State},
    holds::PRESENT,
    output::Output,
    registry::Clients,
};
use crate::core::Core;
use russet_resp::Reply;
use std::io;

const UNCOUNTED: usize = 4096;
/// Unsent replies below this never make a client's requests wait.
const LEAST_BACKLOG: usize = 1 << 20;

/// What to return to when a client is no longer the current one.
#[must_use]
pub struct Previous {
    key: ClientKey,
    reply: Reply,
    db: usize,
    is_touching: bool,
    commits: u64,
}

/// Whether its output belongs to a request that is still running, and so has no place in the log yet.
#[inline]
pub(super) fn waits_for_request(client: &Client, core: &Core) -> bool {
    let has_open_unit = core.committed.holds_replies() && core.log.uncommitted_length() > 0;
    client.is(State::EXECUTING) || (has_open_unit && client.output.holds.awaits_present())
}

impl Clients {
    /// Makes a client the current one, with `core.reply` as its output, until [`Self::switch_back`].
    #[inline]
    pub fn switch_to(&mut self, core: &mut Core, key: ClientKey) -> Previous {
        let client = &mut self.all[key];
        let reply = Reply::after(std::mem::take(&mut client.output.tail), client.protocol);
        let previous = Previous {
            key: std::mem::replace(&mut self.current, key),
            reply: std::mem::replace(&mut core.reply, reply),
            db: core.db.selected(),
            is_touching: core.db.touching,
            commits: core.log.commits(),
        };
        core.db.touching = !client.is(State::NO_TOUCH);
        core.db.select(client.db);
        previous
    }

    #[inline(always)]
    pub fn switch_back(&mut self, core: &mut Core, previous: Previous) {
        let key = std::mem::replace(&mut self.current, previous.key);
        let client = &mut self.all[key];
        client.db = core.db.selected();
        if core.log.commits() != previous.commits {
            client.write_offset = core.log.end();
        }
        let reply = std::mem::replace(&mut core.reply, previous.reply);
        // Messages that reached the client meanwhile follow its reply.
        let pushed = std::mem::replace(&mut client.output.tail, reply.bytes);
        if !pushed.is_empty() {
            client.output.tail.extend_from_slice(&pushed);
        }
        core.db.touching = previous.is_touching;
        core.db.select(previous.db);
        self.output_grew(core, key);
    }

    /// Puts the messages that the current client has got so far before its reply.
    pub fn put_messages_first(&mut self, core: &mut Core) {
        core.reply.bytes.append(&mut self.current_mut().output.tail);
    }

    /// Writes a message to any client. The current one gets it after its reply.
    pub fn push_to(&mut self, core: &mut Core, key: ClientKey, write: impl FnOnce(&mut Reply)) {
        let client = &mut self.all[key];
        if client.is(State::CLOSED) {
            return;
        }
        let mut reply = Reply::after(std::mem::take(&mut client.output.tail), client.protocol);
        write(&mut reply);
        client.output.tail = reply.bytes;
        if !client.is(State::FOLLOWER | State::PRIMARY | State::IMPORT) {
            client.output.holds.await_offset(PRESENT);
        }
        if !client.is(State::EXECUTING) && key != self.current {
            self.output_grew(core, key);
        } else if key != INTERNAL {
            self.count_memory(core, key);
        }
    }

    #[inline(always)]
    fn output_grew(&mut self, core: &mut Core, key: ClientKey) {
        let client = &mut self.all[key];
        if key == INTERNAL || client.is(State::CLOSED) {
            client.output = Output::default();
            return;
        }
        client.output.seal_if_full();
        if client.output.is_empty() {
            return;
        }
        // One whose requests are running is counted after the last of them.
        let can_wait = client.is(State::EXECUTING) && client.output.len() < UNCOUNTED;
        self.queue_output(key);
        self.enforce_output_limit(core, key);
        if !can_wait && (core.settings.client_memory_limit() > 0 || core.standing_budget().is_some()) {
            self.count_memory(core, key);
        }
    }

    /// This runs after every request, and by default a normal client has no limit.
    #[inline(always)]
    pub fn enforce_output_limit(&mut self, core: &mut Core, key: ClientKey) {
        let client = &mut self.all[key];
        let normal = &core.settings.output_limits[0];
        let is_normal = client.follower.is_none() && !client.is(State::SUBSCRIBED);
        if is_normal && normal.hard | normal.soft == 0 {
            client.over_soft_limit_since = None;
        } else {
            self.close_if_over_output_limit(core, key);
        }
    }

    #[inline(never)]
    fn close_if_over_output_limit(&mut self, core: &mut Core, key: ClientKey) {
        let client = &mut self.all[key];
        let [normal, replica, subscriber] = &core.settings.output_limits;
        let (limit, floor, held) = match &client.follower {
            // What the backlog holds anyway costs nothing.
            Some(follower) => (replica, core.settings.backlog_size, follower.unsent(&core.log) + client.output.len()),
            None if client.is(State::SUBSCRIBED) => (subscriber, 0, client.output.len()),
            None => (normal, 0, client.output.len()),
        };
        let now = core.clock.millis();
        let is_over = |limit: usize| limit > 0 && held >= limit.max(floor);
        client.over_soft_limit_since = is_over(limit.soft).then(|| client.over_soft_limit_since.unwrap_or(now));
        let has_lingered = client.over_soft_limit_since.is_some_and(|since| (now - since) / 1000 > limit.soft_seconds);
        if (is_over(limit.hard) || has_lingered) && !client.is(State::CLOSED) {
            tracing::warn!("Closing client {}, whose output is over client-output-buffer-limit", client.id);
            core.stats.output_disconnections += 1;
            self.close(key);
        }
    }

    /// Whether a client's requests must wait until it has read some replies, which spares it from being closed.
    /// A limit that the user has set goes before this.
    #[inline]
    pub fn is_backed_up(&self, core: &Core, key: ClientKey) -> bool {
        let unsent = self[key].output.len();
        let settings = &core.settings;
        unsent > LEAST_BACKLOG
            && (1..unsent.saturating_mul(100)).contains(&settings.max_memory)
            && settings.client_memory_limit() == 0
            && settings.output_limits[0].hard == 0
            && !self[key].is(State::FOLLOWER)
    }

    /// Decides which replies may leave. Returns whether any must wait for the commit.
    pub fn update_holds(&mut self, core: &Core) -> bool {
        let mut any_is_held = false;
        for &key in &self.with_output {
            if let Some(client) = self.all.get_mut(key).filter(|client| !waits_for_request(client, core)) {
                client.output.update_holds(core.log.writes_end(), core.committed.offset());
                any_is_held |= client.output.is_held();
            }
        }
        any_is_held
    }

    /// Closes the clients whose replies wait for a commit, or for an AOF that has got only to `durable`.
    pub fn close_held(&mut self, core: &Core, durable: u64) {
        let waiting = self.all.iter().filter(|(_, client)| !client.is(State::EXECUTING) && !client.output.is_empty());
        for key in waiting.map(|(key, _)| key).collect::<Vec<_>>() {
            let client = &mut self.all[key];
            client.output.update_holds(core.log.writes_end(), core.committed.offset());
            if client.output.is_held() || client.write_offset > durable {
                self.close(key);
            }
        }
    }

    /// A client whose last write ends past `durable` in the log gets nothing yet.
    pub fn send_output(&mut self, core: &mut Core, durable: u64) {
        let mut keys = std::mem::take(&mut self.with_output);
        self.write_in_threads(core, &keys, durable);
        for key in keys.drain(..) {
            self.send_to(core, key, durable);
        }
        if self.with_output.is_empty() {
            self.with_output = keys;
        }
    }

    #[inline]
    pub(super) fn note_written(&mut self, core: &mut Core, key: ClientKey, count: u64) {
        let client = &mut self.all[key];
        client.bytes_written += count;
        core.stats.bytes_written += count;
        if count > 0 && !client.is(State::PRIMARY) && client.follower.as_ref().is_none_or(|it| it.is_syncing()) {
            client.last_active = core.clock.millis();
        }
    }

    fn send_to(&mut self, core: &mut Core, key: ClientKey, durable: u64) {
        if !self.all.contains(key) {
            return;
        }
        let was_backed_up = self.is_backed_up(core, key);
        let client = &mut self.all[key];
        client.state.remove(State::OUTPUT_QUEUED);
        if client.is(State::CLOSED | State::CONGESTED | State::EXECUTING) {
            return;
        }
        if client.write_offset > durable || waits_for_request(client, core) {
            return self.queue_output(key);
        }
        let Some(socket) = &mut client.socket else { return };
        let mut written = 0;
        let sent = match &mut client.follower {
            Some(follower) => follower.send(socket, &mut client.output, core, &mut written),
            None => client.output.send(socket, &mut written),
        };
        let sent = sent.and_then(|()| socket.flush());
        self.note_written(core, key, written);
        core.stats.writes += u64::from(written > 0 || !self[key].output.is_held());
        let client = &mut self.all[key];
        match sent {
            Ok(()) if client.output.is_held() => self.queue_output(key),
            Ok(()) if !client.is(State::CLOSING) => self.count_memory(core, key),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                client.state.insert(State::CONGESTED);
                self.count_memory(core, key);
            }
            Err(error) if client.follower.is_some() => self.drop_follower(core, key, &error.to_string()),
            // What it sent before it went still runs.
            Err(_) if client.is(State::GAVE_WAY) => client.state.insert(State::HUNG_UP),
            _ => self.close(key),
        }
        if was_backed_up && !self.is_backed_up(core, key) {
            self[key].output.resumes = true;
            self[key].state.insert(State::READABLE);
            self.queue(key);
        }
    }

    pub fn drop_follower(&mut self, core: &Core, key: ClientKey, reason: &str) {
        tracing::warn!("Dropping follower {}: {reason}", self[key].far_address(&core.settings));
        self.close(key);
    }

    /// Once a tick: closes the idle, and checks the limits of those that have done nothing since.
    pub fn tick(&mut self, core: &mut Core) {
        const WAITING: State = State::SUBSCRIBED
            .union(State::FOLLOWER)
            .union(State::PRIMARY)
            .union(State::MONITOR)
            .union(State::POSTPONED)
            .union(State::IMPORT);
        let keys: Vec<_> = self.all.iter().map(|(key, _)| key).filter(|key| *key != INTERNAL).collect();
        for key in keys {
            let client = &mut self.all[key];
            let idle = core.clock.seconds_since(client.last_active);
            if idle >= 2 && client.output.is_empty() {
                client.output = Output::default();
            }
            if (1..idle).contains(&core.settings.idle_timeout) && !client.is(WAITING) && client.blocked.is_none() {
                self.close(key);
            }
            self.enforce_output_limit(core, key);
            self.count_memory(core, key);
        }
    }
}

//! Replies on their way out, and the limits on them.

use super::{ClientKey, INTERNAL, State};
use crate::{allocator::footprint, engine::Engine, net::Socket};
use russet_resp::Reply;
use std::{collections::VecDeque, io};

const CHUNK: usize = 64 * 1024;
const UNCOUNTED: usize = 4096;
/// Unsent replies below this never make a client's requests wait.
const LEAST_BACKLOG: usize = 1 << 20;
/// A reply that is built from a count, not from data, stops here.
const MAX_GENERATED_REPLY: usize = 512 << 20;

#[derive(Default)]
pub struct Output {
    /// Full chunks, so that a slow client's backlog is never one huge allocation.
    sealed: VecDeque<Vec<u8>>,
    sealed_bytes: usize,
    sealed_memory: usize,
    pub tail: Vec<u8>,
    /// How much of the first chunk, or else of the tail, is sent.
    sent: usize,
    /// Whether requests that waited for the client to read are about to run.
    pub(super) resumes: bool,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        (self.sealed_bytes + self.tail.len()).saturating_sub(self.sent)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn chunks(&self) -> usize {
        self.sealed.len()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.sealed_memory + footprint(self.tail.capacity())
    }

    #[inline]
    fn seal_if_full(&mut self) {
        if self.tail.len() >= CHUNK {
            self.tail.shrink_to_fit();
            self.sealed_bytes += self.tail.len();
            self.sealed_memory += footprint(self.tail.capacity());
            self.sealed.push_back(std::mem::take(&mut self.tail));
        }
    }

    /// Sends everything, or fails with `WouldBlock`.
    #[inline]
    pub fn send(&mut self, socket: &mut Socket, written: &mut u64) -> io::Result<()> {
        while !self.is_empty() {
            let chunk = self.sealed.front().unwrap_or(&self.tail);
            let count = socket.write(&chunk[self.sent..])?;
            *written += count as u64;
            self.sent += count;
            if self.sent == chunk.len() {
                self.sent = 0;
                match self.sealed.pop_front() {
                    Some(chunk) => {
                        self.sealed_bytes -= chunk.len();
                        self.sealed_memory -= footprint(chunk.capacity());
                    }
                    None => self.tail.clear(),
                }
            }
        }
        Ok(())
    }
}

impl Engine {
    /// Writes a message to any client. The current one gets it after its reply.
    pub fn push_to(&mut self, key: ClientKey, write: impl FnOnce(&mut Reply)) {
        let client = &mut self.clients[key];
        if client.is(State::CLOSED) {
            return;
        }
        let mut reply = Reply::after(std::mem::take(&mut client.output.tail), client.protocol);
        write(&mut reply);
        client.output.tail = reply.bytes;
        if !client.is(State::EXECUTING) && key != self.current {
            self.output_grew(key);
        } else if key != INTERNAL {
            self.count_memory(key);
        }
    }

    #[inline]
    pub fn output_grew(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        if key == INTERNAL || client.is(State::CLOSED) {
            return client.output = Output::default();
        }
        client.output.seal_if_full();
        // One whose requests are running is counted after the last of them.
        let can_wait = client.is(State::EXECUTING) && client.output.len() < UNCOUNTED;
        if !client.output.is_empty() {
            self.clients.queue_output(key);
            self.enforce_output_limit(key);
            if !can_wait && (self.settings.client_memory_limit() > 0 || self.standing_budget().is_some()) {
                self.count_memory(key);
            }
        }
    }

    #[inline]
    pub fn enforce_output_limit(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        let [normal, replica, subscriber] = &self.settings.output_limits;
        let (limit, floor, held) = match &client.follower {
            // What the backlog holds anyway costs nothing.
            Some(follower) => (replica, self.settings.backlog_size, follower.unsent(&self.log) + client.output.len()),
            None => (if client.is(State::SUBSCRIBED) { subscriber } else { normal }, 0, client.output.len()),
        };
        if limit.hard | limit.soft == 0 {
            return client.over_soft_limit_since = None;
        }
        let (now, over) = (self.clock.millis(), |limit: usize| limit > 0 && held >= limit.max(floor));
        client.over_soft_limit_since = over(limit.soft).then(|| client.over_soft_limit_since.unwrap_or(now));
        let lingered = client.over_soft_limit_since.is_some_and(|since| (now - since) / 1000 > limit.soft_seconds);
        if (over(limit.hard) || lingered) && !client.is(State::CLOSED) {
            log::warn!("Closing client {}, whose output is over client-output-buffer-limit", client.id);
            self.stats.output_disconnections += 1;
            self.clients.close(key);
        }
    }

    /// Whether a client's requests must wait until it has read some replies, which spares it from being closed.
    /// A limit that the user has set goes before this.
    #[inline]
    pub(super) fn is_backed_up(&self, key: ClientKey) -> bool {
        let (unsent, settings) = (self.clients[key].output.len(), &self.settings);
        unsent > LEAST_BACKLOG
            && (1..unsent.saturating_mul(100)).contains(&settings.max_memory)
            && settings.client_memory_limit() == 0
            && settings.output_limits[0].hard == 0
            && !self.clients[key].is(State::FOLLOWER)
    }

    /// The size at which a reply that is built from a count must stop.
    pub fn reply_ceiling(&self) -> usize {
        match self.settings.output_limits[0].hard {
            0 => self.reply.bytes.len() + MAX_GENERATED_REPLY,
            hard => hard,
        }
    }

    pub fn send_output(&mut self) {
        self.queue_followers();
        let mut keys = std::mem::take(&mut self.clients.with_output);
        self.write_in_threads(&keys);
        keys.drain(..).for_each(|key| self.send_to(key));
        if self.clients.with_output.is_empty() {
            self.clients.with_output = keys;
        }
        self.remove_closed_clients();
    }

    #[inline]
    pub(super) fn note_written(&mut self, key: ClientKey, count: u64) {
        let client = &mut self.clients[key];
        client.bytes_written += count;
        self.stats.bytes_written += count;
        if count > 0 && !client.is(State::PRIMARY) && client.follower.as_ref().is_none_or(|it| it.is_syncing()) {
            client.last_active = self.clock.millis();
        }
    }

    fn send_to(&mut self, key: ClientKey) {
        let durable = self.acknowledgeable_offset();
        let was_backed_up = self.clients.get(key).is_some() && self.is_backed_up(key);
        let Some(client) = self.clients.get_mut(key) else { return };
        client.state.remove(State::OUTPUT_QUEUED);
        if client.is(State::CLOSED | State::CONGESTED | State::EXECUTING) {
            return;
        }
        if client.write_offset > durable {
            return self.clients.queue_output(key);
        }
        let (Some(socket), mut written) = (&mut client.socket, 0) else { return };
        let sent = match &mut client.follower {
            Some(follower) => follower.send(socket, &mut client.output, &self.log, &mut written),
            None => client.output.send(socket, &mut written),
        };
        let sent = sent.and_then(|()| socket.flush());
        self.note_written(key, written);
        self.stats.writes += 1;
        let client = &mut self.clients[key];
        match sent {
            Ok(()) if !client.is(State::CLOSING) => self.count_memory(key),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                client.state.insert(State::CONGESTED);
                self.count_memory(key);
            }
            Err(error) if client.follower.is_some() => self.drop_follower(key, &error.to_string()),
            _ => self.clients.close(key),
        }
        if was_backed_up && !self.is_backed_up(key) {
            self.clients[key].output.resumes = true;
            self.clients[key].state.insert(State::READABLE);
            self.clients.queue(key);
        }
    }
}

//! Reading requests and running them.

use super::{ClientKey, State};
use crate::{
    allocator::footprint,
    args::{ArgList, is},
    engine::Engine,
    error::error,
    net::Socket,
};
use russet_resp::Limits;
use std::io::ErrorKind;

/// What one client may have read in one turn, so that a fast one cannot starve the others.
pub(super) const READ_SIZE: usize = 64 * 1024;
const MAX_ARGUMENTS: usize = i32::MAX as usize;
/// For the requests of a client that has not logged in, and for its replies.
const STRANGER_LIMIT: usize = 1 << 20;
/// No more is read from a client while this much waits behind a postponed request.
const POSTPONED_INPUT: usize = 256 * 1024;
const TOO_LARGE: &[u8] = b"-OOM The request or the transaction does not fit the memory that clients may use. \
    Send less at once, or raise maxmemory-clients.\r\n";

impl Engine {
    pub fn serve_queued_clients(&mut self) {
        let mut buffer = std::mem::take(&mut self.net.read_buffer);
        buffer.resize(READ_SIZE, 0);
        self.read_in_threads();
        // One at a time, because a slow script serves the rest of the queue from inside this loop.
        for _ in 0..self.clients.queued.len() {
            let Some(key) = self.clients.queued.pop_front() else { break };
            self.serve(key, &mut buffer);
        }
        self.net.read_buffer = buffer;
    }

    fn serve(&mut self, key: ClientKey, buffer: &mut [u8]) {
        let Some(client) = self.clients.get_mut(key) else { return };
        client.state.remove(State::QUEUED);
        if client.is(State::EXECUTING | State::CLOSED) {
            return;
        }
        if client.is(State::PRIMARY | State::IMPORT) && (self.reentered || self.writes_must_wait()) {
            return self.clients.postpone(key);
        }
        if self.clients[key].is(State::POSTPONED) && self.clients[key].input.len() > POSTPONED_INPUT {
            return;
        }
        let count = self.read(key, buffer);
        self.clock.tick();
        self.clients[key].state.insert(State::EXECUTING);
        if self.clients[key].is(State::PRIMARY) {
            self.receive_from_primary(key, &buffer[..count]);
        } else if self.clients[key].is(State::IMPORT) {
            self.receive_slots(key, &buffer[..count]);
        } else {
            self.take_input(key, &buffer[..count]);
        }
        let client = &mut self.clients[key];
        client.state.remove(State::EXECUTING);
        if client.is(State::READABLE) {
            self.clients.queue(key);
        }
        self.count_memory(key);
    }

    fn read(&mut self, key: ClientKey, buffer: &mut [u8]) -> usize {
        // Requests that wait for it to read must run before its end of input is acted on.
        let (is_backed_up, resumes) = (self.is_backed_up(key), std::mem::take(&mut self.clients[key].output.resumes));
        let client = &mut self.clients[key];
        if client.is(State::READ_AHEAD) {
            client.state.remove(State::READ_AHEAD);
            return 0;
        }
        let Some(socket) = client.socket.as_mut().filter(|_| client.state.contains(State::READABLE)) else { return 0 };
        match socket.read(buffer) {
            Ok(count @ 1..) => {
                self.note_read(key, count);
                return count;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => client.state.remove(State::READABLE),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // One that has only stopped sending still gets its replies.
            Ok(0) if resumes => {}
            Ok(0) if is_backed_up => client.state.remove(State::READABLE),
            Ok(0) if !client.output.is_empty() && client.follower.is_none() => {
                client.state = (client.state | State::CLOSING) - State::READABLE;
            }
            Ok(0) | Err(_) => self.clients.close(key),
        }
        0
    }

    #[inline]
    pub(super) fn note_read(&mut self, key: ClientKey, count: usize) {
        let client = &mut self.clients[key];
        // After a short read, more bytes bring a new event. A hang-up that is already known does not.
        if count < READ_SIZE && !client.socket.as_ref().is_some_and(Socket::is_tls) && !client.is(State::HUNG_UP) {
            client.state.remove(State::READABLE);
        }
        client.last_active = self.clock.millis();
        client.bytes_read += count as u64;
        self.stats.bytes_read += count as u64;
        self.stats.reads += 1;
    }

    fn take_input(&mut self, key: ClientKey, fresh: &[u8]) {
        let client = &mut self.clients[key];
        let (mut input, mut consumed) = (std::mem::take(&mut client.input), client.consumed);
        if input.is_empty() {
            let used = self.run_requests(key, fresh);
            input.extend_from_slice(&fresh[used..]);
        } else {
            input.extend_from_slice(fresh);
            client.running_input = footprint(input.capacity()) + client.parser.memory();
            self.count_memory(key);
            consumed += self.run_requests(key, &input[consumed..]);
        }
        if consumed == input.len() || self.clients[key].is(State::CLOSING) {
            (input, consumed) = (Vec::new(), 0);
        } else if consumed > input.len() / 2 {
            input.drain(..std::mem::take(&mut consumed));
        }
        let client = &mut self.clients[key];
        (client.input, client.consumed, client.running_input) = (input, consumed, 0);
        self.enforce_input_limits(key);
    }

    fn enforce_input_limits(&mut self, key: ClientKey) {
        let client = &self.clients[key];
        let unread = client.input.len() - client.consumed;
        let queued = client.transaction.as_ref().map_or(0, |queued| queued.memory);
        let is_over_limit = match self.is_authenticated(client) {
            true => unread + queued > self.settings.query_buffer_limit,
            false => (unread + queued).max(client.output.len()) > STRANGER_LIMIT,
        };
        let unfinished = if client.parser.is_in_request() { unread + client.parser.memory() } else { 0 };
        if is_over_limit {
            log::warn!("Closing client {}, whose requests are over client-query-buffer-limit", client.id);
            self.stats.input_disconnections += 1;
            self.clients.close(key);
        } else if unfinished + queued > READ_SIZE && !self.request_fits(key, unfinished + queued) {
            log::warn!("Closing client {}, whose request does not fit within maxmemory-clients", client.id);
            self.stats.evicted_clients += 1;
            self.push_to(key, |reply| reply.raw(TOO_LARGE));
            let client = &mut self.clients[key];
            (client.input, client.consumed, client.parser, client.transaction) = Default::default();
            client.state.insert(State::CLOSING);
            self.clients.queue_output(key);
        }
    }

    /// Returns how many bytes it ran.
    fn run_requests(&mut self, key: ClientKey, input: &[u8]) -> usize {
        let (mut parser, mut used, mut prefetched) = (std::mem::take(&mut self.clients[key].parser), 0, 0);
        loop {
            let (client, rest) = (&self.clients[key], &input[used..]);
            if rest.is_empty()
                || client.blocked.is_some()
                || self.is_backed_up(key)
                || client.is(State::POSTPONED | State::CLOSING | State::CLOSED)
            {
                break;
            }
            let limits = Limits {
                max_arguments: MAX_ARGUMENTS,
                max_bulk_length: self.settings.max_bulk_length,
                authenticated: self.is_authenticated(client),
                allow_inline: true,
            };
            let length = match parser.parse(rest, &limits) {
                Ok(Some(length)) => length,
                Ok(None) => break,
                Err(fault) => {
                    self.as_client(key, |cx| cx.reply_error(&error!("ERR Protocol error: {fault}")));
                    self.clients[key].state.insert(State::CLOSING);
                    break;
                }
            };
            if used >= prefetched && length < rest.len() {
                prefetched = used + self.prefetch_for(client.db, rest);
            }
            let mut args = ArgList::new();
            parser.arguments(rest).for_each(|arg| args.push(arg));
            match args.first() {
                None => {}
                // A web page can make a browser send these, with commands in the body.
                Some(name) if is(name, "post") || is(name, "host:") => self.clients.close(key),
                Some(_) if self.as_client(key, |cx| cx.execute(&args)) => self.serve_ready_keys(),
                Some(_) => {
                    self.clients.postpone(key);
                    break;
                }
            }
            used += length;
        }
        self.clients[key].parser = parser;
        used
    }
}

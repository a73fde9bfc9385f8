//! Reading from the sockets that are ready.

use super::{
    client::{ClientKey, State},
    registry::Clients,
};
use crate::core::Core;
use mio::event::Event;
use std::io::ErrorKind;

/// What one client may have read in one turn, so that a fast one cannot starve the others.
pub const READ_SIZE: usize = 64 * 1024;
/// No more is read from a client while this much waits behind a postponed request.
const POSTPONED_INPUT: usize = 256 * 1024;
/// A pipeline of slow commands lets the other clients in after this long.
const TURN_MICROS: u64 = 500;
/// Replies are sent once there are this many bytes, while they are still in the processor's cache.
const TURN_OUTPUT: usize = 256 * 1024;

impl Clients {
    #[inline]
    pub fn note_event(&mut self, key: ClientKey, event: &Event) {
        let Some(client) = self.all.get_mut(key) else { return };
        let has_hung_up = event.is_read_closed() || event.is_error();
        // A TLS session may need either direction to make progress in the other.
        let is_tls = client.uses_tls();
        if has_hung_up {
            client.state.insert(State::HUNG_UP);
        }
        if (event.is_writable() && client.is(State::CONGESTED)) || is_tls {
            client.state.remove(State::CONGESTED);
            self.queue_output(key);
        }
        if event.is_readable() || has_hung_up || is_tls {
            self[key].state.insert(State::READABLE);
            self.queue(key);
        }
    }

    /// Takes the first client off the queue. `None` if there is none, or it cannot be served now.
    #[inline]
    pub fn take_queued(&mut self) -> Option<ClientKey> {
        let key = self.queued.pop_front()?;
        let client = self.all.get_mut(key)?;
        client.state.remove(State::QUEUED);
        let is_full = client.is(State::POSTPONED) && client.input.len() > POSTPONED_INPUT;
        if client.is(State::EXECUTING | State::CLOSED) || is_full { None } else { Some(key) }
    }

    /// Returns how much it put in `buffer`.
    pub fn read(&mut self, core: &mut Core, key: ClientKey, buffer: &mut [u8]) -> usize {
        let is_backed_up = self.is_backed_up(core, key);
        let client = &mut self.all[key];
        // Requests that wait for it to read must run before its end of input is acted on.
        let resumes = std::mem::take(&mut client.output.resumes);
        if client.is(State::READ_AHEAD | State::GAVE_WAY) {
            client.state.remove(State::READ_AHEAD | State::GAVE_WAY);
            return 0;
        }
        if !client.is(State::READABLE) {
            return 0;
        }
        let Some(socket) = &mut client.socket else { return 0 };
        match socket.read(buffer) {
            Ok(count @ 1..) => {
                self.note_read(core, key, count);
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
            Ok(0) | Err(_) => self.close(key),
        }
        0
    }

    #[inline]
    pub(super) fn note_read(&mut self, core: &mut Core, key: ClientKey, count: usize) {
        let client = &mut self.all[key];
        // After a short read, more bytes bring a new event. A hang-up that is already known does not.
        if count < READ_SIZE && !client.uses_tls() && !client.is(State::HUNG_UP) {
            client.state.remove(State::READABLE);
        }
        client.last_active = core.clock.millis();
        client.bytes_read += count as u64;
        core.stats.bytes_read += count as u64;
        core.stats.reads += 1;
    }

    /// Between two requests: leaves the rest for the next turn, if this one has had its share since `began`.
    #[inline]
    pub fn gives_way(&mut self, core: &Core, key: ClientKey, began: u64) -> bool {
        let client = &mut self.all[key];
        let can_send = client.output.len() >= TURN_OUTPUT && !client.is(State::CONGESTED) && !client.output.is_held();
        // One that has gone would be closed at the first reply, with the rest not run.
        let gives_way = (can_send || core.clock.micros() > began + TURN_MICROS) && !client.is(State::HUNG_UP);
        if gives_way {
            client.state.insert(State::GAVE_WAY);
        }
        gives_way
    }

    /// After the requests of a client that was marked `EXECUTING`.
    #[inline]
    pub fn finish_serving(&mut self, core: &mut Core, key: ClientKey) {
        self[key].state.remove(State::EXECUTING);
        if self[key].is(State::READABLE | State::GAVE_WAY) {
            self.queue(key);
        }
        self.count_memory(core, key);
    }
}

//! `io-threads`: the reads of a turn, and later its writes, are shared among threads while no command runs.
//!
//! This only gets ahead of the engine's own reads and writes. A socket that has failed or ended does so again there,
//! and is dealt with there.

use super::{
    client::{ClientKey, State},
    output::Output,
    receiving::READ_SIZE,
    registry::Clients,
    sending::waits_for_request,
};
use crate::{core::Core, net::Socket};
use rayon::{ThreadPoolBuildError, ThreadPoolBuilder, prelude::*};
use std::cell::RefCell;

/// Waking the threads costs about as much as a few system calls.
const LEAST_SOCKETS: usize = 4;

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

/// What a thread borrows of a client.
struct Job<T> {
    key: ClientKey,
    socket: Socket,
    bytes: T,
    count: u64,
}

impl Clients {
    /// The calling thread counts as one of the `io_threads`.
    pub fn new(io_threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let builder =
            ThreadPoolBuilder::new().num_threads(io_threads).use_current_thread().thread_name(|_| "io".into());
        let pool = if io_threads > 1 { Some(builder.build()?) } else { None };
        Ok(Self::with_threads(pool))
    }

    pub fn has_io_threads(&self) -> bool {
        self.io_threads.is_some()
    }

    fn share_out<T: Send>(&self, jobs: &mut [Job<T>], work: impl Fn(&mut Job<T>) + Send + Sync) {
        if let Some(threads) = &self.io_threads {
            threads.install(|| jobs.par_iter_mut().for_each(&work));
        }
    }

    pub fn read_in_threads(&mut self, core: &mut Core) {
        if self.io_threads.is_none() || self.queued.len() < LEAST_SOCKETS {
            return;
        }
        let others =
            State::PRIMARY | State::IMPORT | State::EXECUTING | State::CLOSED | State::READ_AHEAD | State::GAVE_WAY;
        let mut jobs = Vec::with_capacity(self.queued.len());
        for &key in &self.queued {
            if let Some(client) = self.all.get_mut(key).filter(|it| it.is(State::READABLE) && !it.is(others))
                && let Some(socket) = client.socket.take()
            {
                jobs.push(Job { key, socket, bytes: std::mem::take(&mut client.input), count: 0 });
            }
        }
        self.share_out(&mut jobs, |job| {
            READ_BUFFER.with_borrow_mut(|buffer| {
                let count = job.socket.read(buffer).unwrap_or(0);
                job.bytes.extend_from_slice(&buffer[..count]);
                job.count = count as u64;
            })
        });
        for Job { key, socket, bytes, count } in jobs {
            self[key].socket = Some(socket);
            self[key].input = bytes;
            if count > 0 {
                self[key].state.insert(State::READ_AHEAD);
                self.note_read(core, key, count as usize);
                core.stats.threaded_reads += 1;
            }
        }
    }

    pub(super) fn write_in_threads(&mut self, core: &mut Core, keys: &[ClientKey], durable: u64) {
        if self.io_threads.is_none() || keys.len() < LEAST_SOCKETS {
            return;
        }
        let others = State::FOLLOWER | State::PRIMARY | State::EXECUTING | State::CLOSED | State::CONGESTED;
        let mut jobs = Vec::<Job<Output>>::with_capacity(keys.len());
        for &key in keys {
            if self.get(key).is_some_and(|it| !it.is(others) && it.write_offset <= durable)
                && !waits_for_request(&self[key], core)
                && !self.is_backed_up(core, key)
                && let Some(socket) = self[key].socket.take()
            {
                jobs.push(Job { key, socket, bytes: std::mem::take(&mut self[key].output), count: 0 });
            }
        }
        self.share_out(&mut jobs, |job| _ = job.bytes.send(&mut job.socket, &mut job.count));
        for Job { key, socket, bytes, count } in jobs {
            self[key].socket = Some(socket);
            self[key].output = bytes;
            self.note_written(core, key, count);
            core.stats.threaded_writes += 1;
        }
    }
}

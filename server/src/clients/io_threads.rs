//! `io-threads`: the reads of a turn, and later its writes, are shared among threads while no command runs.
//!
//! This only gets ahead of the engine's own reads and writes. A socket that has failed or ended does so again there,
//! and is dealt with there.

use super::{ClientKey, Output, State, input::READ_SIZE};
use crate::{engine::Engine, net::Socket};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder, prelude::*};
use std::cell::RefCell;

/// Waking the threads costs about as much as a few system calls.
const LEAST_SOCKETS: usize = 4;

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

/// The calling thread counts as one of them.
pub fn start_io_threads(count: usize) -> Result<Option<ThreadPool>, ThreadPoolBuildError> {
    let builder = ThreadPoolBuilder::new().num_threads(count).use_current_thread().thread_name(|_| "io".into());
    (count > 1).then(|| builder.build()).transpose()
}

/// What a thread borrows of a client.
struct Job<T> {
    key: ClientKey,
    socket: Socket,
    bytes: T,
    count: u64,
}

impl Engine {
    fn share_out<T: Send>(&self, jobs: &mut [Job<T>], work: impl Fn(&mut Job<T>) + Send + Sync) {
        self.io_threads.iter().for_each(|threads| threads.install(|| jobs.par_iter_mut().for_each(&work)));
    }

    pub(super) fn read_in_threads(&mut self) {
        if self.io_threads.is_none() || self.clients.queued.len() < LEAST_SOCKETS {
            return;
        }
        let others = State::PRIMARY | State::IMPORT | State::EXECUTING | State::CLOSED | State::READ_AHEAD;
        let mut jobs = Vec::with_capacity(self.clients.queued.len());
        for &key in &self.clients.queued {
            if let Some(client) = self.clients.all.get_mut(key).filter(|it| it.is(State::READABLE) && !it.is(others))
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
            (self.clients[key].socket, self.clients[key].input) = (Some(socket), bytes);
            if count > 0 {
                self.clients[key].state.insert(State::READ_AHEAD);
                self.note_read(key, count as usize);
                self.stats.threaded_reads += 1;
            }
        }
    }

    pub(super) fn write_in_threads(&mut self, keys: &[ClientKey]) {
        if self.io_threads.is_none() || keys.len() < LEAST_SOCKETS {
            return;
        }
        let others = State::FOLLOWER | State::PRIMARY | State::EXECUTING | State::CLOSED | State::CONGESTED;
        let (durable, mut jobs) = (self.acknowledgeable_offset(), Vec::<Job<Output>>::with_capacity(keys.len()));
        for &key in keys {
            if self.clients.get(key).is_some_and(|it| !it.is(others) && it.write_offset <= durable)
                && !self.is_backed_up(key)
                && let Some(socket) = self.clients[key].socket.take()
            {
                jobs.push(Job { key, socket, bytes: std::mem::take(&mut self.clients[key].output), count: 0 });
            }
        }
        self.share_out(&mut jobs, |job| _ = job.bytes.send(&mut job.socket, &mut job.count));
        for Job { key, socket, bytes, count } in jobs {
            (self.clients[key].socket, self.clients[key].output) = (Some(socket), bytes);
            self.note_written(key, count);
            self.stats.threaded_writes += 1;
        }
    }
}

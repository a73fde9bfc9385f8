//! One turn of the engine: wait for sockets, run what clients sent, make it durable, and only then reply.

use super::{Engine, clock::thread_cpu_micros};
use crate::{clients::State, net::Source};
use std::time::Duration;

impl Engine {
    pub(super) fn turn(&mut self) {
        let began = (self.settings.latency_threshold > 0).then(thread_cpu_micros);
        self.poll_sockets(self.time_to_wait());
        self.db.now = self.clock.unix_millis();
        self.end_pause_if_due();
        self.serve_queued_clients();
        self.advance_failover();
        self.poll_upstream();
        self.poll_cluster();
        self.poll_sentinel();
        self.stop_if_signalled();
        self.do_chores();
        self.serve_ready_keys();
        self.trim_leftovers();
        if !self.move_has_the_snapshot() {
            self.advance_snapshot();
        }
        self.free_garbage();
        self.request_acknowledgements();
        self.write_aof();
        self.advance_moves();
        self.retry_postponed_clients();
        self.end_waits();
        self.send_broadcast_invalidations();
        self.send_output();
        self.trim_log();
        self.publish_readiness();
        if let Some(began) = began {
            self.note_latency("event-loop-cpu", thread_cpu_micros().saturating_sub(began));
        }
    }

    fn retry_postponed_clients(&mut self) {
        if self.clients.postponed_count() == 0 || self.even_holder_must_wait() || self.routes_hold_requests() {
            return;
        }
        if !self.pause.is_held() {
            self.clients.release_postponed();
        } else if let Some(holder) = self.holder() {
            self.clients.release(holder);
        }
    }

    /// Answers clients in the middle of long work. Admission refuses whatever would touch the data.
    pub fn breathe(&mut self, wait: Duration) {
        if self.reentered {
            return;
        }
        let outer = (std::mem::take(&mut self.nesting), self.applying, self.db.now, self.db.reading);
        (self.reentered, self.applying) = (true, false);
        self.poll_sockets(if self.clients.has_queued() { Duration::ZERO } else { wait });
        self.serve_queued_clients();
        self.poll_cluster();
        self.write_aof();
        self.send_output();
        self.publish_readiness();
        self.reentered = false;
        (self.nesting, self.applying, self.db.now, self.db.reading) = outer;
        if self.persistence.loading.is_some() && self.background.take_termination() {
            log::warn!("Received a signal to stop while loading");
            self.exit();
        }
    }

    fn time_to_wait(&self) -> Duration {
        let can_snapshot = !self.move_has_the_snapshot() && self.snapshot_can_advance();
        if self.clients.has_queued() || self.chores.is_behind() || can_snapshot {
            return Duration::ZERO;
        }
        let deadlines = [
            Some(self.chores.next_tick),
            self.blocking.next_deadline(),
            self.pause.next_deadline(),
            self.cluster_deadline(),
            self.sentinel_deadline(),
        ];
        let next = deadlines.into_iter().flatten().min().unwrap_or(0);
        Duration::from_millis(next.saturating_sub(self.clock.millis()))
    }

    fn poll_sockets(&mut self, wait: Duration) {
        let events = self.net.poll(wait);
        self.clock.synchronize();
        for event in &events {
            match Source::of(event.token()) {
                Source::Waker => {}
                Source::Listener(index) => self.accept_clients(index),
                Source::Client(key) => {
                    let Some(client) = self.clients.get_mut(key) else { continue };
                    let hung_up = event.is_read_closed() || event.is_error();
                    // A TLS session may need either direction to make progress in the other.
                    let is_tls = client.socket.as_ref().is_some_and(|socket| socket.is_tls());
                    if hung_up {
                        client.state.insert(State::HUNG_UP);
                    }
                    if event.is_writable() && client.is(State::CONGESTED) || is_tls {
                        client.state.remove(State::CONGESTED);
                        self.clients.queue_output(key);
                    }
                    if event.is_readable() || hung_up || is_tls {
                        self.clients[key].state.insert(State::READABLE);
                        self.clients.queue(key);
                    }
                }
            }
        }
        self.net.recycle(events);
    }
}

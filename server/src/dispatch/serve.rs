//! Giving each client that has input its turn.

use super::execute::{execute, execute_renamed};
use crate::{
    node::{Host, admission::streams_must_wait, receive_slots, replica::receive_from_primary},
    session::{
        clients::{ClientKey, State},
        take_input,
    },
};

/// Clients read into `buffer`, so that an idle one holds none.
pub fn serve_queued_clients(host: &mut impl Host, buffer: &mut [u8]) {
    let (sessions, core) = host.sessions();
    sessions.clients.read_in_threads(core);
    // One at a time, because a slow script serves the rest of the queue from inside this loop.
    for _ in 0..sessions.clients.queued_count() {
        if let Some(key) = host.sessions().0.clients.take_queued() {
            serve(host, key, buffer);
        }
    }
}

fn serve(host: &mut impl Host, key: ClientKey, buffer: &mut [u8]) {
    let cx = host.parts();
    let state = cx.sessions.clients[key].state;
    if state.intersects(State::PRIMARY | State::IMPORT) && streams_must_wait(&cx) {
        return cx.sessions.clients.postpone(key);
    }
    let count = cx.sessions.clients.read(cx.core, key, buffer);
    let input = &buffer[..count];
    cx.core.clock.tick();
    cx.sessions.clients[key].state.insert(State::EXECUTING);
    if state.contains(State::PRIMARY) {
        receive_from_primary(host, key, input);
    } else if state.contains(State::IMPORT) {
        receive_slots(host, key, input);
    } else if host.core().renames.is_empty() {
        take_input(host, key, input, execute);
    } else {
        take_input(host, key, input, execute_renamed);
    }
    let (sessions, core) = host.sessions();
    sessions.clients.finish_serving(core, key);
}

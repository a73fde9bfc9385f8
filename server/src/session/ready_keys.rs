//! Running a waiting request again when one of its keys changes, first come first served.

use super::{
    clients::{Blocked, ClientKey, PRESENT, State, Wait},
    host::{Host, as_client},
};
use russet_commands::args::{Args, borrowed};

#[inline(always)]
pub fn serve_ready_keys(host: &mut impl Host) {
    if host.sessions().0.blocking.has_ready_keys() {
        serve_until_none_is_ready(host);
    }
}

#[inline(never)]
fn serve_until_none_is_ready(host: &mut impl Host) {
    loop {
        let (sessions, core) = host.sessions();
        if !sessions.blocking.has_ready_keys() || core.request.is_interleaved() || sessions.pause.holds_writes() {
            return;
        }
        core.update_data_time();
        for (db, key) in sessions.blocking.take_ready_keys() {
            serve_waiters(host, db, &key);
        }
    }
}

fn serve_waiters(host: &mut dyn Host, db: usize, key: &[u8]) {
    let mut place = 0;
    loop {
        let (sessions, core) = host.sessions();
        let Some((their_db, client)) = sessions.blocking.waiter(key, place) else { return };
        let found = core.db.within(db, |db| db.peek(key).map(|entry| entry.kind()));
        let waiter = &sessions.clients[client];
        let request = match waiter.blocked.as_deref() {
            _ if their_db != db || waiter.is(State::CLOSED) => None,
            Some(Blocked { wait: Wait::Keys { kind, wakes_on_removal, .. }, request, .. }) => {
                (found == Some(*kind) || *wakes_on_removal).then(|| request.clone())
            }
            _ => None,
        };
        if !request.is_some_and(|request| retry(host, client, &borrowed(&request))) {
            place += 1;
        }
    }
}

/// Returns whether the client got its answer.
fn retry(host: &mut dyn Host, client: ClientKey, request: &Args) -> bool {
    host.sessions().0.blocking.begin_retry();
    as_client(host, client, |host| run_again(host, request));
    let (sessions, core) = host.sessions();
    sessions.blocking.end_retry()
        && sessions.blocking.unblock(&mut sessions.clients, client, core.clock.millis()).is_some()
}

fn run_again(host: &mut dyn Host, request: &Args) {
    let (sessions, core) = host.sessions();
    let Ok(row) = core.table.lookup(request) else { return };
    let reply_start = core.reply.bytes.len();
    let permitted = sessions.check_permissions(core, row, request, "toplevel");
    if permitted.is_err() {
        core.stats.commands[row.id].rejected += 1;
    }
    let outcome = permitted.and_then(|()| host.call(row, request));
    let (sessions, core) = host.sessions();
    if let Err(error) = outcome {
        core.reply_error(&error);
    }
    core.commit();
    sessions.clients.current_mut().output.holds.await_offset(PRESENT);
    if sessions.clients.current().is(State::REPLY_OFF) {
        core.reply.bytes.truncate(reply_start);
    }
}

//! One request of a client: its admission, and its end.

use super::hold::hold_reply;
use crate::{
    node::{
        Host, Parts,
        admission::{Admission, admit},
    },
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, owned},
    error,
    table::Row,
};

/// Runs the current client's request. Returns false when it must wait, and be tried again.
#[inline]
pub fn execute(host: &mut impl Host, args: &Args) -> bool {
    let row = host.core().table.lookup(args);
    execute_as(host, row, args)
}

/// [`execute`], on a server that has `rename-command`.
#[cold]
pub fn execute_renamed(host: &mut impl Host, args: &Args) -> bool {
    match host.core().renames.translate(args) {
        Ok(args) => execute(host, &args),
        Err(unknown) => execute_as(host, Err(unknown), args),
    }
}

#[inline]
fn execute_as(host: &mut impl Host, row: Outcome<&'static Row>, args: &Args) -> bool {
    let cx = &mut host.parts();
    let is_interleaved = cx.core.request.is_interleaved();
    if !is_interleaved {
        cx.core.update_data_time();
    }
    let reply_start = cx.core.reply.bytes.len();
    let state_before = cx.client().state;
    let known = row.as_ref().ok().copied();
    cx.client_mut().last_command = known;
    let mut has_run = None;
    match row.and_then(|row| Ok((row, admit(cx, row, args)?))) {
        Ok((_, Admission::Later)) => return false,
        Ok((row, Admission::Queue)) => queue(cx, row, args),
        Ok((row, Admission::Now)) => {
            has_run = Some((row, cx.core.log.writes_end()));
            if let Err(error) = host.call(row, args) {
                host.core().reply_error(&error);
            }
        }
        Err(error) => reject(cx, known, &error),
    }

    let cx = &mut host.parts();
    if !is_interleaved {
        cx.core.commit();
    }
    if cx.core.committed.holds_replies()
        && let Some((row, before)) = has_run
    {
        hold_reply(cx, row, args, before);
    }
    // A client that came through a Service finds the primary only by connecting again.
    if cx.core.request.take_read_only_refusal() && cx.node.is_shard_replica() {
        cx.sessions.clients.close_after_output(cx.sessions.clients.current_key());
    }
    if (state_before | cx.client().state).intersects(State::PER_REQUEST) {
        end_request(cx, known, state_before, reply_start);
    }
    true
}

fn queue(cx: &mut Parts, row: &'static Row, args: &Args) {
    let flags = cx.sessions.flags_of(row, args);
    cx.client_mut().transaction.get_or_insert_default().push(row, flags, owned(args));
    cx.core.reply.raw(b"+QUEUED\r\n");
}

#[cold]
fn reject(cx: &mut Parts, row: Option<&'static Row>, error: &Error) {
    if let Some(row) = row {
        cx.core.stats.commands[row.id].rejected += 1;
    }
    if row.is_some_and(|row| row.name == "exec") {
        cx.sessions.discard_transaction();
        return cx.core.reply_error(&error!("EXECABORT Transaction discarded because of: {}", error.cause()));
    }
    if let Some(transaction) = &mut cx.client_mut().transaction {
        transaction.refused = true;
    }
    cx.core.reply_error(error);
}

/// Applies CLIENT REPLY, and clears what lasts for one request.
fn end_request(cx: &mut Parts, row: Option<&Row>, before: State, reply_start: usize) {
    let name = row.map_or("", |row| row.name);
    let client = cx.sessions.clients.current_mut();
    let confirms_subscription = name.ends_with("subscribe");
    if client.is(State::REPLY_OFF | State::SKIP_REPLY) && !confirms_subscription {
        cx.core.reply.bytes.truncate(reply_start);
    }
    if before.contains(State::SKIP_REPLY) && name != "client|reply" {
        client.state.remove(State::SKIP_REPLY);
    }
    if client.transaction.is_none() && name != "client|caching" {
        client.state.remove(State::CACHING);
    }
    if client.transaction.is_none() && name != "asking" {
        client.state.remove(State::ASKING);
    }
}

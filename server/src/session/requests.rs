//! Cutting a client's input into requests, and the limits on what is left over.

use super::{
    clients::{ClientKey, READ_SIZE, State},
    host::{Host, as_client},
    ready_keys::serve_ready_keys,
    sessions::Sessions,
};
use crate::{
    base::{allocator::footprint, prefetch_keys},
    core::Core,
};
use russet_commands::{
    args::{ArgList, Args, is},
    error,
};
use russet_resp::{Limits, RequestParser};

const MAX_ARGUMENTS: usize = i32::MAX as usize;
/// For the requests of a client that has not logged in, and for its replies.
const STRANGER_LIMIT: usize = 1 << 20;
const TOO_LARGE: &[u8] = b"-OOM The request or the transaction does not fit the memory that clients may use. \
    Send less at once, or raise maxmemory-clients.\r\n";

/// Runs the requests that `fresh` completes. `execute` returns false for one that must wait, and be tried again.
pub fn take_input<H: Host>(host: &mut H, key: ClientKey, fresh: &[u8], execute: impl Fn(&mut H, &Args) -> bool) {
    let (sessions, core) = host.sessions();
    let client = &mut sessions.clients[key];
    let mut input = std::mem::take(&mut client.input);
    let mut consumed = client.consumed;
    let is_buffered = !input.is_empty();
    if is_buffered {
        input.extend_from_slice(fresh);
        client.running_input = footprint(input.capacity()) + client.parser.memory();
        sessions.clients.count_memory(core, key);
    }
    let used = run_requests(host, key, if is_buffered { &input[consumed..] } else { fresh }, execute);
    if is_buffered {
        consumed += used;
    } else {
        input.extend_from_slice(&fresh[used..]);
    }

    let (sessions, core) = host.sessions();
    let client = &mut sessions.clients[key];
    if consumed == input.len() || client.is(State::CLOSING) {
        input = Vec::new();
        consumed = 0;
    } else if consumed > input.len() / 2 {
        input.drain(..consumed);
        consumed = 0;
    }
    client.input = input;
    client.consumed = consumed;
    client.running_input = 0;
    enforce_input_limits(sessions, core, key);
}

/// Returns how many bytes it ran.
fn run_requests<H: Host>(host: &mut H, key: ClientKey, input: &[u8], execute: impl Fn(&mut H, &Args) -> bool) -> usize {
    let mut parser = std::mem::take(&mut host.sessions().0.clients[key].parser);
    let mut used = 0;
    let mut prefetched = 0;
    let began = host.core().clock.micros();
    loop {
        let (sessions, core) = host.sessions();
        let client = &sessions.clients[key];
        let rest = &input[used..];
        if rest.is_empty()
            || client.blocked.is_some()
            || sessions.clients.is_backed_up(core, key)
            || client.is(State::POSTPONED | State::CLOSING | State::CLOSED)
            || (used > 0 && sessions.clients.gives_way(core, key, began))
        {
            break;
        }
        let limits = Limits {
            max_arguments: MAX_ARGUMENTS,
            max_bulk_length: core.settings.max_bulk_length,
            authenticated: sessions.is_authenticated(&sessions.clients[key]),
            allow_inline: true,
        };
        let length = match parser.parse(rest, &limits) {
            Ok(Some(length)) => length,
            Ok(None) => break,
            Err(fault) => {
                as_client(host, key, |host| host.core().reply_error(&error!("ERR Protocol error: {fault}")));
                host.sessions().0.clients[key].state.insert(State::CLOSING);
                break;
            }
        };
        if used >= prefetched && length < rest.len() {
            prefetched = used + prefetch_keys(&core.db, sessions.clients[key].db, rest);
        }
        let mut args = ArgList::new();
        parser.arguments(rest).for_each(|arg| args.push(arg));
        match args.first() {
            None => {}
            // A web page can make a browser send these, with commands in the body.
            Some(name) if is(name, "post") || is(name, "host:") => sessions.clients.close(key),
            Some(_) => {
                if !as_client(host, key, |host| execute(host, &args)) {
                    host.sessions().0.clients.postpone(key);
                    break;
                }
                serve_ready_keys(host);
            }
        }
        used += length;
    }
    host.sessions().0.clients[key].parser = parser;
    used
}

fn enforce_input_limits(sessions: &mut Sessions, core: &mut Core, key: ClientKey) {
    let client = &sessions.clients[key];
    let unread = client.input.len() - client.consumed;
    let queued = client.transaction.as_ref().map_or(0, |queued| queued.memory);
    let is_over_limit = if sessions.is_authenticated(client) {
        unread + queued > core.settings.query_buffer_limit
    } else {
        (unread + queued).max(client.output.len()) > STRANGER_LIMIT
    };
    let unfinished = if client.parser.is_in_request() { unread + client.parser.memory() } else { 0 };
    if is_over_limit {
        tracing::warn!("Closing client {}, whose requests are over client-query-buffer-limit", client.id);
        core.stats.input_disconnections += 1;
        sessions.clients.close(key);
    } else if unfinished + queued > READ_SIZE && !sessions.clients.request_fits(core, key, unfinished + queued) {
        tracing::warn!("Closing client {}, whose request does not fit within maxmemory-clients", client.id);
        core.stats.evicted_clients += 1;
        sessions.clients.push_to(core, key, |reply| reply.raw(TOO_LARGE));
        let client = &mut sessions.clients[key];
        client.input = Vec::new();
        client.consumed = 0;
        client.parser = RequestParser::default();
        client.transaction = None;
        sessions.clients.close_after_output(key);
    }
}

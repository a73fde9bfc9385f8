//! The CLIENT command.

mod listing;
mod pause;
mod tracking;
mod words;

pub use words::checked_name;

use crate::{
    node::{Handler, Parts, waits::end_wait},
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, integer, is, keyword, text},
    commands, fail,
    table::bad_subcommand,
};
use words::on_or_off;

commands! {
    Handler:
    "client", -2, [], [];
    "client|caching", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::caching;
    "client|capa", -3, [NOSCRIPT LOADING STALE NO_AUTH CONNECTION], [] => capabilities;
    "client|getname", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => get_name;
    "client|getredir", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::redirection;
    "client|help", 2, [LOADING STALE CONNECTION], [];
    "client|hold-writes", -4, [ADMIN NOSCRIPT NO_MULTI STALE CONNECTION], [] => pause::hold_writes;
    "client|id", 2, [NOSCRIPT LOADING STALE CONNECTION], []
        => |cx, _| Ok(cx.core.reply.integer(cx.client().id as i64));
    "client|info", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => listing::info;
    "client|kill", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => listing::kill;
    "client|list", -2, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => listing::list;
    "client|no-evict", 3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], []
        => |cx, args| switch(cx, args, State::NO_EVICT);
    "client|no-touch", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => |cx, args| switch(cx, args, State::NO_TOUCH);
    "client|pause", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => pause::pause;
    "client|reply", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => reply;
    "client|setinfo", 4, [NOSCRIPT LOADING STALE CONNECTION], [], "all_nodes >all_succeeded" => set_info;
    "client|setname", 3, [NOSCRIPT LOADING STALE CONNECTION], [], "all_nodes >all_succeeded" => set_name;
    "client|tracking", -3, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::tracking;
    "client|trackinginfo", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::info;
    "client|unblock", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => unblock;
    "client|unpause", 2, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => pause::unpause;
}

/// As in Valkey, one that is not known is passed over.
fn capabilities(cx: &mut Parts, args: &Args) -> Outcome {
    if args[2..].iter().any(|name| is(name, "redirect")) {
        cx.client_mut().state.insert(State::REDIRECTS);
    }
    Ok(cx.core.reply.ok())
}

fn get_name(cx: &mut Parts, _: &Args) -> Outcome {
    Ok(cx.core.reply.bulk_or_null(Some(&cx.sessions.clients.current().name).filter(|name| !name.is_empty())))
}

fn set_name(cx: &mut Parts, args: &Args) -> Outcome {
    cx.client_mut().name = checked_name(args[2], "Client names")?;
    Ok(cx.core.reply.ok())
}

fn set_info(cx: &mut Parts, args: &Args) -> Outcome {
    let Some(index) = ["lib-name", "lib-ver"].iter().position(|name| is(args[2], name)) else {
        fail!("ERR Unrecognized option '{}'", excerpt(args[2]))
    };
    cx.client_mut().library[index] = checked_name(args[3], &text(args[2]))?;
    Ok(cx.core.reply.ok())
}

fn switch(cx: &mut Parts, args: &Args, state: State) -> Outcome {
    cx.client_mut().state.set(state, on_or_off(args[2])?);
    Ok(cx.core.reply.ok())
}

fn reply(cx: &mut Parts, args: &Args) -> Outcome {
    let state = &mut cx.client_mut().state;
    match &keyword(args[2])[..] {
        b"on" => state.remove(State::REPLY_OFF | State::SKIP_REPLY),
        b"off" => state.insert(State::REPLY_OFF),
        b"skip" => state.insert(State::SKIP_REPLY),
        _ => return Err(Error::SYNTAX),
    }
    Ok(cx.core.reply.ok())
}

fn unblock(cx: &mut Parts, args: &Args) -> Outcome {
    let error = match args[3..] {
        [] => None,
        [how] if is(how, "timeout") => None,
        [how] if is(how, "error") => Some(Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        [_] => fail!("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"),
        _ => return Err(bad_subcommand(args)),
    };
    let unblocked =
        cx.sessions.clients.by_id(integer(args[2])? as u64).is_some_and(|client| end_wait(cx, client, error.as_ref()));
    Ok(cx.core.reply.flag(unblocked))
}

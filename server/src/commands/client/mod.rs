//! The CLIENT command.

mod listing;
mod tracking;

use crate::{
    args::{Args, excerpt, integer, is, keyword, text},
    clients::State,
    engine::Engine,
    error::{Error, Outcome, fail, require},
    table::{commands, container, help},
};

commands! {
    "client", -2, [], [] => container;
    "client|caching", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::caching;
    "client|getname", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => get_name;
    "client|getredir", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::redirection;
    "client|help", 2, [LOADING STALE CONNECTION], [] => help;
    "client|hold-writes", -4, [ADMIN NOSCRIPT NO_MULTI STALE CONNECTION], [] => hold_writes;
    "client|id", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => |cx, _| Ok(cx.reply.integer(cx.client().id as i64));
    "client|info", 2, [NOSCRIPT LOADING STALE CONNECTION], []
        => |cx, _| Ok(cx.reply.text(cx.describe_client(cx.current) + "\n"));
    "client|kill", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => listing::kill;
    "client|list", -2, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => listing::list;
    "client|no-evict", 3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], []
        => |cx, args| switch(cx, args, State::NO_EVICT);
    "client|no-touch", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => |cx, args| switch(cx, args, State::NO_TOUCH);
    "client|pause", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => pause;
    "client|reply", 3, [NOSCRIPT LOADING STALE CONNECTION], [] => reply;
    "client|setinfo", 4, [NOSCRIPT LOADING STALE CONNECTION], [], "all_nodes >all_succeeded" => set_info;
    "client|setname", 3, [NOSCRIPT LOADING STALE CONNECTION], [], "all_nodes >all_succeeded" => set_name;
    "client|tracking", -3, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::tracking;
    "client|trackinginfo", 2, [NOSCRIPT LOADING STALE CONNECTION], [] => tracking::info;
    "client|unblock", -3, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => unblock;
    "client|unpause", 2, [ADMIN NOSCRIPT LOADING STALE CONNECTION], [] => unpause;
}

/// Text that can stand in CLIENT LIST.
pub fn checked_name(name: &[u8], what: &str) -> Outcome<String> {
    require!(
        name.iter().all(u8::is_ascii_graphic),
        "ERR {what} cannot contain spaces, newlines or special characters."
    );
    Ok(text(name).into_owned())
}

fn get_name(cx: &mut Engine, _: &Args) -> Outcome {
    Ok(cx.reply.bulk_or_null(Some(&cx.clients[cx.current].name).filter(|name| !name.is_empty())))
}

fn set_name(cx: &mut Engine, args: &Args) -> Outcome {
    cx.client_mut().name = checked_name(args[2], "Client names")?;
    Ok(cx.reply.ok())
}

fn set_info(cx: &mut Engine, args: &Args) -> Outcome {
    let Some(index) = ["lib-name", "lib-ver"].iter().position(|name| is(args[2], name)) else {
        fail!("ERR Unrecognized option '{}'", excerpt(args[2]))
    };
    cx.client_mut().library[index] = checked_name(args[3], &text(args[2]))?;
    Ok(cx.reply.ok())
}

fn on_or_off(arg: &[u8]) -> Outcome<bool> {
    if is(arg, "on") || is(arg, "off") { Ok(is(arg, "on")) } else { Err(Error::SYNTAX) }
}

fn switch(cx: &mut Engine, args: &Args, state: State) -> Outcome {
    cx.client_mut().state.set(state, on_or_off(args[2])?);
    Ok(cx.reply.ok())
}

fn reply(cx: &mut Engine, args: &Args) -> Outcome {
    let state = &mut cx.clients[cx.current].state;
    match &keyword(args[2])[..] {
        b"on" => state.remove(State::REPLY_OFF | State::SKIP_REPLY),
        b"off" => state.insert(State::REPLY_OFF),
        b"skip" => state.insert(State::SKIP_REPLY),
        _ => return Err(Error::SYNTAX),
    }
    Ok(cx.reply.ok())
}

fn pause(cx: &mut Engine, args: &Args) -> Outcome {
    let all = match args[3..] {
        [] => true,
        [mode] if is(mode, "all") || is(mode, "write") => is(mode, "all"),
        [_] => fail!("ERR CLIENT PAUSE mode must be WRITE or ALL"),
        _ => return Err(crate::table::bad_subcommand(args)),
    };
    cx.pause_clients(cx.timeout_in_millis(args[2])?, all);
    Ok(cx.reply.ok())
}

fn hold_writes(cx: &mut Engine, args: &Args) -> Outcome {
    let renews = match args[4..] {
        [] => false,
        [option] if is(option, "renew") => true,
        _ => return Err(Error::SYNTAX),
    };
    cx.hold_writes(args[2], cx.timeout_in_millis(args[3])?, renews)?;
    Ok(cx.reply.ok())
}

fn unpause(cx: &mut Engine, _: &Args) -> Outcome {
    cx.unpause_clients();
    Ok(cx.reply.ok())
}

fn unblock(cx: &mut Engine, args: &Args) -> Outcome {
    let error = match args[3..] {
        [] => None,
        [how] if is(how, "timeout") => None,
        [how] if is(how, "error") => Some(Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        [_] => fail!("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"),
        _ => return Err(crate::table::bad_subcommand(args)),
    };
    let unblocked =
        cx.clients.by_id(integer(args[2])? as u64).is_some_and(|client| cx.end_wait(client, error.as_ref()));
    Ok(cx.reply.flag(unblocked))
}

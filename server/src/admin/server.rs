//! The small commands on the server itself.

use crate::{
    base::version::{MODULE_VERSION, MODULES},
    base::version::{REDIS_VERSION, VERSION},
    node::{Handler, Parts},
    session::clients::State,
};
use russet_commands::{
    Outcome,
    args::{Args, at_least},
    commands, require,
    table::bad_subcommand,
};

commands! {
    Handler:
    "lolwut", -1, [READONLY FAST], []
        => |cx, _| Ok(cx.core.reply.text(format!("Russet {VERSION}, for Redis ver. {REDIS_VERSION}\n")));
    "module", -2, [], [];
    "module|help", 2, [LOADING STALE], [];
    "module|list", 2, [ADMIN NOSCRIPT], [] => list_modules;
    "monitor", 1, [ADMIN NOSCRIPT LOADING STALE], [] => monitor;
    "slowlog", -2, [], [];
    "slowlog|get", -2, [ADMIN LOADING STALE], [], "all_nodes" => slow_commands;
    "slowlog|help", 2, [LOADING STALE], [];
    "slowlog|len", 2, [ADMIN LOADING STALE], [], "all_nodes >agg_sum"
        => |cx, _| Ok(cx.core.reply.count(cx.sessions.slow_log.count()));
    "slowlog|reset", 2, [ADMIN LOADING STALE], [], "all_nodes >all_succeeded" => reset_slow_log;
    "time", 1, [LOADING STALE FAST], [] => time;
}

fn monitor(cx: &mut Parts, _: &Args) -> Outcome {
    require!(cx.can_wait(), "ERR MONITOR isn't allowed for DENY BLOCKING client");
    if !cx.client().is(State::MONITOR | State::FOLLOWER) {
        cx.client_mut().state.insert(State::MONITOR);
        cx.sessions.monitors.add(cx.sessions.clients.current_key());
        cx.core.reply.ok();
    }
    Ok(())
}

fn slow_commands(cx: &mut Parts, args: &Args) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [b"-1"] => usize::MAX,
        [count] => at_least(count, 0, "count should be greater than or equal to -1")?,
        _ => return Err(bad_subcommand(args)),
    };
    Ok(cx.sessions.slow_log.write_newest(&mut cx.core.reply, count))
}

fn reset_slow_log(cx: &mut Parts, _: &Args) -> Outcome {
    cx.sessions.slow_log.clear();
    Ok(cx.core.reply.ok())
}

fn time(cx: &mut Parts, _: &Args) -> Outcome {
    let micros = cx.sessions.unix_micros(cx.core);
    Ok(cx.core.reply.bulks([micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string())))
}

fn list_modules(cx: &mut Parts, _: &Args) -> Outcome {
    cx.core.reply.array(MODULES.len());
    for name in MODULES {
        cx.core.reply.map(4);
        cx.core.reply.field("name").bulk(name);
        cx.core.reply.field("ver").integer(MODULE_VERSION);
        cx.core.reply.field("path").bulk("");
        cx.core.reply.field("args").array(0);
    }
    Ok(())
}

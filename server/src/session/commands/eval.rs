//! EVAL and SCRIPT.

use crate::session::{
    host::{Host, HostHandler},
    lua::Kind,
    script_runner::{Call, kill_script, run_script, split_keys},
    scripts::in_lower_case,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, integer, is, is_async},
    commands, require,
};

commands! {
    HostHandler:
    "eval", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => eval;
    "eval_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => eval;
    "evalsha", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => eval_by_digest;
    "evalsha_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => eval_by_digest;
    "script", -2, [], [];
    "script|debug", 3, [NOSCRIPT SCRIPTING], [] => debug;
    "script|exists", -3, [NOSCRIPT SCRIPTING], [], "all_shards >agg_logical_and" => exists;
    "script|flush", -2, [NOSCRIPT SCRIPTING], [], "all_nodes >all_succeeded" => flush;
    "script|help", 2, [LOADING STALE SCRIPTING], [];
    "script|kill", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >one_succeeded"
        => kill;
    "script|load", 3, [NOSCRIPT STALE SCRIPTING], [], "all_nodes >all_succeeded"
        => load;
}

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

fn eval(host: &mut dyn Host, args: &Args) -> Outcome {
    split_keys(&args[2..], integer(args[2])?)?;
    let (sessions, core) = host.sessions();
    let digest = sessions.scripts.load(core, args[1], false)?;
    run(host, &digest, args)
}

fn eval_by_digest(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(args[1].len() == 40, "{NO_SCRIPT}");
    run(host, &in_lower_case(args[1]), args)
}

fn run(host: &mut dyn Host, digest: &str, args: &Args) -> Outcome {
    let (keys, arguments) = split_keys(&args[2..], integer(args[2])?)?;
    let scripts = &mut host.sessions().0.scripts;
    let script = scripts.take_for_use(digest).ok_or(NO_SCRIPT)?;
    let vm = scripts.vm()?;
    let call =
        Call { kind: Kind::Script, name: digest, body: &script.body, declared: script.declared, keys, arguments };
    run_script(host, &vm, call, args)
}

fn load(host: &mut dyn Host, args: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let digest = sessions.scripts.load(core, args[2], true)?;
    Ok(core.reply.bulk(digest))
}

fn kill(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    kill_script(sessions, core, Kind::Script)
}

fn exists(host: &mut dyn Host, args: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    core.reply.array(args.len() - 2);
    for digest in &args[2..] {
        core.reply.flag(sessions.scripts.contains(digest));
    }
    Ok(())
}

fn flush(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(is_async(&args[2..]).is_some(), "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    host.sessions().0.scripts.flush();
    Ok(host.core().reply.ok())
}

fn debug(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(is(args[2], "no"), "ERR Russet has no Lua debugger");
    Ok(host.core().reply.ok())
}

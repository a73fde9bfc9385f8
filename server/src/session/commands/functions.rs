//! FCALL and FUNCTION.

use crate::session::{
    host::{Host, HostHandler},
    libraries::library_name,
    lua::{Kind, unexpected},
    script_runner::{Call, compile_library, kill_script, load_library, run_script, split_keys},
};
use russet_commands::{
    Outcome,
    args::{Args, Options, excerpt, integer, is, is_async, keyword, text},
    commands, error, fail, glob, require,
    table::bad_subcommand,
};
use russet_format::{dump, rdb::encode};

commands! {
    HostHandler:
    "fcall", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => call;
    "fcall_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => call;
    "function", -2, [], [];
    "function|delete", 3, [WRITE NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => delete;
    "function|dump", 2, [NOSCRIPT SCRIPTING], [] => dump;
    "function|flush", -2, [WRITE NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => flush;
    "function|help", 2, [LOADING STALE SCRIPTING], [];
    "function|kill", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >one_succeeded"
        => kill;
    "function|list", -2, [NOSCRIPT SCRIPTING], [] => list;
    "function|load", -3, [WRITE DENYOOM NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => load;
    "function|restore", -3, [WRITE DENYOOM NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => restore;
    "function|stats", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >special" => stats;
}

fn call(host: &mut dyn Host, args: &Args) -> Outcome {
    let libraries = &mut host.sessions().0.libraries;
    let function = libraries.function(args[1]).cloned().ok_or_else(|| error!("ERR Function not found"))?;
    let vm = libraries.vm()?;
    let key_count = integer(args[2]).map_err(|_| error!("ERR Bad number of keys provided"))?;
    let (keys, arguments) = split_keys(&args[2..], key_count)?;
    let declared = Some(function.declared);
    let call = Call { kind: Kind::Function, name: &function.name, body: &function.body, declared, keys, arguments };
    run_script(host, &vm, call, args)
}

fn kill(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    kill_script(sessions, core, Kind::Function)
}

fn reply_to_change(host: &mut dyn Host) -> Outcome {
    host.core().db.dirty += 1;
    Ok(host.core().reply.ok())
}

fn load(host: &mut dyn Host, args: &Args) -> Outcome {
    let source = args[args.len() - 1];
    let options = &args[2..args.len() - 1];
    if let Some(option) = options.iter().find(|option| !is(option, "replace")) {
        return Err(unexpected("Unknown option given", option));
    }
    let name = library_name(source)?;
    let exists = host.sessions().0.libraries.by_name().contains_key(&name);
    require!(!options.is_empty() || !exists, "ERR Library '{name}' already exists");
    load_library(host, source)?;
    host.core().db.dirty += 1;
    Ok(host.core().reply.bulk(name))
}

fn delete(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(host.sessions().0.libraries.remove(&text(args[2])), "ERR Library not found");
    reply_to_change(host)
}

fn flush(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(args.len() <= 3, "{}", bad_subcommand(args));
    require!(is_async(&args[2..]).is_some(), "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    host.sessions().0.libraries.clear();
    reply_to_change(host)
}

fn dump(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let mut payload = Vec::new();
    for source in sessions.libraries.sources() {
        encode::function(&mut payload, source);
    }
    dump::seal(&mut payload, encode::BASE_VERSION);
    Ok(core.reply.bulk(payload))
}

fn restore(host: &mut dyn Host, args: &Args) -> Outcome {
    require!(args.len() <= 4, "{}", bad_subcommand(args));
    let policy = keyword(args.get(3).map_or(b"append", |policy| policy));
    require!(
        matches!(&policy[..], b"append" | b"replace" | b"flush"),
        "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."
    );
    let sources = dump::decode_functions(args[2]).map_err(|fault| error!("ERR {fault}"))?;
    let restored = sources.iter().map(|source| compile_library(host, source)).collect::<Outcome<_>>()?;
    let libraries = &mut host.sessions().0.libraries;
    let mut changed = libraries.clone();
    if &policy[..] == b"flush" {
        for name in libraries.by_name().keys() {
            changed.remove(name);
        }
    }
    changed.add(restored, &policy[..] == b"replace")?;
    *libraries = changed;
    reply_to_change(host)
}

fn list(host: &mut dyn Host, args: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let mut options = Options(&args[2..]);
    let mut with_code = false;
    let mut pattern = None;
    while let Ok(word) = options.value() {
        match &keyword(word)[..] {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => glob::check_cost(
                pattern.insert(options.value().map_err(|_| error!("ERR library name argument was not given"))?),
            )?,
            _ => fail!("ERR Unknown argument {}", excerpt(word)),
        }
    }
    let all = sessions.libraries.by_name().values();
    let libraries: Vec<_> = all
        .filter(|library| pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, library.name.as_bytes())))
        .collect();
    core.reply.array(libraries.len());
    for library in libraries {
        core.reply.map(3 + usize::from(with_code));
        core.reply.field("library_name").bulk(&library.name);
        core.reply.field("engine").bulk("LUA");
        core.reply.field("functions").array(library.functions.len());
        for function in &library.functions {
            core.reply.map(3);
            core.reply.field("name").bulk(&function.name);
            core.reply.field("description").bulk_or_null(function.description.as_ref());
            core.reply.field("flags").set(function.declared.names().len());
            function.declared.names().into_iter().for_each(|name| core.reply.status(name));
        }
        if with_code {
            core.reply.field("library_code").bulk(&library.source);
        }
    }
    Ok(())
}

fn stats(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    core.reply.map(2);
    core.reply.field("running_script");
    match &sessions.running_script {
        Some(run) if run.kind == Kind::Script => return Err(run.busy_error()),
        Some(run) => {
            core.reply.map(3);
            core.reply.field("name").bulk(&run.name);
            core.reply.field("command").bulks(&run.request);
            core.reply.field("duration_ms").integer((core.clock.millis() - run.began) as i64);
        }
        None => core.reply.null(),
    }
    core.reply.field("engines").map(1);
    core.reply.field("LUA").map(2);
    core.reply.field("libraries_count").count(sessions.libraries.by_name().len());
    Ok(core.reply.field("functions_count").count(sessions.libraries.function_count()))
}

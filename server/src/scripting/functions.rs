//! FCALL and the FUNCTION command.

use super::{
    registry::{self, Registry},
    run::{Call, Kind},
    split_keys, unexpected,
};
use crate::{
    args::{Args, Options, excerpt, integer, is, keyword, text},
    commands::is_async,
    engine::Engine,
    error::{Outcome, error, fail, require},
    glob,
    table::{bad_subcommand, commands, container, help},
};
use russet_format::{dump, rdb::encode};

commands! {
    "fcall", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING MAY_REPLICATE], [counted(2, 1, RW | ACCESS | UPDATE)]
        => call;
    "fcall_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS SCRIPTING], [counted(2, 1, RO | ACCESS)]
        => call;
    "function", -2, [], [] => container;
    "function|delete", 3, [WRITE NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => delete;
    "function|dump", 2, [NOSCRIPT SCRIPTING], [] => dump;
    "function|flush", -2, [WRITE NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => flush;
    "function|help", 2, [LOADING STALE SCRIPTING], [] => help;
    "function|kill", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >one_succeeded"
        => |cx, _| cx.kill_script(Kind::Function);
    "function|list", -2, [NOSCRIPT SCRIPTING], [] => list;
    "function|load", -3, [WRITE DENYOOM NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => load;
    "function|restore", -3, [WRITE DENYOOM NOSCRIPT SCRIPTING], [], "all_shards >all_succeeded" => restore;
    "function|stats", 2, [NOSCRIPT ALLOW_BUSY SCRIPTING], [], "all_shards >special" => stats;
}

fn call(cx: &mut Engine, args: &Args) -> Outcome {
    let registry = &cx.scripting.functions;
    let (function, vm) =
        registry.named(args[1]).cloned().zip(registry.vm.clone()).ok_or_else(|| error!("ERR Function not found"))?;
    let (keys, arguments) =
        split_keys(&args[2..], integer(args[2]).map_err(|_| error!("ERR Bad number of keys provided"))?)?;
    cx.run_script(
        &vm,
        Call {
            kind: Kind::Function,
            name: &function.name,
            body: &function.body,
            declared: Some(function.declared),
            keys,
            arguments,
        },
        args,
    )
}

fn changed(cx: &mut Engine) -> Outcome {
    cx.db.dirty += 1;
    Ok(cx.reply.ok())
}

fn load(cx: &mut Engine, args: &Args) -> Outcome {
    let (source, options) = (args[args.len() - 1], &args[2..args.len() - 1]);
    options
        .iter()
        .find(|option| !is(option, "replace"))
        .map_or(Ok(()), |option| Err(unexpected("Unknown option given", option)))?;
    let (name, _) = registry::parse(source)?;
    require!(
        !options.is_empty() || !cx.scripting.functions.libraries.contains_key(&name),
        "ERR Library '{name}' already exists"
    );
    cx.load_library(source)?;
    cx.db.dirty += 1;
    Ok(cx.reply.bulk(name))
}

fn delete(cx: &mut Engine, args: &Args) -> Outcome {
    require!(cx.scripting.functions.remove(&text(args[2])), "ERR Library not found");
    changed(cx)
}

fn flush(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args.len() <= 3, "{}", bad_subcommand(args));
    require!(is_async(&args[2..]).is_some(), "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    cx.scripting.functions = Registry::default();
    changed(cx)
}

fn dump(cx: &mut Engine, _: &Args) -> Outcome {
    let mut payload = Vec::new();
    cx.scripting.functions.libraries.values().for_each(|library| encode::function(&mut payload, &library.source));
    dump::seal(&mut payload, encode::BASE_VERSION);
    Ok(cx.reply.bulk(payload))
}

fn restore(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args.len() <= 4, "{}", bad_subcommand(args));
    let policy = keyword(args.get(3).map_or(b"append", |policy| policy));
    require!(
        matches!(&policy[..], b"append" | b"replace" | b"flush"),
        "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."
    );
    let sources = dump::decode_functions(args[2]).map_err(|fault| error!("ERR {fault}"))?;
    let libraries = sources.iter().map(|source| cx.compile_library(source)).collect::<Outcome<_>>()?;
    let mut registry = cx.scripting.functions.clone();
    cx.scripting
        .functions
        .libraries
        .keys()
        .filter(|_| &policy[..] == b"flush")
        .for_each(|name| _ = registry.remove(name));
    registry.add(libraries, &policy[..] == b"replace")?;
    cx.scripting.functions = registry;
    changed(cx)
}

fn list(cx: &mut Engine, args: &Args) -> Outcome {
    let (mut options, mut with_code, mut pattern) = (Options(&args[2..]), false, None);
    while let Ok(word) = options.value() {
        match &keyword(word)[..] {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => glob::check_cost(
                pattern.insert(options.value().map_err(|_| error!("ERR library name argument was not given"))?),
            )?,
            _ => fail!("ERR Unknown argument {}", excerpt(word)),
        }
    }
    let all = cx.scripting.functions.libraries.values();
    let libraries: Vec<_> = all
        .filter(|library| pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, library.name.as_bytes())))
        .collect();
    cx.reply.array(libraries.len());
    for library in libraries {
        cx.reply.map(3 + usize::from(with_code));
        cx.reply.field("library_name").bulk(&library.name);
        cx.reply.field("engine").bulk("LUA");
        cx.reply.field("functions").array(library.functions.len());
        for function in &library.functions {
            cx.reply.map(3);
            cx.reply.field("name").bulk(&function.name);
            cx.reply.field("description").bulk_or_null(function.description.as_ref());
            cx.reply.field("flags").set(function.declared.names().len());
            function.declared.names().into_iter().for_each(|name| cx.reply.status(name));
        }
        if with_code {
            cx.reply.field("library_code").bulk(&library.source);
        }
    }
    Ok(())
}

fn stats(cx: &mut Engine, _: &Args) -> Outcome {
    cx.reply.map(2);
    cx.reply.field("running_script");
    match &cx.scripting.running {
        Some(run) if run.kind == Kind::Script => return Err(run.busy_error()),
        Some(run) => {
            cx.reply.map(3);
            cx.reply.field("name").bulk(&run.name);
            cx.reply.field("command").bulks(&run.request);
            cx.reply.field("duration_ms").integer((cx.clock.millis() - run.began) as i64);
        }
        None => cx.reply.null(),
    }
    cx.reply.field("engines").map(1);
    cx.reply.field("LUA").map(2);
    cx.reply.field("libraries_count").count(cx.scripting.functions.libraries.len());
    Ok(cx.reply.field("functions_count").count(cx.scripting.functions.count()))
}

//! The COMMAND command, which shows the command table.

use crate::node::{Handler, Parts};
use russet_commands::{
    Error, Outcome,
    args::{Args, is},
    commands, error, glob, require,
    table::{
        Flags, Row, Table,
        keys::{self, KeySpec, Place},
    },
};
use russet_resp::Reply;

commands! {
    Handler:
    "command", -1, [LOADING STALE CONNECTION], [] => info;
    "command|count", 2, [LOADING STALE CONNECTION], []
        => |cx, _| Ok(cx.core.reply.count(cx.core.table.top_level().count()));
    "command|docs", -2, [LOADING STALE CONNECTION], [] => docs;
    "command|getkeys", -3, [LOADING STALE CONNECTION], [] => get_keys;
    "command|getkeysandflags", -3, [LOADING STALE CONNECTION], [] => get_keys;
    "command|help", 2, [LOADING STALE CONNECTION], [];
    "command|info", -2, [LOADING STALE CONNECTION], [] => info;
    "command|list", -2, [LOADING STALE CONNECTION], [] => list;
}

fn named_or_all(table: &Table, args: &Args) -> Vec<Option<&'static Row>> {
    if args.len() > 2 {
        args[2..].iter().map(|name| table.named(name)).collect()
    } else {
        table.top_level().map(Some).collect()
    }
}

fn info(cx: &mut Parts, args: &Args) -> Outcome {
    let rows = named_or_all(cx.core.table, args);
    cx.core.reply.array(rows.len());
    for row in rows {
        match row {
            Some(row) => describe(&mut cx.core.reply, row),
            None => cx.core.reply.null(),
        }
    }
    Ok(())
}

fn statuses(reply: &mut Reply, words: Vec<impl AsRef<[u8]>>) {
    reply.set(words.len());
    words.into_iter().for_each(|word| reply.status(word));
}

fn describe(reply: &mut Reply, row: &Row) {
    reply.array(10);
    reply.field(row.name).integer(row.arity.into());
    statuses(
        reply,
        row.flags.names().into_iter().chain(row.has_movable_keys().then(|| "movablekeys".into())).collect(),
    );
    row.legacy_key_range().into_iter().for_each(|number| reply.integer(number));
    statuses(reply, row.flags.categories().map(|name| format!("@{name}")).collect());
    let tip = |word: &str| {
        word.strip_prefix('>').map_or(format!("request_policy:{word}"), |merge| format!("response_policy:{merge}"))
    };
    reply.set(row.routing.split_whitespace().count());
    row.routing.split_whitespace().for_each(|word| reply.bulk(tip(word)));
    reply.set(row.keys.len());
    row.keys.iter().for_each(|spec| describe_keys(reply, spec));
    reply.set(row.subcommands().len());
    row.subcommands().into_iter().for_each(|row| describe(reply, row));
}

fn describe_keys(reply: &mut Reply, spec: &KeySpec) {
    let part = |reply: &mut Reply, name: &str, kind: &str, word: Option<&str>, numbers: &[(&str, isize)]| {
        reply.field(name).map(2);
        reply.field("type").bulk(kind);
        reply.field("spec").map(numbers.len() + usize::from(word.is_some()));
        word.into_iter().for_each(|word| reply.field("keyword").bulk(word));
        numbers.iter().for_each(|(name, number)| reply.field(name).integer(*number as i64));
    };
    reply.map(3);
    statuses(reply.field("flags"), keys::flag_names(spec.flags));
    match spec.place {
        Place::Range { first: index, .. } | Place::Counted { index, .. } => {
            part(reply, "begin_search", "index", None, &[("index", index as isize)])
        }
        Place::After { word, from, .. } => part(reply, "begin_search", "keyword", Some(word), &[("startfrom", from)]),
        Place::Hidden => part(reply, "begin_search", "unknown", None, &[]),
    }
    match spec.place {
        Place::Range { last, step, .. } => {
            part(reply, "find_keys", "range", None, &[("lastkey", last), ("keystep", step as isize), ("limit", 0)])
        }
        Place::After { last, limit, .. } => {
            part(reply, "find_keys", "range", None, &[("lastkey", last), ("keystep", 1), ("limit", limit as isize)])
        }
        Place::Counted { step, .. } => {
            part(reply, "find_keys", "keynum", None, &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)])
        }
        Place::Hidden => part(reply, "find_keys", "unknown", None, &[]),
    }
}

fn docs(cx: &mut Parts, args: &Args) -> Outcome {
    fn document(reply: &mut Reply, rows: Vec<&Row>) {
        reply.map(rows.len());
        for row in rows {
            let subcommands = row.subcommands();
            reply.field(row.name).map(1 + usize::from(!subcommands.is_empty()));
            reply.field("group").bulk(row.group);
            if !subcommands.is_empty() {
                document(reply.field("subcommands"), subcommands);
            }
        }
    }
    Ok(document(&mut cx.core.reply, named_or_all(cx.core.table, args).into_iter().flatten().collect()))
}

fn list(cx: &mut Parts, args: &Args) -> Outcome {
    let mut rows: Vec<_> = cx.core.table.all().collect();
    match args[2..] {
        [] => {}
        [word, filter, _] if is(word, "filterby") && is(filter, "module") => rows.clear(),
        [word, filter, name] if is(word, "filterby") && is(filter, "aclcat") => {
            rows.retain(|row| row.is(Flags::category(name).unwrap_or_default()))
        }
        [word, filter, pattern] if is(word, "filterby") && is(filter, "pattern") => {
            glob::check_cost(pattern)?;
            rows.retain(|row| glob::matches_ignoring_case(pattern, row.name.as_bytes()));
        }
        _ => return Err(Error::SYNTAX),
    }
    Ok(cx.core.reply.bulks(rows.into_iter().map(|row| row.name)))
}

fn get_keys(cx: &mut Parts, args: &Args) -> Outcome {
    let request = &args[2..];
    let with_flags = !is(args[1], "getkeys");
    let row = cx.core.table.lookup(request).map_err(|_| error!("ERR Invalid command specified"))?;
    require!(row.keys.iter().any(|spec| spec.flags & keys::NOT_KEY == 0), "ERR The command has no key arguments");
    row.check_arity(request).map_err(|_| error!("ERR Invalid number of arguments specified for command"))?;
    let found = row.find_keys(request);
    require!(
        (row.key_counts_fit(request) && !found.is_empty()) || row.is(Flags::NO_MANDATORY_KEYS),
        "ERR Invalid arguments specified for command"
    );
    cx.core.reply.array(found.len());
    for (index, flags) in found {
        if with_flags {
            cx.core.reply.array(2);
            cx.core.reply.bulk(request[index]);
            statuses(&mut cx.core.reply, keys::flag_names(flags));
        } else {
            cx.core.reply.bulk(request[index]);
        }
    }
    Ok(())
}

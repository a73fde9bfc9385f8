//! The DEBUG command, for tests. It is off unless `enable-debug-command` says otherwise.

use crate::{
    base::random_id,
    node::{Host, HostHandler, Parts, snapshots, transitions::fork_log},
    persistence::digest,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, count, double, integer, is, keyword, text},
    commands,
    data::encoding,
    error, fail, require,
    table::bad_subcommand,
    values,
};
use russet_resp::Reply;
use russet_store::{AccessPolicy, Entry, Event};
use std::time::Duration;

commands! {
    HostHandler:
    "debug", -2, [ADMIN NOSCRIPT LOADING STALE], [] => debug;
}

const HELP: [&str; 3] = [
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "CHANGE-REPL-ID DIGEST DIGEST-VALUE ERROR LOADAOF LOG OBJECT PAUSE-CRON POPULATE PROTOCOL RELOAD REPLICATE SET-ACTIVE-EXPIRE SET-DISABLE-DENY-SCRIPTS SLEEP",
    "With no effect, as Russet lacks what they tune: DICT-RESIZING QUICKLIST-PACKED-THRESHOLD REPLYBUFFER SET-SKIP-CHECKSUM-VALIDATION",
];

fn debug(host: &mut dyn Host, args: &Args) -> Outcome {
    let cx = &mut host.parts();
    require!(
        cx.core.settings.permit_debug.allows(cx.client().is_local()),
        "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it from a local connection, otherwise you need to set this option in the configuration file, and then restart the server."
    );
    let name = keyword(args[1]);
    require!(
        !cx.sessions.is_running_script() || matches!(&name[..], b"protocol" | b"sleep" | b"set-active-expire"),
        "ERR This Redis command is not allowed from script"
    );
    let touches_data = matches!(&name[..], b"reload" | b"loadaof" | b"populate" | b"replicate" | b"change-repl-id");
    require!(!touches_data || cx.unready_reason().is_none(), "LOADING Redis is loading the dataset in memory");
    match (&name[..], &args[2..]) {
        (b"help", []) => {
            cx.core.reply.array(HELP.len());
            return Ok(HELP.into_iter().for_each(|line| cx.core.reply.status(line)));
        }
        (b"digest", []) => {
            let digest = digest::of_keyspace(&mut cx.core.db, |entry| Some(digest::of_value(entry)));
            return Ok(cx.core.reply.status(hex::encode(digest)));
        }
        (b"digest-value", keys) => {
            cx.core.reply.array(keys.len());
            return Ok(keys.iter().for_each(|key| {
                cx.core.reply.status(hex::encode(cx.core.db.stored(key).map(digest::of_value).unwrap_or_default()))
            }));
        }
        (b"error", [message]) => return Ok(cx.core.reply.error(message)),
        (b"object", [key]) => return object(cx, key),
        (b"protocol", [kind]) => return protocol(&mut cx.core.reply, kind),
        (b"change-repl-id", []) => {
            fork_log(cx, random_id());
            cx.core.log.forget_ancestors();
        }
        (b"loadaof", []) => snapshots::reload(host, true, true).map_err(|fault| error!("ERR {fault:#}"))?,
        (b"log", [message]) => tracing::warn!("DEBUG LOG: {}", text(message)),
        (b"pause-cron", [flag]) => cx.node.chores_mut().pause_ticks(integer(flag)? != 0),
        (b"populate", [amount, rest @ ..]) if rest.len() <= 2 => populate(cx, count(amount)?, rest)?,
        (b"reload", options) => reload(host, options)?,
        (b"replicate", command @ [_, ..]) => cx.core.effects.log(command),
        (b"set-active-expire", [flag]) => cx.node.chores_mut().enable_sweep(integer(flag)? != 0),
        (b"set-disable-deny-scripts", [flag]) => cx.sessions.scripts.allow_debug(integer(flag)? != 0),
        (b"sleep", [seconds]) => std::thread::sleep(Duration::try_from_secs_f64(double(seconds)?).unwrap_or_default()),
        (
            b"dict-resizing" | b"quicklist-packed-threshold" | b"replybuffer" | b"set-skip-checksum-validation",
            [_, ..],
        ) => {}
        _ => return Err(bad_subcommand(args)),
    }
    Ok(host.core().reply.ok())
}

fn reload(host: &mut dyn Host, options: &Args) -> Outcome {
    let has = |word: &str| options.iter().any(|option| is(option, word));
    require!(
        options.iter().all(|option| ["merge", "noflush", "nosave"].iter().any(|word| is(option, word))),
        "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options."
    );
    snapshots::write_now(&mut host.parts(), !has("nosave"), false)
        .and_then(|()| snapshots::reload(host, false, !has("noflush")))
        .map_err(|fault| error!("ERR {fault:#}"))
}

fn populate(cx: &mut Parts, amount: usize, options: &Args) -> Outcome {
    let prefix = options.first().map_or(&b"key"[..], |prefix| prefix);
    let size = options.get(1).map_or(Ok(0), |size| count(size))?;
    require!(
        size <= cx.core.limits.longest_string(false),
        "ERR string exceeds maximum allowed size (proto-max-bulk-len)"
    );
    for number in 0..amount {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        value.resize(if size == 0 { value.len() } else { size }, 0);
        if cx.core.db.get(&key).is_none() {
            cx.core.db.put(Entry::string(&key, &value, None), Event::SILENT);
        }
    }
    Ok(())
}

fn object(cx: &mut Parts, key: &[u8]) -> Outcome {
    let entry = cx.core.db.stored(key).ok_or(Error::NO_KEY)?;
    // A payload has a type byte, a version and a checksum around the value.
    let length = values::dump(entry.value()).len() - 11;
    let idle = AccessPolicy::idle_seconds(entry.access(), cx.core.db.now);
    Ok(cx.core.reply.status(format!(
        "Value at:0 refcount:1 encoding:{} serializedlength:{length} lru:{} lru_seconds_idle:{idle}",
        encoding(entry),
        entry.access()
    )))
}

/// The sample of each reply type that client libraries test themselves against.
fn protocol(reply: &mut Reply, kind: &[u8]) -> Outcome {
    match &keyword(kind)[..] {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.integer(12345),
        b"double" => reply.double_text("3.141"),
        b"bignum" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"null" => reply.null(),
        b"true" | b"false" => reply.boolean(is(kind, "true")),
        b"verbatim" => reply.text("This is a verbatim\nstring"),
        b"array" | b"set" => {
            if is(kind, "set") {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.integer(number));
        }
        b"map" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"attrib" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"push" => {
            require!(reply.is_resp3(), "ERR RESP2 is not supported by this command");
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.field("server-cpu-usage").integer(42);
        }
        _ => fail!(
            "ERR Wrong protocol type name. Please use one of the following: string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false"
        ),
    }
    Ok(())
}

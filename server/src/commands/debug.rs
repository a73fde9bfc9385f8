//! The DEBUG command, for tests. It is off unless `enable-debug-command` says otherwise.

use super::keys::encoding;
use crate::{
    args::{Args, count, double, integer, is, keyword, text},
    engine::{Engine, random_id},
    error::{Error, Outcome, error, fail, require},
    persistence::{digest, values},
    table::{bad_subcommand, commands},
};
use russet_resp::Reply;
use russet_store::{AccessPolicy, Entry, Event};
use std::time::Duration;

commands! {
    "debug", -2, [ADMIN NOSCRIPT LOADING STALE], [] => debug;
}

const HELP: [&str; 3] = [
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "CHANGE-REPL-ID DIGEST DIGEST-VALUE ERROR LOADAOF LOG OBJECT PAUSE-CRON POPULATE PROTOCOL RELOAD REPLICATE SET-ACTIVE-EXPIRE SET-DISABLE-DENY-SCRIPTS SLEEP",
    "With no effect, as Russet lacks what they tune: DICT-RESIZING QUICKLIST-PACKED-THRESHOLD REPLYBUFFER SET-SKIP-CHECKSUM-VALIDATION",
];

fn debug(cx: &mut Engine, args: &Args) -> Outcome {
    require!(
        cx.is_permitted(cx.settings.permit_debug),
        "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it from a local connection, otherwise you need to set this option in the configuration file, and then restart the server."
    );
    let name = keyword(args[1]);
    require!(
        cx.scripting.running.is_none() || matches!(&name[..], b"protocol" | b"sleep" | b"set-active-expire"),
        "ERR This Redis command is not allowed from script"
    );
    let touches_data = matches!(&name[..], b"reload" | b"loadaof" | b"populate" | b"replicate" | b"change-repl-id");
    require!(!touches_data || cx.unready_reason().is_none(), "LOADING Redis is loading the dataset in memory");
    match (&name[..], &args[2..]) {
        (b"help", []) => {
            cx.reply.array(HELP.len());
            return Ok(HELP.into_iter().for_each(|line| cx.reply.status(line)));
        }
        (b"digest", []) => {
            let digest = digest::of_keyspace(&mut cx.db, |entry| Some(digest::of_value(entry)));
            return Ok(cx.reply.status(hex::encode(digest)));
        }
        (b"digest-value", keys) => {
            cx.reply.array(keys.len());
            return Ok(keys.iter().for_each(|key| {
                cx.reply.status(hex::encode(cx.db.stored(key).map(digest::of_value).unwrap_or_default()))
            }));
        }
        (b"error", [message]) => return Ok(cx.reply.error(message)),
        (b"object", [key]) => return object(cx, key),
        (b"protocol", [kind]) => return protocol(&mut cx.reply, kind),
        (b"change-repl-id", []) => {
            cx.fork_log(random_id());
            cx.log.position.ancestors.clear();
        }
        (b"loadaof", []) => cx.reload(true, true).map_err(|fault| error!("ERR {fault:#}"))?,
        (b"log", [message]) => log::warn!("DEBUG LOG: {}", text(message)),
        (b"pause-cron", [flag]) => cx.chores.paused = integer(flag)? != 0,
        (b"populate", [amount, rest @ ..]) if rest.len() <= 2 => populate(cx, count(amount)?, rest)?,
        (b"reload", options) => reload(cx, options)?,
        (b"replicate", command @ [_, ..]) => cx.effects.log(command),
        (b"set-active-expire", [flag]) => cx.chores.sweep_disabled = integer(flag)? == 0,
        (b"set-disable-deny-scripts", [flag]) => cx.scripting.scripts.allows_any_command = integer(flag)? != 0,
        (b"sleep", [seconds]) => std::thread::sleep(Duration::try_from_secs_f64(double(seconds)?).unwrap_or_default()),
        (
            b"dict-resizing" | b"quicklist-packed-threshold" | b"replybuffer" | b"set-skip-checksum-validation",
            [_, ..],
        ) => {}
        _ => return Err(bad_subcommand(args)),
    }
    Ok(cx.reply.ok())
}

fn reload(cx: &mut Engine, options: &Args) -> Outcome {
    let has = |word: &str| options.iter().any(|option| is(option, word));
    require!(
        options.iter().all(|option| ["merge", "noflush", "nosave"].iter().any(|word| is(option, word))),
        "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options."
    );
    cx.snapshot_now(!has("nosave"), false)
        .and_then(|()| cx.reload(false, !has("noflush")))
        .map_err(|fault| error!("ERR {fault:#}"))
}

fn populate(cx: &mut Engine, amount: usize, options: &Args) -> Outcome {
    let (prefix, size) =
        (options.first().map_or(&b"key"[..], |prefix| prefix), options.get(1).map_or(Ok(0), |size| count(size))?);
    require!(size <= cx.longest_string(), "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    for number in 0..amount {
        let (key, mut value) =
            ([prefix, format!(":{number}").as_bytes()].concat(), format!("value:{number}").into_bytes());
        value.resize(if size == 0 { value.len() } else { size }, 0);
        if cx.db.get(&key).is_none() {
            cx.db.put(Entry::string(&key, &value, None), Event::SILENT);
        }
    }
    Ok(())
}

fn object(cx: &mut Engine, key: &[u8]) -> Outcome {
    let entry = cx.db.stored(key).ok_or(Error::NO_KEY)?;
    // A payload has a type byte, a version and a checksum around the value.
    let (length, idle) =
        (values::dump(entry.value()).len() - 11, AccessPolicy::idle_seconds(entry.access(), cx.db.now));
    Ok(cx.reply.status(format!(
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

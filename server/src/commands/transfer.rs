//! Moving single keys between servers: DUMP, RESTORE and MIGRATE.

use super::expiry::invalid_time;
use crate::{
    args::{Args, Options, integer, text},
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    net::{Dialled, TlsFiles},
    persistence::values,
    table::commands,
};
use russet_resp::encode_command;
use russet_store::Event;
use std::{
    io::{BufRead, BufReader, Read, Write},
    time::Duration,
};

commands! {
    "dump", 2, [READONLY KEYSPACE], [key(1, RO | ACCESS)]
        => |cx, args| Ok(cx.reply.bulk_or_null(cx.db.get(args[1]).map(|entry| values::dump_as(entry.value(), cx.settings.rdb_form))));
    "migrate", -6, [WRITE KEYSPACE DANGEROUS], [key(3, RW | ACCESS | DELETE), after("KEYS", -2, -1, 0, RW | ACCESS | DELETE | INCOMPLETE)]
        => migrate;
    "restore", -4, [WRITE DENYOOM KEYSPACE DANGEROUS], [key(1, OW | UPDATE)] => restore;
    "restore-asking", -4, [WRITE DENYOOM ASKING KEYSPACE DANGEROUS], [key(1, OW | UPDATE)] => restore;
}

fn restore(cx: &mut Engine, args: &Args) -> Outcome {
    let (key, mut options) = (args[1], Options(&args[4..]));
    let (mut replace, mut is_absolute, mut idle, mut frequency) = (false, false, None, None);
    while let Some(word) = options.word() {
        match &word[..] {
            b"replace" => replace = true,
            b"absttl" => is_absolute = true,
            b"idletime" if frequency.is_none() => {
                idle = Some(
                    u64::try_from(options.integer()?)
                        .map_err(|_| error!("ERR Invalid IDLETIME value, must be >= 0"))?,
                )
            }
            b"freq" if idle.is_none() => {
                frequency = Some(
                    u8::try_from(options.integer()?)
                        .map_err(|_| error!("ERR Invalid FREQ value, must be >= 0 and <= 255"))?,
                )
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let exists = cx.db.get(key).is_some();
    require!(replace || !exists, "BUSYKEY Target key name already exists.");
    let ttl = integer(args[2])?;
    require!(ttl >= 0, "ERR Invalid TTL value, must be >= 0");
    let base = if is_absolute { 0 } else { cx.db.now as i64 };
    let time = (ttl > 0).then(|| ttl.checked_add(base).ok_or_else(|| invalid_time(b"restore"))).transpose()?;
    let value = russet_format::dump::decode(args[3]).map_err(|fault| error!("ERR {fault}"))?;
    let mut entry = values::to_entry(key, &value, time.map(|time| time as u64), &cx.db.limits)
        .map_err(|_| error!("ERR Bad data format"))?;
    match time.filter(|time| cx.is_past(*time)) {
        Some(time) if exists => cx.expire_key(key, time),
        Some(_) => {}
        None => {
            entry.set_access(cx.access_from(idle, frequency));
            cx.db.put(entry, Event::generic("restore"));
            if let Some(time) = time.filter(|_| !is_absolute) {
                cx.effects.log_with(
                    &[args[0], key, time.to_string().as_bytes()],
                    args[3..].iter().copied().chain([&b"ABSTTL"[..]]),
                );
            }
        }
    }
    Ok(cx.reply.ok())
}

fn connect(cx: &Engine, host: &[u8], port: &[u8], timeout: Duration) -> anyhow::Result<BufReader<Dialled>> {
    let tls = cx.settings.tls_cluster.then(|| TlsFiles::for_peers(&cx.settings));
    Ok(BufReader::new(Dialled::connect(&text(host), text(port).parse()?, tls.as_ref(), timeout)?))
}

fn await_ok(link: &mut BufReader<Dialled>) -> Outcome {
    let mut line = Vec::new();
    match (link.take(4096).read_until(b'\n', &mut line), line.split_first()) {
        (Ok(_), Some((b'+', _))) => Ok(()),
        (Ok(_), Some((_, error))) => fail!("ERR Target instance replied with error: {}", text(error).trim_end()),
        _ => fail!("IOERR error or timeout reading to target instance"),
    }
}

/// As in Redis, the server waits for the target, so that no write can fall between the copy and the removal.
fn migrate(cx: &mut Engine, args: &Args) -> Outcome {
    let (mut options, mut keys, mut copy, mut replace, mut login) =
        (Options(&args[6..]), &args[3..4], false, false, Vec::new());
    while let Some(word) = options.word() {
        match &word[..] {
            b"copy" => copy = true,
            b"replace" => replace = true,
            b"auth" => login = vec![b"AUTH", options.value()?],
            b"auth2" => login = vec![b"AUTH", options.value()?, options.value()?],
            b"keys" if args[3].is_empty() => keys = std::mem::take(&mut options.0),
            b"keys" => fail!("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string"),
            _ => return Err(Error::SYNTAX),
        }
    }
    let timeout =
        Duration::from_millis(Some(integer(args[5])?).filter(|millis| *millis > 0).map_or(1000, i64::unsigned_abs));
    integer(args[4])?;
    let keys: Vec<_> = keys.iter().copied().filter(|key| cx.db.get(key).is_some()).collect();
    if keys.is_empty() {
        return Ok(cx.reply.status("NOKEY"));
    }
    let mut link = connect(cx, args[1], args[2], timeout)
        .map_err(|_| error!("IOERR error or timeout connecting to the client"))?;
    let send = |link: &mut BufReader<Dialled>, command: &Args| {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        link.get_mut().write_all(&bytes).map_err(|_| error!("IOERR error or timeout writing to target instance"))?;
        await_ok(link)
    };
    [&login[..], &[b"SELECT", args[4]]]
        .into_iter()
        .filter(|command| !command.is_empty())
        .try_for_each(|command| send(&mut link, command))?;
    let (name, mut outcome, mut moved) =
        (if cx.settings.cluster_enabled { "RESTORE-ASKING" } else { "RESTORE" }, Ok(()), Vec::new());
    for key in keys {
        let Some(entry) = cx.db.peek(key) else { continue };
        let ttl = entry.expires_at().map_or(0, |time| time.saturating_sub(cx.db.now).max(1)).to_string();
        let sent = send(
            &mut link,
            &[name.as_bytes(), key, ttl.as_bytes(), &values::dump_as(entry.value(), cx.settings.rdb_form), b"REPLACE"]
                [..4 + usize::from(replace)],
        );
        if sent.is_ok() && !copy && cx.db.remove(key, Event::DEL) {
            moved.push(key);
        }
        let is_broken = sent.as_ref().is_err_and(|fault| fault.0.starts_with("IOERR"));
        outcome = outcome.and(sent);
        if is_broken {
            break;
        }
    }
    if !moved.is_empty() {
        cx.effects.log_with(&[b"DEL"], moved);
    }
    outcome.map(|()| cx.reply.ok())
}

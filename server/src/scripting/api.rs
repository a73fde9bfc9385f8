//! The `redis` table of scripts.

use super::{
    convert::{tagged, to_lua},
    eval::sha1_hex,
    libraries::{Arguments, number},
    registry,
    run::Run,
    stack,
    vm::{raise, room_outside, with_engine},
};
use crate::{
    args::{borrowed, text},
    error::{Error, Outcome, require},
    table,
};
use mlua::{Lua, Table, Value};
use russet_resp::{Frame, Protocol, format_double};
use smallvec::SmallVec;
use std::borrow::Cow;

const LOG_LEVELS: [(&str, log::Level); 4] = [
    ("LOG_DEBUG", log::Level::Trace),
    ("LOG_VERBOSE", log::Level::Debug),
    ("LOG_NOTICE", log::Level::Info),
    ("LOG_WARNING", log::Level::Warn),
];

fn common(lua: &Lua) -> mlua::Result<Table> {
    let api = lua.create_table_from(LOG_LEVELS.iter().map(|(name, _)| *name).zip(0..))?;
    let version = crate::REDIS_VERSION.split('.').fold(0, |number, part| number << 8 | part.parse().unwrap_or(0));
    api.raw_set("REDIS_VERSION", crate::REDIS_VERSION)?;
    api.raw_set("REDIS_VERSION_NUM", version)?;
    api.raw_set("log", lua.create_function(write_log)?)?;
    Ok(api)
}

pub fn for_loading(lua: &Lua) -> mlua::Result<Table> {
    let api = common(lua)?;
    api.raw_set("register_function", lua.create_function(registry::register)?)?;
    Ok(api)
}

pub fn for_running(lua: &Lua) -> mlua::Result<Table> {
    let api = common(lua)?;
    let raising = lua.create_function(|lua, ()| answer(lua)?.map_err(|error| raise(error.0)))?;
    let catching = lua.create_function(|lua, ()| answer(lua)?.or_else(|error| tagged(lua, "err", &*error.0)))?;
    api.raw_set("call", stack::command_function(lua, raising)?)?;
    api.raw_set("pcall", stack::command_function(lua, catching)?)?;
    type Function = fn(&Lua, Arguments) -> mlua::Result<Value>;
    let functions: [(&str, Function); 7] = [
        ("error_reply", error_reply),
        ("status_reply", |lua, args| match &args[..] {
            [status @ Value::String(_)] => tagged(lua, "ok", status),
            _ => tagged(lua, "err", "ERR wrong number or type of arguments"),
        }),
        ("sha1hex", |lua, args| match &args[..] {
            [value] => lua.pack(sha1_hex(
                &lua.coerce_string(value.clone())?.map(|text| text.as_bytes().to_vec()).unwrap_or_default(),
            )),
            _ => Err(raise("ERR wrong number of arguments")),
        }),
        ("setresp", set_protocol),
        ("set_repl", set_logging),
        ("replicate_commands", |_, _| Ok(Value::Boolean(true))),
        ("acl_check_cmd", check_command),
    ];
    functions.into_iter().try_for_each(|(name, function)| api.raw_set(name, lua.create_function(function)?))?;
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)]
        .into_iter()
        .try_for_each(|(name, value)| api.raw_set(name, value))?;
    Ok(api)
}

pub type Word<'a> = Cow<'a, [u8]>;

/// `None` stands for a value that is neither a string nor a number.
#[inline]
pub fn command<'a>(values: impl Iterator<Item = Option<Word<'a>>>) -> Outcome<SmallVec<[Word<'a>; 8]>> {
    let mut words = SmallVec::new();
    for value in values {
        words.push(value.ok_or(Error::fixed("ERR Lua redis lib command arguments must be strings or integers"))?);
    }
    require!(!words.is_empty(), "ERR Please specify at least one argument for this redis lib call");
    Ok(words)
}

/// The reply to the command that the script has just run.
fn answer(lua: &Lua) -> mlua::Result<Outcome<Value>> {
    let (answer, protocol) =
        with_engine(|cx| Ok((cx.scripting.running.as_mut().and_then(|run| run.answer.take()), cx.reply.protocol)))?;
    answer.unwrap_or(Ok(Frame::Null)).map_or_else(|error| Ok(Err(error)), |frame| to_lua(lua, frame, protocol).map(Ok))
}

/// One string can be given many times over.
fn check_copies_fit(lua: &Lua, args: &[Value]) -> mlua::Result<()> {
    let length: usize = args.iter().filter_map(Value::as_string).map(|text| text.as_bytes().len()).sum();
    if length <= room_outside(lua) / 2 { Ok(()) } else { Err(raise("ERR not enough memory")) }
}

fn check_command(lua: &Lua, args: Arguments) -> mlua::Result<Value> {
    check_copies_fit(lua, &args)?;
    let word = |value: &Value| {
        let text = value.as_string().map(|text| text.as_bytes().to_vec());
        text.or_else(|| number(value).map(|number| format_double(number).into())).map(Word::Owned)
    };
    let words = command(args.iter().map(word)).map_err(|error| raise(error.0))?;
    let words = borrowed(&words);
    let row = table::lookup(&words).map_err(|_| raise("ERR Invalid command passed to redis.acl_check_cmd()"))?;
    row.check_arity(&words).map_err(|_| raise("ERR Wrong number of args for redis.acl_check_cmd()"))?;
    with_engine(|cx| {
        Ok(Value::Boolean(cx.client().user.as_ref().is_none_or(|user| user.borrow().check(row, &words).is_ok())))
    })
}

fn error_reply(lua: &Lua, args: Arguments) -> mlua::Result<Value> {
    let [Value::String(message)] = &args[..] else {
        return tagged(lua, "err", "ERR wrong number or type of arguments");
    };
    let message = message.to_string_lossy();
    let message = message.strip_prefix('-').unwrap_or(&message).trim_end_matches(['\r', '\n']);
    tagged(lua, "err", if message.contains(' ') { message.into() } else { format!("ERR {message}") })
}

fn change_run(change: impl FnOnce(&mut Run)) -> mlua::Result<Value> {
    with_engine(|cx| Ok(cx.scripting.running.as_mut().map(change).map_or(Value::Nil, |()| Value::Nil)))
}

fn set_protocol(lua: &Lua, args: Arguments) -> mlua::Result<Value> {
    let [version] = &args[..] else { return Err(raise("ERR redis.setresp() requires one argument.")) };
    match lua.coerce_integer(version.clone())? {
        Some(2) => change_run(|run| run.protocol = Protocol::Resp2),
        Some(3) => change_run(|run| run.protocol = Protocol::Resp3),
        _ => Err(raise("ERR RESP version must be 2 or 3.")),
    }
}

/// The AOF and replicas read one log, so a write goes to both or to neither.
fn set_logging(lua: &Lua, args: Arguments) -> mlua::Result<Value> {
    let [flags] = &args[..] else { return Err(raise("ERR redis.set_repl() requires one argument.")) };
    match lua.coerce_integer(flags.clone())? {
        Some(flags @ 0..=3) => change_run(|run| run.unlogged = flags == 0),
        _ => Err(raise("ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")),
    }
}

fn write_log(lua: &Lua, args: Arguments) -> mlua::Result<()> {
    let [level, words @ ..] = &args[..] else { return Err(raise("ERR redis.log() requires two arguments or more.")) };
    if words.is_empty() {
        return Err(raise("ERR redis.log() requires two arguments or more."));
    }
    let level =
        lua.coerce_number(level.clone())?.ok_or_else(|| raise("ERR First argument must be a number (log level)."))?;
    let (_, level) = usize::try_from(level as i64)
        .ok()
        .and_then(|level| LOG_LEVELS.get(level))
        .ok_or_else(|| raise("ERR Invalid log level."))?;
    check_copies_fit(lua, words)?;
    let words: Vec<_> = words
        .iter()
        .filter_map(|word| Some(text(&lua.coerce_string(word.clone()).ok()??.as_bytes()).into_owned()))
        .collect();
    Ok(log::log!(*level, "{}", words.join(" ")))
}

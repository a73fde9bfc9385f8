//! `cmsgpack`.

use super::shared::{Arguments, MAX_RESULTS, array_extent, ensure};
use crate::session::lua::memory::room_outside;
use mlua::{Error, Lua, LuaString, MultiValue, Table, Value};
use rmp::{Marker, decode, encode};

/// Deeper tables are packed as nil.
const MAX_NESTING: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 256;
const SHORT: &str = "Missing bytes in input.";
const BAD: &str = "Bad data format in input.";

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    let pack = |lua: &Lua, values: Arguments| {
        ensure(!values.is_empty(), "MessagePack pack needs input.")?;
        let mut out = Vec::new();
        let room = room_outside(lua);
        values.iter().try_for_each(|value| write(&mut out, room, value, 0)).and_then(|()| lua.create_string(out))
    };
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(|lua, bytes: LuaString| unpack(lua, &bytes, None, 0))?),
        (
            "unpack_one",
            lua.create_function(|lua, (bytes, offset): (LuaString, Option<usize>)| {
                unpack(lua, &bytes, Some(1), offset.unwrap_or(0))
            })?,
        ),
        (
            "unpack_limit",
            lua.create_function(|lua, (bytes, limit, offset): (LuaString, usize, Option<usize>)| {
                unpack(lua, &bytes, Some(limit), offset.unwrap_or(0))
            })?,
        ),
    ])
}

/// Writing to a `Vec` cannot fail, so the encoder's results are dropped.
fn write(out: &mut Vec<u8>, room: usize, value: &Value, depth: usize) -> mlua::Result<()> {
    ensure(out.len() < room, "MessagePack result is too long.")?;
    match value {
        Value::Boolean(flag) => _ = encode::write_bool(out, *flag),
        Value::Integer(number) => _ = encode::write_sint(out, *number),
        Value::Number(number) if f64::from(*number as f32) == *number => _ = encode::write_f32(out, *number as f32),
        Value::Number(number) => _ = encode::write_f64(out, *number),
        Value::String(text) => {
            _ = encode::write_str_len(out, text.as_bytes().len() as u32);
            out.extend_from_slice(&text.as_bytes());
        }
        Value::Table(table) if depth < MAX_NESTING => match array_extent(table).filter(|(count, last)| count == last) {
            Some((count, _)) => {
                _ = encode::write_array_len(out, count as u32);
                (1..=count).try_for_each(|index| write(out, room, &table.raw_get(index)?, depth + 1))?;
            }
            None => {
                _ = encode::write_map_len(out, table.pairs::<Value, Value>().count() as u32);
                table.for_each(|key: Value, value: Value| {
                    [key, value].iter().try_for_each(|part| write(out, room, part, depth + 1))
                })?;
            }
        },
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

/// With a limit, the first result is the next offset, or -1 at the end.
fn unpack(lua: &Lua, bytes: &LuaString, limit: Option<usize>, offset: usize) -> mlua::Result<MultiValue> {
    let bytes = bytes.as_bytes();
    let mut values = MultiValue::new();
    let mut rest = bytes
        .get(offset..)
        .ok_or_else(|| Error::runtime(format!("Start offset {offset} greater than input length {}.", bytes.len())))?;
    while !rest.is_empty() && limit.is_none_or(|limit| values.len() < limit) {
        ensure(values.len() < MAX_RESULTS, "too many return values at once; use unpack_one or unpack_limit instead.")?;
        values.push_back(read(lua, &mut rest, 0)?);
    }
    if limit.is_some() {
        values.push_front(Value::Integer(if rest.is_empty() { -1 } else { (bytes.len() - rest.len()) as i64 }));
    }
    Ok(values)
}

/// Tables are built in Lua as they are read, where its limit counts them.
fn read(lua: &Lua, rest: &mut &[u8], depth: usize) -> mlua::Result<Value> {
    ensure(depth < MAX_UNPACKED_DEPTH, BAD)?;
    let (count, is_map) = match Marker::from_u8(*rest.first().ok_or_else(|| Error::runtime(SHORT))?) {
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => (decode::read_array_len(rest), false),
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => (decode::read_map_len(rest), true),
        _ => return read_scalar(lua, rest),
    };
    let table = lua.create_table()?;
    for index in 1..=count.map_err(|_| Error::runtime(SHORT))? {
        let key = if is_map { read(lua, rest, depth + 1)? } else { Value::Integer(index.into()) };
        table.raw_set(key, read(lua, rest, depth + 1)?)?;
    }
    Ok(Value::Table(table))
}

fn read_scalar(lua: &Lua, rest: &mut &[u8]) -> mlua::Result<Value> {
    let is_short = |error: &rmpv::decode::Error| error.kind() == std::io::ErrorKind::UnexpectedEof;
    let value = rmpv::decode::read_value(rest);
    match value.map_err(|error| Error::runtime(if is_short(&error) { SHORT } else { BAD }))? {
        rmpv::Value::Nil => Ok(Value::Nil),
        rmpv::Value::Boolean(flag) => Ok(Value::Boolean(flag)),
        rmpv::Value::String(text) => lua.create_string(text.as_bytes()).map(Value::String),
        rmpv::Value::Binary(bytes) => lua.create_string(bytes).map(Value::String),
        other => other.as_f64().map(Value::Number).ok_or_else(|| Error::runtime(BAD)),
    }
}

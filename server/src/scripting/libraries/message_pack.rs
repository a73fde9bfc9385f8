//! `cmsgpack`.

use super::{Arguments, MAX_OUTPUT, MAX_RESULTS, array_extent, ensure};
use mlua::{Error, Lua, LuaString, MultiValue, Table, Value};
use rmp::encode;

/// Deeper tables are packed as nil.
const MAX_NESTING: usize = 16;
/// The decoder counts each level twice.
const MAX_UNPACKED_DEPTH: usize = 512;

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    let pack = |lua: &Lua, values: Arguments| {
        ensure(!values.is_empty(), "MessagePack pack needs input.")?;
        let mut out = Vec::new();
        values.iter().try_for_each(|value| write(&mut out, value, 0)).and_then(|()| lua.create_string(out))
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
fn write(out: &mut Vec<u8>, value: &Value, depth: usize) -> mlua::Result<()> {
    ensure(out.len() < MAX_OUTPUT, "MessagePack result is too long.")?;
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
                (1..=count).try_for_each(|index| write(out, &table.raw_get(index)?, depth + 1))?;
            }
            None => {
                _ = encode::write_map_len(out, table.pairs::<Value, Value>().count() as u32);
                table.for_each(|key: Value, value: Value| {
                    [key, value].iter().try_for_each(|part| write(out, part, depth + 1))
                })?;
            }
        },
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

/// With a limit, the first result is the next offset, or -1 at the end.
fn unpack(lua: &Lua, bytes: &LuaString, limit: Option<usize>, offset: usize) -> mlua::Result<MultiValue> {
    let (bytes, mut values) = (bytes.as_bytes(), MultiValue::new());
    let mut rest = bytes
        .get(offset..)
        .ok_or_else(|| Error::runtime(format!("Start offset {offset} greater than input length {}.", bytes.len())))?;
    while !rest.is_empty() && limit.is_none_or(|limit| values.len() < limit) {
        ensure(values.len() < MAX_RESULTS, "too many return values at once; use unpack_one or unpack_limit instead.")?;
        let value = rmpv::decode::read_value_with_max_depth(&mut rest, MAX_UNPACKED_DEPTH);
        let is_short = |error: &rmpv::decode::Error| error.kind() == std::io::ErrorKind::UnexpectedEof;
        values.push_back(to_lua(
            lua,
            value.map_err(|error| {
                Error::runtime(if is_short(&error) { "Missing bytes in input." } else { "Bad data format in input." })
            })?,
        )?);
    }
    if limit.is_some() {
        values.push_front(Value::Integer(if rest.is_empty() { -1 } else { (bytes.len() - rest.len()) as i64 }));
    }
    Ok(values)
}

fn to_lua(lua: &Lua, value: rmpv::Value) -> mlua::Result<Value> {
    let table = |pairs: &mut dyn Iterator<Item = (rmpv::Value, rmpv::Value)>| {
        let table = lua.create_table()?;
        for (key, value) in pairs {
            table.raw_set(to_lua(lua, key)?, to_lua(lua, value)?)?;
        }
        Ok(Value::Table(table))
    };
    match value {
        rmpv::Value::Nil => Ok(Value::Nil),
        rmpv::Value::Boolean(flag) => Ok(Value::Boolean(flag)),
        rmpv::Value::String(text) => lua.create_string(text.as_bytes()).map(Value::String),
        rmpv::Value::Binary(bytes) => lua.create_string(bytes).map(Value::String),
        rmpv::Value::Array(items) => table(&mut (1u64..).map(Into::into).zip(items)),
        rmpv::Value::Map(pairs) => table(&mut pairs.into_iter()),
        other => other.as_f64().map(Value::Number).ok_or_else(|| Error::runtime("Bad data format in input.")),
    }
}

//! Replies as Lua values, and Lua values as replies.

use super::libraries::number;
use crate::core::Core;
use mlua::{IntoLua, Lua, Table, Value};
use russet_commands::{Error, Outcome, require};
use russet_resp::{Frame, Protocol};

const MAX_DEPTH: usize = 500;

/// `{name = value}`, as Redis marks a reply's type.
pub fn tagged(lua: &Lua, name: &str, value: impl IntoLua) -> mlua::Result<Value> {
    lua.create_table_from([(name, value)]).map(Value::Table)
}

pub fn to_lua(lua: &Lua, frame: Frame, protocol: Protocol) -> mlua::Result<Value> {
    let convert = |frame| to_lua(lua, frame, protocol);
    match frame {
        Frame::Null if protocol == Protocol::Resp3 => Ok(Value::Nil),
        Frame::Null => Ok(Value::Boolean(false)),
        Frame::Boolean(value) => Ok(Value::Boolean(value)),
        Frame::Integer(number) => Ok(Value::Number(number as f64)),
        Frame::Bulk(bytes) => lua.create_string(bytes).map(Value::String),
        Frame::Status(text) => tagged(lua, "ok", text),
        Frame::Error(text) => tagged(lua, "err", text),
        Frame::Double(number) => tagged(lua, "double", number),
        Frame::BigNumber(digits) => tagged(lua, "big_number", digits),
        Frame::Verbatim { format, text } => tagged(
            lua,
            "verbatim_string",
            lua.create_table_from([("format", lua.create_string(format)?), ("string", lua.create_string(text)?)])?,
        ),
        Frame::Array(items) | Frame::Push(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            (1..).zip(items).try_for_each(|(index, item)| table.raw_seti(index, convert(item)?))?;
            Ok(Value::Table(table))
        }
        Frame::Set(members) => {
            let table = lua.create_table()?;
            members.into_iter().try_for_each(|member| table.raw_set(convert(member)?, true))?;
            tagged(lua, "set", table)
        }
        Frame::Map(pairs) => {
            let table = lua.create_table()?;
            pairs.into_iter().try_for_each(|(key, value)| table.raw_set(convert(key)?, convert(value)?))?;
            tagged(lua, "map", table)
        }
    }
}

/// Replies with what a script returned. `protocol` is the one that the script chose.
pub fn write_reply(core: &mut Core, value: &Value, protocol: Protocol) -> Outcome {
    if let Value::Table(table) = value
        && let Ok(Value::String(text)) = table.raw_get("err")
    {
        return Err(Error(text.to_string_lossy().into()));
    }
    let ceiling = core.reply.bytes.len() + core.settings.max_bulk_length;
    Writer { core, protocol, ceiling }.value(value, 0)
}

struct Writer<'a> {
    core: &'a mut Core,
    protocol: Protocol,
    /// A table that holds itself twice would otherwise fill all memory.
    ceiling: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Outcome {
        let reply = &mut self.core.reply;
        require!(reply.bytes.len() <= self.ceiling, "ERR the script's reply is longer than proto-max-bulk-len");
        reply.is_cut |= reply.ceiling.is_some_and(|ceiling| reply.bytes.len() > ceiling);
        require!(!reply.is_cut, "OOM The script has run, but its reply does not fit the memory that clients may use.");
        match value {
            Value::String(text) => reply.bulk(text.as_bytes()),
            Value::Integer(number) if *number < i64::MAX => reply.integer(*number),
            Value::Number(number) if *number < i64::MAX as f64 => reply.integer(*number as i64),
            // What Redis's cast gives on x86.
            Value::Integer(_) | Value::Number(_) => reply.integer(i64::MIN),
            Value::Boolean(flag) if self.protocol == Protocol::Resp3 => reply.boolean(*flag),
            Value::Boolean(true) => reply.integer(1),
            Value::Table(_) if depth >= MAX_DEPTH => {
                self.core.reply_error(&Error::fixed("ERR reached lua stack limit"))
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => reply.null(),
        }
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Outcome {
        let field = |table: &Table, name: &str| table.raw_get(name).unwrap_or(Value::Nil);
        let reply = &mut self.core.reply;
        if let Value::String(text) = field(table, "err") {
            self.core.reply_error(&Error(text.to_string_lossy().into()));
        } else if let Value::String(text) = field(table, "ok") {
            reply.status(text.as_bytes());
        } else if let Some(number) = number(&field(table, "double")) {
            reply.double(number);
        } else if let Value::String(digits) = field(table, "big_number") {
            reply.big_number(digits.to_string_lossy().replace(['\r', '\n'], " ").as_bytes());
        } else if let Value::Table(inner) = field(table, "verbatim_string")
            && let (Value::String(format), Value::String(text)) = (field(&inner, "format"), field(&inner, "string"))
        {
            reply.verbatim(
                std::array::from_fn(|index| format.as_bytes().get(index).copied().unwrap_or(b' ')),
                &text.as_bytes(),
            );
        } else if let Value::Table(map) = field(table, "map") {
            reply.map(map.pairs::<Value, Value>().count());
            map.pairs::<Value, Value>()
                .flatten()
                .try_for_each(|(key, value)| self.value(&key, depth).and_then(|()| self.value(&value, depth)))?;
        } else if let Value::Table(set) = field(table, "set") {
            reply.set(set.pairs::<Value, Value>().count());
            set.pairs::<Value, Value>().flatten().try_for_each(|(member, _)| self.value(&member, depth))?;
        } else {
            let place = reply.defer();
            let mut count = 0;
            for item in table.sequence_values::<Value>().flatten() {
                self.value(&item, depth)?;
                count += 1;
            }
            self.core.reply.close(place, russet_resp::Reply::array, count);
        }
        Ok(())
    }
}

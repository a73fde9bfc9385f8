//! The libraries that Redis gives scripts beside Lua's own.

mod bit;
mod json;
mod message_pack;
mod packing;

// Tables can refer to each other many times over, so what is made from them needs this bound.
use super::vm::room_outside;
use mlua::{Lua, Table, Value, Variadic};

pub type Arguments = Variadic<Value>;

/// Lua's stack holds no more results than this.
const MAX_RESULTS: usize = 7000;

pub fn all(lua: &Lua) -> mlua::Result<Table> {
    lua.create_table_from([
        ("bit", bit::library(lua)?),
        ("cjson", json::library(lua)?),
        ("cmsgpack", message_pack::library(lua)?),
        ("struct", packing::library(lua)?),
    ])
}

pub fn number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|integer| integer as f64))
}

fn ensure(holds: bool, fault: &str) -> mlua::Result<()> {
    if holds { Ok(()) } else { Err(mlua::Error::runtime(fault)) }
}

/// The count of a table's keys and the greatest, if all are positive integers.
fn array_extent(table: &Table) -> Option<(usize, usize)> {
    table.pairs::<Value, Value>().try_fold((0, 0), |(count, last), pair| {
        let index = usize::try_from(pair.ok()?.0.as_integer()?).ok().filter(|index| *index > 0)?;
        Some((count + 1, last.max(index)))
    })
}

//! The libraries that Redis gives scripts beside Lua's own.

mod bit;
mod json;
mod message_pack;
mod packing;
mod shared;

pub use shared::{Arguments, number};

use mlua::{Lua, Table};

pub fn all(lua: &Lua) -> mlua::Result<Table> {
    lua.create_table_from([
        ("bit", bit::library(lua)?),
        ("cjson", json::library(lua)?),
        ("cmsgpack", message_pack::library(lua)?),
        ("struct", packing::library(lua)?),
    ])
}

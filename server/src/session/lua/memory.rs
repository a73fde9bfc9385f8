//! The bound on what a script may build outside Lua's own memory.
//!
//! Tables can refer to each other many times over, so what is made from them needs one.

use mlua::Lua;
use std::cell::Cell;

/// What Lua may hold in all during this run.
pub struct MemoryLimit(pub Cell<usize>);

/// How much a library function may build outside Lua. Its buffer grows by doubling, and is then copied in.
pub fn room_outside(lua: &Lua) -> usize {
    lua.app_data_ref::<MemoryLimit>().map_or(0, |limit| limit.0.get().saturating_sub(lua.used_memory()) / 2)
}

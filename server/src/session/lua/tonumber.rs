//! A `tonumber` that reads short whole numbers itself.
//!
//! Scripts get every count and every argument as text, and Lua's own function calls `strtod` twice for each.
#![allow(unsafe_code)]

use mlua::{Function, Lua, ffi, lua_State};
use std::ffi::c_int;

/// A double holds any number of this many digits exactly.
const MOST_DIGITS: usize = 15;

pub fn replace(lua: &Lua) -> mlua::Result<()> {
    let original: Function = lua.globals().raw_get("tonumber")?;
    // SAFETY: `original` is the one value on the stack, and becomes the upvalue that `tonumber` expects.
    let quick: Function = unsafe { lua.exec_raw(original, |state| ffi::lua_pushcclosure(state, tonumber, 1))? };
    lua.globals().raw_set("tonumber", quick)
}

fn whole_number(text: &[u8]) -> Option<f64> {
    if text.is_empty() || text.len() > MOST_DIGITS || !text.iter().all(u8::is_ascii_digit) {
        return None;
    }
    Some(text.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')) as f64)
}

/// # Safety
/// Only Lua may call it, with its own `tonumber` as the upvalue.
unsafe extern "C-unwind" fn tonumber(state: *mut lua_State) -> c_int {
    // SAFETY: Lua passes a live state with room to push, and the string stays on the stack while it is read. The
    // original uses no upvalue, so it can run in this frame, where its errors name the script's line. Nothing here
    // has a destructor for such an error to skip.
    unsafe {
        if ffi::lua_gettop(state) == 1 && ffi::lua_type(state, 1) == ffi::LUA_TSTRING {
            let mut length = 0;
            let start = ffi::lua_tolstring(state, 1, &mut length);
            if let Some(number) = whole_number(std::slice::from_raw_parts(start.cast(), length)) {
                ffi::lua_pushnumber(state, number);
                return 1;
            }
        }
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map_or(0, |original| original(state))
    }
}

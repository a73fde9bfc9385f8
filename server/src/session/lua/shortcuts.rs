//! Stand-ins for the functions of Lua's own that scripts call most.
#![allow(unsafe_code)]

use super::stack::{Seen, Stack};
use mlua::{Function, Lua, Table, ffi, lua_State};
use std::ffi::c_int;

/// A double holds any number of this many digits exactly.
const MOST_DIGITS: usize = 15;

/// Scripts get every count and every argument as text, and Lua's own `tonumber` calls `strtod` twice for each.
pub fn replace_tonumber(lua: &Lua) -> mlua::Result<()> {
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
        let stack = Stack::of(state);
        if stack.height() == 1
            && let Some(Seen::Text(text)) = stack.argument_unless_table(1)
            && let Some(number) = whole_number(text)
        {
            stack.push_number(number);
            return 1;
        }
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map_or(0, |original| original(state))
    }
}

/// Makes `change`, one of Lua's own functions, refuse a first argument that is a key of `read_only`.
pub fn guard(lua: &Lua, (change, read_only): (Function, Table)) -> mlua::Result<Function> {
    // SAFETY: these are the two values on the stack, and become the upvalues that `guarded` expects.
    unsafe { lua.exec_raw((change, read_only), |state| ffi::lua_pushcclosure(state, guarded, 2)) }
}

/// # Safety
/// Only Lua may call it, with a C function that has no upvalue and a table as its upvalues.
unsafe extern "C-unwind" fn guarded(state: *mut lua_State) -> c_int {
    // SAFETY: as in `tonumber`.
    unsafe {
        if ffi::lua_gettop(state) > 0 {
            ffi::lua_pushvalue(state, 1);
            if ffi::lua_rawget(state, ffi::lua_upvalueindex(2)) != ffi::LUA_TNIL {
                ffi::luaL_error(state, c"Attempt to modify a readonly table".as_ptr());
            }
            ffi::lua_pop(state, 1);
        }
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map_or(0, |original| original(state))
    }
}

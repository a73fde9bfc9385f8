//! The two crossings that every script makes, done on Lua's own stack: its start, and its calls of commands.
//!
//! mlua would protect and box each value by itself, which costs more than a short script does. Lua raises errors
//! with `longjmp`, so nothing that has a destructor may be alive here across a call that allocates.
#![allow(unsafe_code)]

use super::{
    server::with_server,
    words::{Word, command},
};
use mlua::{Function, Lua, RegistryKey, Value, ffi, lua_State};
use russet_commands::args::{Args, borrowed};
use russet_resp::{Frame, format_double};
use std::ffi::c_int;

/// Calls `run(body, keys, arguments, as_globals)`.
pub fn start(
    lua: &Lua,
    run: &Function,
    body: &RegistryKey,
    lists: [&Args; 2],
    as_globals: bool,
) -> mlua::Result<(bool, Value)> {
    // SAFETY: `exec_raw` runs the closure protected, with room for 20 values above its two. It holds only references.
    unsafe {
        lua.exec_raw((run, body), |state| {
            for list in lists {
                ffi::lua_createtable(state, list.len() as c_int, 0);
                for (index, item) in (1..).zip(list) {
                    ffi::lua_pushlstring(state, item.as_ptr().cast(), item.len());
                    ffi::lua_rawseti(state, -2, index);
                }
            }
            ffi::lua_pushboolean(state, c_int::from(as_globals));
            ffi::lua_call(state, 4, 2);
        })
    }
}

/// A function that runs its arguments as a command. A reply other than a number or a string is left in the script's
/// `answer`, for `convert` to return or raise.
pub fn command_function(lua: &Lua, convert: Function) -> mlua::Result<Function> {
    // SAFETY: `convert` is the one value on the stack, and becomes the upvalue that `call` expects.
    unsafe { lua.exec_raw(convert, |state| ffi::lua_pushcclosure(state, call, 1)) }
}

#[derive(Clone, Copy)]
enum Plain {
    Number(f64),
    /// In the script's `answer`, which only its next command replaces.
    String(*const [u8]),
}

/// # Safety
/// Only Lua may call it, with a function as its upvalue.
unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
    // SAFETY: Lua passes a live state with room to push. A `Plain` has no destructor, and its string is copied before
    // any more of the script runs: scripts cannot make finalisers.
    unsafe {
        match run_command(state) {
            Some(Plain::Number(number)) => ffi::lua_pushnumber(state, number),
            Some(Plain::String(bytes)) => _ = ffi::lua_pushlstring(state, bytes.cast(), bytes.len()),
            None => {
                ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
                ffi::lua_call(state, 0, 1);
            }
        }
    }
    1
}

/// # Safety
/// `state` must be that of a running C function.
unsafe fn run_command(state: *mut lua_State) -> Option<Plain> {
    // SAFETY: the indices are those of the function's arguments, which stay on the stack until it returns.
    let words = command(unsafe { (1..=ffi::lua_gettop(state)).map(|index| word(state, index)) });
    let plain = with_server(|server| {
        let answer = words.and_then(|words| server.call(&borrowed(&words)));
        Ok(server.run().and_then(|run| match run.answer.insert(answer) {
            Ok(Frame::Integer(number)) => Some(Plain::Number(*number as f64)),
            Ok(Frame::Bulk(bytes)) => Some(Plain::String(&raw const bytes[..])),
            _ => None,
        }))
    });
    plain.ok().flatten()
}

/// # Safety
/// The value at `index` must stay there for `'a`.
unsafe fn word<'a>(state: *mut lua_State, index: c_int) -> Option<Word<'a>> {
    // SAFETY: none of these allocates or raises for a value of the type just checked, and Lua never moves a string.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TSTRING => {
                let mut length = 0;
                let start = ffi::lua_tolstring(state, index, &mut length);
                Some(Word::Borrowed(std::slice::from_raw_parts(start.cast(), length)))
            }
            ffi::LUA_TNUMBER => Some(Word::Owned(format_double(ffi::lua_tonumber(state, index)).into())),
            _ => None,
        }
    }
}

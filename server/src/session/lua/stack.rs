//! Lua's own stack, for code that handles many values. mlua would protect and box each one by itself.
//!
//! Lua raises errors with `longjmp`, and anything that pushes may run out of memory. So code that has a [`Stack`]
//! must hold nothing with a destructor while it calls one. It builds its bytes in the buffer that it is lent.
#![allow(unsafe_code)]

use super::memory::room_outside;
use mlua::{Function, IntoLua, Lua, Table, Value, ffi, lua_State};
use std::{
    cell::UnsafeCell,
    ffi::{CStr, c_int},
    fmt,
    io::Write,
    ptr::null_mut,
};

/// What one level of a nested value may put on the stack.
const ROOM_PER_TABLE: c_int = 8;
const LARGEST_KEPT_BUFFER: usize = 1 << 16;

thread_local! {
    static BUFFER: UnsafeCell<Vec<u8>> = const { UnsafeCell::new(Vec::new()) };
}

pub struct Stack(*mut lua_State);

/// A table's place on the stack.
#[derive(Clone, Copy)]
pub struct TableAt(c_int);

#[derive(Clone, Copy)]
pub enum Seen<'a> {
    Nil,
    /// `cjson.null`.
    Null,
    Boolean(bool),
    Number(f64),
    Text(&'a [u8]),
    Table(TableAt),
    Other(&'static str),
}

/// An error whose message is on top of the stack.
pub struct Fault;

/// It gives the count of the results that it has pushed.
pub type Native = fn(&Stack, &mut Vec<u8>) -> Result<usize, Fault>;

/// `setting` is what [`Stack::setting`] will give it.
pub fn function(lua: &Lua, native: Native, setting: impl IntoLua) -> mlua::Result<Function> {
    // SAFETY: `setting` is the one value on the stack. With the pointer, these are the upvalues that `enter` expects.
    unsafe {
        lua.exec_raw(setting.into_lua(lua)?, |state| {
            ffi::lua_pushlightuserdata(state, native as *mut _);
            ffi::lua_pushcclosure(state, enter, 2);
        })
    }
}

pub fn table_of(lua: &Lua, natives: &[(&str, Native)]) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for &(name, native) in natives {
        table.raw_set(name, function(lua, native, Value::Nil)?)?;
    }
    Ok(table)
}

/// # Safety
/// Only Lua may call it, with the upvalues that [`function`] gives it.
unsafe extern "C-unwind" fn enter(state: *mut lua_State) -> c_int {
    // SAFETY: scripts cannot change upvalues. No native function runs Lua code, so the buffer is lent to one at a time.
    unsafe {
        let native: Native = std::mem::transmute(ffi::lua_touserdata(state, ffi::lua_upvalueindex(2)));
        let buffer = &mut *BUFFER.with(UnsafeCell::get);
        buffer.clear();
        let outcome = native(&Stack(state), buffer);
        if buffer.capacity() > LARGEST_KEPT_BUFFER {
            *buffer = Vec::new();
        }
        outcome.map_or_else(|Fault| ffi::lua_error(state), |results| results as c_int)
    }
}

/// Frees what a native function had built when Lua ran out of memory under it.
pub fn release_buffer() {
    // SAFETY: native functions do not call this, so the buffer is not lent.
    BUFFER.with(|buffer| unsafe {
        (*buffer.get()).clear();
        (*buffer.get()).shrink_to(LARGEST_KEPT_BUFFER)
    });
}

/// Looks at a value on the stack. It fails if Lua runs out of memory.
pub fn inspect(lua: &Lua, value: &Value, look: impl FnOnce(&Stack, Seen)) -> mlua::Result<()> {
    // SAFETY: `exec_raw` runs the closure protected, with the value as the only one on the stack.
    unsafe { lua.exec_raw(value, |state| look(&Stack(state), Stack(state).seen(1))) }
}

impl Stack {
    /// # Safety
    /// `state` must be that of a running C function, and the stack must not outlive that.
    pub unsafe fn of(state: *mut lua_State) -> Self {
        Self(state)
    }

    /// # Safety
    /// The value at `index` must stay there for `'a`.
    #[inline]
    unsafe fn seen<'a>(&self, index: c_int) -> Seen<'a> {
        // SAFETY: none of these allocates or raises for a value of the type just checked, and Lua never moves a string.
        unsafe {
            match ffi::lua_type(self.0, index) {
                ffi::LUA_TNONE | ffi::LUA_TNIL => Seen::Nil,
                ffi::LUA_TBOOLEAN => Seen::Boolean(ffi::lua_toboolean(self.0, index) != 0),
                ffi::LUA_TNUMBER => Seen::Number(ffi::lua_tonumber(self.0, index)),
                ffi::LUA_TSTRING => {
                    let mut length = 0;
                    let start = ffi::lua_tolstring(self.0, index, &mut length);
                    Seen::Text(std::slice::from_raw_parts(start.cast(), length))
                }
                ffi::LUA_TTABLE => {
                    ffi::luaL_checkstack(self.0, ROOM_PER_TABLE, c"nested tables".as_ptr());
                    Seen::Table(TableAt(ffi::lua_absindex(self.0, index)))
                }
                ffi::LUA_TLIGHTUSERDATA if ffi::lua_touserdata(self.0, index).is_null() => Seen::Null,
                other => Seen::Other(CStr::from_ptr(ffi::lua_typename(self.0, other)).to_str().unwrap_or_default()),
            }
        }
    }

    /// The count of values on the stack, which at first are the arguments.
    pub fn height(&self) -> usize {
        // SAFETY: the state is live.
        unsafe { ffi::lua_gettop(self.0) as usize }
    }

    /// They count from 1, here and below.
    #[inline]
    pub fn argument(&self, position: usize) -> Seen<'_> {
        // SAFETY: no method removes an argument, and Lua accepts an index just above the top.
        unsafe { self.seen(position as c_int) }
    }

    /// Unlike any other method, it cannot raise an error.
    #[inline]
    pub fn argument_unless_table(&self, position: usize) -> Option<Seen<'_>> {
        // SAFETY: as in `argument`.
        (unsafe { ffi::lua_type(self.0, position as c_int) } != ffi::LUA_TTABLE).then(|| self.argument(position))
    }

    /// Raises Lua's usual error if it is no number, and no string that spells one.
    #[inline]
    pub fn number_argument(&self, position: usize) -> f64 {
        // SAFETY: as in `argument`.
        unsafe { ffi::luaL_checknumber(self.0, position as c_int) }
    }

    /// Raises Lua's usual error if it is no string or number.
    pub fn text_argument(&self, position: usize) -> &[u8] {
        let mut length = 0;
        // SAFETY: as in `argument`.
        unsafe {
            let start = ffi::luaL_checklstring(self.0, position as c_int, &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }

    pub fn setting(&self) -> Seen<'_> {
        // SAFETY: an upvalue lives as long as its running function, and Lua accepts the index of one that is absent.
        unsafe { self.seen(ffi::lua_upvalueindex(1)) }
    }

    /// See [`room_outside`].
    pub fn room_outside(&self) -> usize {
        // SAFETY: this only reads a count.
        room_outside(unsafe { ffi::lua_gc(self.0, ffi::LUA_GCCOUNT, 0) as usize } * 1024)
    }

    /// Lends the value that `push` adds, and then drops it. After a fault, its message is left on top.
    #[inline]
    fn lend<R, E>(&self, push: impl FnOnce(), look: impl FnOnce(Seen) -> Result<R, E>) -> Result<R, E> {
        push();
        // SAFETY: the value stays until `look`, which cannot keep what it sees, has returned.
        unsafe { look(self.seen(-1)).inspect(|_| ffi::lua_pop(self.0, 1)) }
    }

    #[inline]
    pub fn with_index<R, E>(
        &self,
        table: TableAt,
        index: usize,
        look: impl FnOnce(Seen) -> Result<R, E>,
    ) -> Result<R, E> {
        // SAFETY: a table is at that place, and room was made when it was seen.
        self.lend(|| unsafe { ffi::lua_rawgeti_(self.0, table.0, index as c_int) }, look)
    }

    #[inline]
    pub fn with_field<R, E>(
        &self,
        table: TableAt,
        name: &str,
        look: impl FnOnce(Seen) -> Result<R, E>,
    ) -> Result<R, E> {
        self.push_text(name.as_bytes());
        // SAFETY: as in `with_index`, with the key on top.
        self.lend(|| _ = unsafe { ffi::lua_rawget(self.0, table.0) }, look)
    }

    /// Whether the table has a metatable in which this field is true.
    pub fn is_marked(&self, table: TableAt, mark: &CStr) -> bool {
        // SAFETY: as in `with_index`. It pushes the field only if there is one.
        unsafe {
            let is_present = ffi::luaL_getmetafield_(self.0, table.0, mark.as_ptr()) != 0;
            is_present && self.lend(|| (), |mark| Ok::<_, ()>(!matches!(mark, Seen::Boolean(false)))) == Ok(true)
        }
    }

    /// What `#` gives.
    pub fn length(&self, table: TableAt) -> usize {
        // SAFETY: a table is at that place.
        unsafe { ffi::lua_objlen(self.0, table.0) }
    }

    /// Visits each key and value until `visit` fails.
    #[inline]
    pub fn for_each<E>(&self, table: TableAt, mut visit: impl FnMut(Seen, Seen) -> Result<(), E>) -> Result<(), E> {
        // SAFETY: as in `with_index`. The key and the value stay until `visit`, which cannot keep them, has returned.
        unsafe {
            ffi::lua_pushnil(self.0);
            while ffi::lua_next(self.0, table.0) != 0 {
                visit(self.seen(-2), self.seen(-1))?;
                ffi::lua_pop(self.0, 1);
            }
        }
        Ok(())
    }

    /// The count of a table's keys and the greatest, if all are positive integers.
    pub fn array_extent(&self, table: TableAt) -> Option<(usize, usize)> {
        let (height, mut count, mut last) = (self.height(), 0, 0);
        let outcome = self.for_each(table, |key, _| match key {
            Seen::Number(index) if index >= 1.0 && index == index as i64 as f64 => {
                Ok((count, last) = (count + 1, last.max(index as usize)))
            }
            _ => Err(()),
        });
        // SAFETY: this drops only what the visit has left.
        unsafe { ffi::lua_settop(self.0, height as c_int) };
        outcome.ok().map(|()| (count, last))
    }

    pub fn count_pairs(&self, table: TableAt) -> usize {
        let mut count = 0;
        _ = self.for_each(table, |_, _| Ok::<_, ()>(count += 1));
        count
    }

    /// Makes room for one more result, beyond the few that a function may always push.
    pub fn reserve(&self) {
        // SAFETY: the state is live.
        unsafe { ffi::luaL_checkstack(self.0, ROOM_PER_TABLE, c"too many values".as_ptr()) }
    }

    pub fn push_nil(&self) {
        // SAFETY: a function starts with room, and each table that is seen or made gets more. The same holds below.
        unsafe { ffi::lua_pushnil(self.0) }
    }

    pub fn push_null(&self) {
        // SAFETY: as in `push_nil`.
        unsafe { ffi::lua_pushlightuserdata(self.0, null_mut()) }
    }

    pub fn push_boolean(&self, flag: bool) {
        // SAFETY: as in `push_nil`.
        unsafe { ffi::lua_pushboolean(self.0, flag.into()) }
    }

    #[inline]
    pub fn push_number(&self, number: f64) {
        // SAFETY: as in `push_nil`.
        unsafe { ffi::lua_pushnumber(self.0, number) }
    }

    #[inline]
    pub fn push_text(&self, text: &[u8]) {
        // SAFETY: as in `push_nil`. Lua copies the bytes.
        unsafe { ffi::lua_pushlstring_(self.0, text.as_ptr().cast(), text.len()) }
    }

    /// With room for so many items in order, and so many other fields.
    #[inline]
    pub fn push_table(&self, items: usize, fields: usize) -> TableAt {
        self.reserve();
        // SAFETY: room has just been made.
        unsafe {
            ffi::lua_createtable(self.0, items.min(1 << 24) as c_int, fields.min(1 << 24) as c_int);
            TableAt(ffi::lua_gettop(self.0))
        }
    }

    /// Moves the top value into the table.
    #[inline]
    pub fn set_index(&self, table: TableAt, index: usize) {
        assert!(self.height() > table.0 as usize);
        // SAFETY: a table is at that place, and a value is above it.
        unsafe { ffi::lua_rawseti_(self.0, table.0, index as c_int) }
    }

    /// Moves a key and the value above it into the table. Lua raises an error if the key is nil or NaN.
    #[inline]
    pub fn set_pair(&self, table: TableAt) {
        assert!(self.height() > table.0 as usize + 1);
        // SAFETY: a table is at that place, and two values are above it.
        unsafe { ffi::lua_rawset(self.0, table.0) }
    }

    /// Gives the table a metatable of its own, in which this field is true.
    pub fn mark(&self, table: TableAt, mark: &CStr) {
        let meta = self.push_table(0, 1);
        self.push_text(mark.to_bytes());
        self.push_boolean(true);
        self.set_pair(meta);
        // SAFETY: a table is at that place, and another is on top.
        unsafe { ffi::lua_setmetatable(self.0, table.0) };
    }

    /// Moves the top value down to a place, above the arguments.
    pub fn sink(&self, position: usize) {
        assert!((1..=self.height()).contains(&position));
        // SAFETY: the place is on the stack.
        unsafe { ffi::lua_insert(self.0, position as c_int) }
    }

    /// The message starts with the script's line, as in Redis.
    #[cold]
    pub fn fault(&self, message: impl fmt::Display) -> Fault {
        let mut bytes = [0; 200];
        let mut rest = &mut bytes[..];
        _ = write!(rest, "{message}");
        let length = 200 - rest.len();
        // SAFETY: as in `push_nil`. Both values are strings.
        unsafe {
            ffi::luaL_where(self.0, 1);
            self.push_text(&bytes[..length]);
            ffi::lua_concat(self.0, 2);
        }
        Fault
    }

    pub fn ensure(&self, holds: bool, message: &str) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(self.fault(message)) }
    }
}

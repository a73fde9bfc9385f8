//! What several of the libraries need.

use mlua::{Table, Value, Variadic};

pub type Arguments = Variadic<Value>;

/// Lua's stack holds no more results than this.
pub const MAX_RESULTS: usize = 7000;

pub fn number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|integer| integer as f64))
}

pub fn ensure(holds: bool, fault: &str) -> mlua::Result<()> {
    if holds { Ok(()) } else { Err(mlua::Error::runtime(fault)) }
}

/// The count of a table's keys and the greatest, if all are positive integers.
pub fn array_extent(table: &Table) -> Option<(usize, usize)> {
    table.pairs::<Value, Value>().try_fold((0, 0), |(count, last), pair| {
        let index = usize::try_from(pair.ok()?.0.as_integer()?).ok().filter(|index| *index > 0)?;
        Some((count + 1, last.max(index)))
    })
}

//! `bit`: operations on 32-bit integers.

use mlua::{Lua, Table, Variadic};

fn to_bits(number: f64) -> i32 {
    number.round_ties_even().rem_euclid(4_294_967_296.0) as u32 as i32
}

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    type Unary = fn(i32) -> i32;
    type Binary = fn(i32, i32) -> i32;
    let table = lua.create_table()?;
    let unary: [(&str, Unary); 3] = [("tobit", |bits| bits), ("bnot", |bits| !bits), ("bswap", i32::swap_bytes)];
    for (name, operation) in unary {
        table.raw_set(name, lua.create_function(move |_, number: f64| Ok(operation(to_bits(number))))?)?;
    }
    let folds: [(&str, Binary); 3] = [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];
    for (name, operation) in folds {
        let fold = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(to_bits).fold(to_bits(first), operation))
        };
        table.raw_set(name, lua.create_function(fold)?)?;
    }
    let shifts: [(&str, Binary); 5] = [
        ("lshift", |bits, by| bits << by),
        ("rshift", |bits, by| (bits as u32 >> by) as i32),
        ("arshift", |bits, by| bits >> by),
        ("rol", |bits, by| bits.rotate_left(by as u32)),
        ("ror", |bits, by| bits.rotate_right(by as u32)),
    ];
    for (name, operation) in shifts {
        table.raw_set(
            name,
            lua.create_function(move |_, (number, by): (f64, f64)| Ok(operation(to_bits(number), to_bits(by) & 31)))?,
        )?;
    }
    let to_hex = |_: &Lua, (number, digits): (f64, Option<f64>)| {
        let all = format!("{:08x}", to_bits(number));
        let digits = digits.map_or(8, to_bits);
        let shown = &all[8 - digits.unsigned_abs().min(8) as usize..];
        Ok(if digits < 0 { shown.to_uppercase() } else { shown.to_owned() })
    };
    table.raw_set("tohex", lua.create_function(to_hex)?)?;
    Ok(table)
}

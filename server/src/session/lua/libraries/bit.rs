//! `bit`: operations on 32-bit integers.

use crate::session::lua::stack::{self, Fault, Native, Seen, Stack};
use mlua::{Lua, Table};
use std::io::Write;

fn to_bits(number: f64) -> i32 {
    let whole = number as i64;
    if whole as f64 == number && whole < i64::MAX {
        return whole as i32;
    }
    number.round_ties_even().rem_euclid(4_294_967_296.0) as u32 as i32
}

fn bits(stack: &Stack, position: usize) -> i32 {
    to_bits(stack.number_argument(position))
}

fn give(stack: &Stack, result: i32) -> Result<usize, Fault> {
    stack.push_number(result.into());
    Ok(1)
}

fn fold(stack: &Stack, operation: impl Fn(i32, i32) -> i32) -> Result<usize, Fault> {
    give(stack, (2..=stack.height()).map(|position| bits(stack, position)).fold(bits(stack, 1), operation))
}

fn shift(stack: &Stack, operation: impl Fn(i32, u32) -> i32) -> Result<usize, Fault> {
    give(stack, operation(bits(stack, 1), bits(stack, 2) as u32 & 31))
}

fn to_hex(stack: &Stack, text: &mut Vec<u8>) -> Result<usize, Fault> {
    let number = bits(stack, 1);
    let digits = if matches!(stack.argument(2), Seen::Nil) { 8 } else { bits(stack, 2) };
    _ = if digits < 0 { write!(text, "{number:08X}") } else { write!(text, "{number:08x}") };
    stack.push_text(&text[8 - digits.unsigned_abs().min(8) as usize..]);
    Ok(1)
}

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    let functions: [(&str, Native); 12] = [
        ("tobit", |stack, _| give(stack, bits(stack, 1))),
        ("bnot", |stack, _| give(stack, !bits(stack, 1))),
        ("bswap", |stack, _| give(stack, bits(stack, 1).swap_bytes())),
        ("band", |stack, _| fold(stack, |a, b| a & b)),
        ("bor", |stack, _| fold(stack, |a, b| a | b)),
        ("bxor", |stack, _| fold(stack, |a, b| a ^ b)),
        ("lshift", |stack, _| shift(stack, |bits, by| bits << by)),
        ("rshift", |stack, _| shift(stack, |bits, by| (bits as u32 >> by) as i32)),
        ("arshift", |stack, _| shift(stack, |bits, by| bits >> by)),
        ("rol", |stack, _| shift(stack, i32::rotate_left)),
        ("ror", |stack, _| shift(stack, i32::rotate_right)),
        ("tohex", to_hex),
    ];
    stack::table_of(lua, &functions)
}

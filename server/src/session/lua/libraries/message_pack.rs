//! `cmsgpack`.

use super::shared::MAX_RESULTS;
use crate::session::lua::stack::{self, Fault, Native, Seen, Stack, TableAt};
use mlua::{Lua, Table};
use rmp::{Marker, decode, encode};

/// Deeper tables are packed as nil.
const MAX_NESTING: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 256;
const SHORT: &str = "Missing bytes in input.";
const BAD: &str = "Bad data format in input.";

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    let functions: [(&str, Native); 4] = [
        ("pack", pack),
        ("unpack", |stack, _| unpack(stack, None, 0)),
        ("unpack_one", |stack, _| unpack(stack, Some(1), count_argument(stack, 2)?)),
        ("unpack_limit", |stack, _| {
            stack.number_argument(2);
            unpack(stack, Some(count_argument(stack, 2)?), count_argument(stack, 3)?)
        }),
    ];
    stack::table_of(lua, &functions)
}

/// Zero if it is absent.
fn count_argument(stack: &Stack, position: usize) -> Result<usize, Fault> {
    let count = if matches!(stack.argument(position), Seen::Nil) { 0.0 } else { stack.number_argument(position) };
    stack.ensure(count >= 0.0, "Invalid request to unpack with a negative offset or limit.").map(|()| count as usize)
}

fn pack(stack: &Stack, out: &mut Vec<u8>) -> Result<usize, Fault> {
    stack.ensure(stack.height() > 0, "MessagePack pack needs input.")?;
    let mut packer = Packer { stack, out, room: stack.room_outside() };
    (1..=stack.height()).try_for_each(|position| packer.value(stack.argument(position), 0))?;
    stack.push_text(out);
    Ok(1)
}

/// Writing to a `Vec` cannot fail, so the encoder's results are dropped.
struct Packer<'a> {
    stack: &'a Stack,
    out: &'a mut Vec<u8>,
    room: usize,
}

impl Packer<'_> {
    fn value(&mut self, value: Seen, depth: usize) -> Result<(), Fault> {
        let out = &mut *self.out;
        self.stack.ensure(out.len() < self.room, "MessagePack result is too long.")?;
        match value {
            Seen::Boolean(flag) => _ = encode::write_bool(out, flag),
            Seen::Number(number) if number as i64 as f64 == number && number < i64::MAX as f64 => {
                _ = encode::write_sint(out, number as i64)
            }
            Seen::Number(number) if f64::from(number as f32) == number => _ = encode::write_f32(out, number as f32),
            Seen::Number(number) => _ = encode::write_f64(out, number),
            Seen::Text(text) => {
                _ = encode::write_str_len(out, text.len() as u32);
                out.extend_from_slice(text);
            }
            Seen::Table(table) if depth < MAX_NESTING => self.table(table, depth + 1)?,
            _ => _ = encode::write_nil(out),
        }
        Ok(())
    }

    fn table(&mut self, table: TableAt, depth: usize) -> Result<(), Fault> {
        let stack = self.stack;
        if let Some((count, _)) = stack.array_extent(table).filter(|(count, last)| count == last) {
            _ = encode::write_array_len(self.out, count as u32);
            return (1..=count).try_for_each(|index| stack.with_index(table, index, |item| self.value(item, depth)));
        }
        _ = encode::write_map_len(self.out, stack.count_pairs(table) as u32);
        stack.for_each(table, |key, value| self.value(key, depth).and_then(|()| self.value(value, depth)))
    }
}

/// With a limit, the first result is the next offset, or -1 at the end.
fn unpack(stack: &Stack, limit: Option<usize>, offset: usize) -> Result<usize, Fault> {
    let (bytes, arguments) = (stack.text_argument(1), stack.height());
    let Some(mut rest) = bytes.get(offset..) else {
        return Err(stack.fault(format_args!("Start offset {offset} greater than input length {}.", bytes.len())));
    };
    let results = || stack.height() - arguments;
    while !rest.is_empty() && limit.is_none_or(|limit| results() < limit) {
        let advice = "too many return values at once; use unpack_one or unpack_limit instead.";
        stack.ensure(results() < MAX_RESULTS, advice)?;
        stack.reserve();
        push_next(stack, &mut rest, 0).map_err(|message| stack.fault(message))?;
    }
    if limit.is_some() {
        stack.push_number(if rest.is_empty() { -1.0 } else { (bytes.len() - rest.len()) as f64 });
        stack.sink(arguments + 1);
    }
    Ok(results())
}

/// Tables are built in Lua as they are read, where its limit counts them.
fn push_next(stack: &Stack, rest: &mut &[u8], depth: usize) -> Result<(), &'static str> {
    if depth >= MAX_UNPACKED_DEPTH {
        return Err(BAD);
    }
    let (count, is_map) = match Marker::from_u8(*rest.first().ok_or(SHORT)?) {
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => (decode::read_array_len(rest).ok(), false),
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => (decode::read_map_len(rest).ok(), true),
        marker => return push_scalar(stack, marker, rest),
    };
    let count = count.map(|count| count as usize).filter(|count| *count <= rest.len()).ok_or(SHORT)?;
    // A map gets no room ahead, so that its keys come in the order that they have in Redis.
    let table = stack.push_table(if is_map { 0 } else { count }, 0);
    for index in 1..=count {
        push_next(stack, rest, depth + 1)?;
        if is_map {
            push_next(stack, rest, depth + 1)?;
            stack.set_pair(table);
        } else {
            stack.set_index(table, index);
        }
    }
    Ok(())
}

fn push_scalar(stack: &Stack, marker: Marker, rest: &mut &[u8]) -> Result<(), &'static str> {
    let mut text = |length: fn(&mut &[u8]) -> Option<u32>| {
        let length = length(rest).ok_or(SHORT)?;
        rest.split_off(..length as usize).map(|text| stack.push_text(text)).ok_or(SHORT)
    };
    let number = match marker {
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            return text(|rest| decode::read_str_len(rest).ok());
        }
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => return text(|rest| decode::read_bin_len(rest).ok()),
        Marker::Null => return decode::read_nil(rest).ok().map(|()| stack.push_nil()).ok_or(SHORT),
        Marker::True | Marker::False => {
            return decode::read_bool(rest).ok().map(|it| stack.push_boolean(it)).ok_or(SHORT);
        }
        Marker::F32 => decode::read_f32(rest).ok().map(f64::from),
        Marker::F64 => decode::read_f64(rest).ok(),
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => decode::read_int(rest).ok(),
        Marker::FixNeg(_) | Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => decode::read_int(rest).ok(),
        _ => return Err(BAD),
    };
    number.map(|number| stack.push_number(number)).ok_or(SHORT)
}

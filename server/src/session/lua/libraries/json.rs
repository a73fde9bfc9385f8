//! `cjson`. Its strings are bytes, not UTF-8, and it spells numbers as C's `%g` does; so no JSON crate fits.

use super::shared::{array_extent, ensure, number};
use crate::session::lua::memory::room_outside;
use mlua::{Error, Lua, LuaString, Table, Value};
use std::{cell::Cell, rc::Rc};

const MAX_DEPTH: i64 = 1000;
/// A table whose metatable has this field is an array, even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
struct Options {
    encode_depth: i64,
    decode_depth: i64,
    precision: i64,
    invalid_numbers: bool,
    sparse_as_object: bool,
    decodes_invalid_numbers: bool,
    marks_arrays: bool,
}

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    let options = Rc::new(Cell::new(Options {
        encode_depth: MAX_DEPTH,
        decode_depth: MAX_DEPTH,
        precision: 14,
        invalid_numbers: false,
        sparse_as_object: false,
        decodes_invalid_numbers: true,
        marks_arrays: false,
    }));
    let table = lua.create_table_from([("null", Value::NULL)])?;
    table.raw_set("_NAME", "cjson")?;
    table.raw_set("_VERSION", "2.1.0")?;
    table.raw_set("new", lua.create_function(|lua, ()| library(lua))?)?;
    let for_encode = options.clone();
    let for_decode = options.clone();
    let encode = move |lua: &Lua, value: Value| {
        let mut encoder = Encoder { out: Vec::new(), room: room_outside(lua), options: for_encode.get() };
        encoder.value(&value, 0).and_then(|()| lua.create_string(encoder.out))
    };
    let decode = move |lua: &Lua, text: LuaString| {
        let mut decoder = Decoder { lua, text: &text.as_bytes(), at: 0, options: for_decode.get() };
        let value = decoder.value(0)?;
        if decoder.peek().is_none() { Ok(value) } else { Err(decoder.expected("the end")) }
    };
    table.raw_set("encode", lua.create_function(encode)?)?;
    table.raw_set("decode", lua.create_function(decode)?)?;
    type Setter = fn(&mut Options, i64);
    let setters: [(&str, Setter); 8] = [
        ("encode_max_depth", |options, depth| options.encode_depth = depth.clamp(1, MAX_DEPTH)),
        ("decode_max_depth", |options, depth| options.decode_depth = depth.clamp(1, MAX_DEPTH)),
        ("encode_number_precision", |options, digits| options.precision = digits.clamp(1, 14)),
        ("encode_invalid_numbers", |options, flag| options.invalid_numbers = flag != 0),
        ("encode_sparse_array", |options, flag| options.sparse_as_object = flag != 0),
        ("decode_invalid_numbers", |options, flag| options.decodes_invalid_numbers = flag != 0),
        ("decode_array_with_array_mt", |options, flag| options.marks_arrays = flag != 0),
        // There is no buffer to keep.
        ("encode_keep_buffer", |_, _| {}),
    ];
    for (name, set) in setters {
        let options = options.clone();
        let function = move |_: &Lua, value: Value| {
            let mut new = options.get();
            let flag = value.as_boolean().or(value.as_string().map(|word| *word == "on"));
            value.as_integer().or(flag.map(i64::from)).into_iter().for_each(|given| set(&mut new, given));
            options.set(new);
            Ok(value)
        };
        table.raw_set(name, lua.create_function(function)?)?;
    }
    Ok(table)
}

/// C's `%.*g`.
fn general(number: f64, precision: usize) -> String {
    let scientific = format!("{number:.*e}", precision - 1);
    let Some((digits, Ok(exponent))) =
        scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if (-4..precision as i32).contains(&exponent) {
        trimmed(&format!("{number:.*}", (precision as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(digits))
    }
}

const ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't')];

struct Encoder {
    out: Vec<u8>,
    room: usize,
    options: Options,
}

impl Encoder {
    fn value(&mut self, value: &Value, depth: i64) -> mlua::Result<()> {
        self.check_room()?;
        match (value, number(value)) {
            (_, Some(number)) => {
                ensure(
                    number.is_finite() || self.options.invalid_numbers,
                    "Cannot serialise number: must not be NaN or Inf",
                )?;
                self.out.extend(general(number, self.options.precision as usize).bytes());
            }
            (Value::String(text), _) => self.string(&text.as_bytes())?,
            (Value::Boolean(flag), _) => self.out.extend(flag.to_string().bytes()),
            (Value::Table(table), _) => self.table(table, depth + 1)?,
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            _ => return Err(Error::runtime(format!("Cannot serialise {}: type not supported", value.type_name()))),
        }
        Ok(())
    }

    fn check_room(&self) -> mlua::Result<()> {
        ensure(self.out.len() < self.room, "Cannot serialise, the result is too long")
    }

    fn string(&mut self, text: &[u8]) -> mlua::Result<()> {
        self.out.push(b'"');
        for &byte in text {
            self.check_room()?;
            match ESCAPES.iter().find(|(plain, _)| *plain == byte) {
                Some((_, letter)) => self.out.extend([b'\\', *letter]),
                None if byte.is_ascii_control() => self.out.extend(format!("\\u{byte:04x}").bytes()),
                None => self.out.push(byte),
            }
        }
        Ok(self.out.push(b'"'))
    }

    fn table(&mut self, table: &Table, depth: i64) -> mlua::Result<()> {
        if depth > self.options.encode_depth {
            return Err(Error::runtime(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let is_marked = table.metatable().is_some_and(|meta| meta.raw_get(ARRAY_MARK).unwrap_or(false));
        let (count, last) =
            if is_marked { (table.raw_len(), table.raw_len()) } else { array_extent(table).unwrap_or_default() };
        let is_sparse = last > 10 && last > count * 2;
        ensure(!is_sparse || self.options.sparse_as_object, "Cannot serialise table: excessively sparse array")?;
        let is_array = is_marked || (last > 0 && !is_sparse);
        self.out.push(if is_array { b'[' } else { b'{' });
        if is_array {
            (1..=last).try_for_each(|index| self.value(&table.raw_get(index)?, depth).map(|()| self.out.push(b',')))?;
        } else {
            table.for_each(|key: Value, value: Value| {
                let name = key
                    .as_string()
                    .map(|name| name.as_bytes().to_vec())
                    .or(number(&key).map(|number| general(number, 14).into()));
                self.string(&name.ok_or_else(|| {
                    Error::runtime(format!(
                        "Cannot serialise {}: table key must be a number or string",
                        key.type_name()
                    ))
                })?)?;
                self.out.push(b':');
                self.value(&value, depth).map(|()| self.out.push(b','))
            })?;
        }
        self.out.pop_if(|last| *last == b',');
        Ok(self.out.push(if is_array { b']' } else { b'}' }))
    }
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    at: usize,
    options: Options,
}

/// Not an infinity, NaN, or one with a `+` or a needless zero in front.
fn is_plain_number(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    digits.first().is_some_and(u8::is_ascii_digit) && !matches!(digits, [b'0', b'0'..=b'9', ..])
}

impl Decoder<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.text[self.at..].trim_ascii_start().len();
        self.text.get(self.at).copied()
    }

    fn eat(&mut self, token: &[u8]) -> bool {
        let found = self.peek().is_some() && self.text[self.at..].starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expected(&self, what: &str) -> Error {
        let found = if self.at == self.text.len() { "T_END" } else { "invalid token" };
        Error::runtime(format!("Expected {what} but found {found} at character {}", self.at + 1))
    }

    fn value(&mut self, depth: i64) -> mlua::Result<Value> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(open @ (b'[' | b'{')) if depth < self.options.decode_depth => self.table(open == b'{', depth + 1),
            Some(b'[' | b'{') => Err(Error::runtime(format!(
                "Found too many nested data structures ({}) at character {}",
                depth + 1,
                self.at + 1
            ))),
            _ if self.eat(b"true") => Ok(Value::Boolean(true)),
            _ if self.eat(b"false") => Ok(Value::Boolean(false)),
            _ if self.eat(b"null") => Ok(Value::NULL),
            _ => {
                let length = self.text[self.at..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
                    .count();
                let number = russet_commands::args::text(&self.text[self.at..][..length])
                    .parse()
                    .map_err(|_| self.expected("value"))?;
                if !self.options.decodes_invalid_numbers && !is_plain_number(&self.text[self.at..][..length]) {
                    return Err(self.expected("value"));
                }
                self.at += length;
                Ok(Value::Number(number))
            }
        }
    }

    fn table(&mut self, is_object: bool, depth: i64) -> mlua::Result<Value> {
        let table = self.lua.create_table()?;
        if self.options.marks_arrays && !is_object {
            // One for each, so that no script can change another's.
            table.set_metatable(Some(self.lua.create_table_from([(ARRAY_MARK, true)])?))?;
        }
        let close = if is_object { b"}" } else { b"]" };
        let mut count = 0;
        self.at += 1;
        while !self.eat(close) {
            if count > 0 && !self.eat(b",") {
                return Err(self.expected(if is_object { "comma or object end" } else { "comma or array end" }));
            }
            count += 1;
            let key = match self.peek() {
                _ if !is_object => Value::Integer(count),
                Some(b'"') => self.string()?,
                _ => return Err(self.expected("object key string")),
            };
            if is_object && !self.eat(b":") {
                return Err(self.expected("colon"));
            }
            table.raw_set(key, self.value(depth)?)?;
        }
        Ok(Value::Table(table))
    }

    fn string(&mut self) -> mlua::Result<Value> {
        let mut rest = &self.text[self.at + 1..];
        let mut bytes = Vec::new();
        loop {
            let mut units = Vec::new();
            while let Some(unit) = rest
                .strip_prefix(b"\\u")
                .and_then(|digits| u16::from_str_radix(str::from_utf8(digits.get(..4)?).ok()?, 16).ok())
            {
                units.push(unit);
                rest = &rest[6..];
            }
            bytes.extend(String::from_utf16(&units).map_err(|_| self.expected("value"))?.bytes());
            match rest.split_off_first().ok_or_else(|| self.expected("value"))? {
                b'"' => break,
                b'\\' => bytes.push(
                    rest.split_off_first()
                        .and_then(|letter| ESCAPES.iter().find(|it| it.1 == *letter))
                        .ok_or_else(|| self.expected("value"))?
                        .0,
                ),
                byte => bytes.push(*byte),
            }
        }
        self.at = self.text.len() - rest.len();
        self.lua.create_string(bytes).map(Value::String)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_spelt_as_in_c() {
        let spelt = [0.0, 100.0, 0.1 + 0.2, 1e14, 99_999_999_999_999.0, 0.00001234, -1.5e300]
            .map(|number| super::general(number, 14));
        assert_eq!(spelt, ["0", "100", "0.3", "1e+14", "99999999999999", "1.234e-05", "-1.5e+300"]);
    }
}

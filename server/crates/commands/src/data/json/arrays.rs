//! The commands on a document's arrays.

use super::{
    Allowance, NO_KEY, NO_PATH, ROOT,
    edit::{Edit, reply_each},
    expected, no_path_or,
    read::select,
    render::Format,
    root_of,
};
use crate::{
    args::{Args, is},
    context::Context,
    error::{Error, Outcome, require},
};
use russet_json::{Array, Path, Value};
use russet_resp::{Reply, parse_integer};

const NOT_AN_ARRAY: &str = "not an array";

fn integer(arg: &[u8]) -> Outcome<i64> {
    parse_integer(arg).ok_or(Error::fixed("Couldn't parse as integer"))
}

/// The nearest index that the array has, where a negative one counts from its end. 0 if it is empty.
fn nearest(index: i64, length: usize) -> usize {
    let from_start = if index < 0 { index + length as i64 } else { index };
    (from_start.max(0) as usize).min(length.saturating_sub(1))
}

fn edit<'a>(key: &'a [u8], path: &'a [u8], event: &'static str) -> Edit<'a> {
    Edit { moves_items: true, ..Edit::new(key, path, event, |value| value.as_array().is_some()) }
}

fn array(value: &mut Value) -> Outcome<&mut Array> {
    value.as_array_mut().ok_or_else(|| expected("array"))
}

pub fn length(cx: &mut Context, args: &Args) -> Outcome {
    let path = args.get(2).unwrap_or(&ROOT);
    let Some(root) = root_of(cx, args[1])? else {
        return if Path::is_legacy(path) { Ok(cx.reply.null()) } else { Err(NO_KEY) };
    };
    let found = Path::parse(path)?.values(&root)?;
    let lengths: Vec<_> = found.into_iter().map(|value| Some(value.as_array()?.items().len())).collect();
    if !Path::is_legacy(path) {
        return Ok(reply_each(cx.reply, lengths, Reply::count));
    }
    Ok(cx.reply.count(lengths.first().ok_or(NO_PATH)?.ok_or_else(|| no_path_or(NOT_AN_ARRAY))?))
}

pub fn index_of(cx: &mut Context, args: &Args) -> Outcome {
    let bound = |place: usize| args.get(place).map_or(Ok(0), |arg| integer(arg));
    let (start, end) = (bound(4)?, bound(5)?);
    if args.len() > 6 {
        return Err(Error::arity("json.arrindex"));
    }
    let wanted = Allowance::of(cx).parse_operand(args[3])?;
    let root = root_of(cx, args[1])?.ok_or(NO_PATH)?;
    let find = |value: &Value| {
        let items = value.as_array()?.items();
        let end = if end > 0 { end as usize } else { items.len().saturating_sub(end.unsigned_abs() as usize) };
        let found = (nearest(start, items.len())..end.min(items.len())).find(|index| items[*index] == wanted);
        Some(found.map_or(-1, |index| index as i64))
    };
    let found = select(cx, &root, args[2])?;
    if !Path::is_legacy(args[2]) {
        return Ok(reply_each(cx.reply, found.into_iter().map(find).collect(), Reply::integer));
    }
    Ok(cx.reply.integer(find(found.first().ok_or(NO_PATH)?).ok_or_else(|| expected("array"))?))
}

fn parse_all(cx: &Context, texts: &Args) -> Outcome<Vec<Value>> {
    let mut allowance = Allowance::of(cx);
    let parse = |text: &&[u8]| allowance.parse(text).inspect(|value| allowance.0.weight -= value.weight());
    texts.iter().map(parse).collect()
}

pub fn append(cx: &mut Context, args: &Args) -> Outcome {
    let added = &parse_all(cx, &args[3..])?;
    let results = Edit { added, moves_items: false, ..edit(args[1], args[2], "json.arrappend") }.run(cx, |value| {
        let array = array(value)?;
        array.insert(array.items().len(), added);
        Ok(array.items().len())
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, Reply::count)
}

pub fn insert(cx: &mut Context, args: &Args) -> Outcome {
    let index = integer(args[3])?;
    let added = &parse_all(cx, &args[4..])?;
    let results = Edit { added, ..edit(args[1], args[2], "json.arrinsert") }.run(cx, |value| {
        let array = array(value)?;
        let length = array.items().len() as i64;
        let index = if index < 0 { index + length } else { index };
        require!((0..=length).contains(&index), "ERR index out of bounds");
        array.insert(index as usize, added);
        Ok(array.items().len())
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, Reply::count)
}

pub fn pop(cx: &mut Context, args: &Args) -> Outcome {
    let (format, rest) = match &args[2..] {
        [word, name, rest @ ..] if is(word, "format") => (Format::read(cx.reply, name, b"STRINGS")?, rest),
        rest => (Format::Text, rest),
    };
    let path = rest.first().unwrap_or(&ROOT);
    let index = rest.get(1).and_then(|index| parse_integer(index)).unwrap_or(-1);
    require!(format == Format::Text || !Path::is_legacy(path), "Legacy paths are supported only with FORMAT STRINGS");
    let results = edit(args[1], path, "json.arrpop").run(cx, |value| {
        let array = array(value)?;
        Ok(array.remove(nearest(index, array.items().len())))
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, |reply, popped| match popped {
        Some(value) => format.reply(reply, &value),
        None => reply.null(),
    })
}

pub fn trim(cx: &mut Context, args: &Args) -> Outcome {
    let (start, stop) = (integer(args[3])?, integer(args[4])?);
    let results = edit(args[1], args[2], "json.arrtrim").run(cx, |value| {
        let array = array(value)?;
        let length = array.items().len();
        let (first, last) = (nearest(start, length), nearest(stop, length));
        let keeps_none = length == 0 || start >= length as i64 || first > last;
        array.keep(if keeps_none { 0..0 } else { first..last + 1 });
        Ok(array.items().len())
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, Reply::count)
}

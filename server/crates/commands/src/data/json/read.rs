//! Reading documents.

use super::{
    MAX_WEIGHT, NO_KEY, NO_PATH, ROOT,
    edit::reply_each,
    expected, no_path_or, not_a_document,
    render::{Format, reply_bracketed},
    root_of,
};
use crate::{
    args::{Args, Options, keyword, text},
    context::Context,
    error::{Error, Outcome, require},
};
use russet_json::{Object, Path, Style, Value};
use russet_resp::Reply;
use russet_store::Document;

/// The values that a path names, for a command that goes through all that is within them.
pub fn select<'a>(cx: &Context, root: &'a Value, path: &[u8]) -> Outcome<Vec<&'a Value>> {
    let mut found = Path::parse(path)?.values(root)?;
    if Path::is_legacy(path) {
        found.truncate(1);
    }
    check_reply(cx, root, found.iter().copied()).map(|()| found)
}

fn check_reply<'a>(cx: &Context, root: &Value, found: impl IntoIterator<Item = &'a Value>) -> Outcome {
    let weight = found.into_iter().map(Value::weight).fold(0, usize::saturating_add);
    require!(weight <= MAX_WEIGHT, "ERR the path names more than {} GiB of values", MAX_WEIGHT >> 30);
    // One copy of the document is no more than GET would ask for.
    cx.check_room_for(weight.saturating_sub(root.weight()))
}

/// The first value, or all of them as an array.
fn gather(root: &Value, path: &[u8], is_legacy: bool) -> Outcome<Value> {
    if is_legacy {
        return Path::parse(path)?.values(root)?.first().copied().cloned().ok_or(NO_PATH);
    }
    Ok(Path::parse(path)?.values(root)?.into_iter().cloned().collect::<Vec<_>>().into())
}

fn print(cx: &Context, value: &Value, style: Style) -> Outcome<Vec<u8>> {
    value.styled(style, cx.caller.room().min(MAX_WEIGHT)).map_err(|_| Error::NO_ROOM)
}

pub fn get(cx: &mut Context, args: &Args) -> Outcome {
    if args.len() == 2 || matches!(args[2..], [ROOT]) {
        let document = cx.db.read::<Document>(args[1]).map_err(not_a_document)?;
        let root = match document.as_deref() {
            None => return Ok(cx.reply.null()),
            Some(Document::Text(text)) => return Ok(cx.reply.bulk(text)),
            Some(Document::Tree(root)) => root.clone(),
        };
        let text = print(cx, &root, Style::default())?;
        return Ok(cx.reply.bulk(text));
    }
    let (mut paths, style, format) = read_options(cx.reply, &args[2..])?;
    if paths.is_empty() {
        paths.push(ROOT);
    }
    let Some(root) = root_of(cx, args[1])? else { return Ok(cx.reply.null()) };
    if format != Format::Text {
        return reply_expanded(cx, &root, &paths, format);
    }
    let is_legacy = paths.iter().all(|path| Path::is_legacy(path));
    let answer = match paths[..] {
        [path] => gather(&root, path, is_legacy)?,
        _ => {
            let mut by_path = Object::default();
            for path in paths {
                by_path.insert(text(path).into(), gather(&root, path, is_legacy)?);
            }
            by_path.into()
        }
    };
    let text = print(cx, &answer, style)?;
    Ok(cx.reply.bulk(text))
}

fn read_options<'a>(reply: &Reply, args: &Args<'a>) -> Outcome<(Vec<&'a [u8]>, Style<'a>, Format)> {
    let (mut paths, mut style, mut format) = (Vec::new(), Style::default(), Format::Text);
    let mut options = Options(args);
    while let Ok(word) = options.value() {
        let mut value = || options.value().map_err(|_| Error::arity("json.get"));
        match &keyword(word)[..] {
            b"indent" => style.indent = value()?,
            b"newline" => style.newline = value()?,
            b"space" => style.space = value()?,
            b"format" => format = Format::read(reply, value()?, b"STRING")?,
            b"noescape" => {}
            _ => paths.push(word),
        }
    }
    Ok((paths, style, format))
}

fn reply_expanded(cx: &mut Context, root: &Value, paths: &Args, format: Format) -> Outcome {
    let found = paths.iter().map(|path| gather(root, path, false)).collect::<Outcome<Vec<_>>>()?;
    check_reply(cx, root, &found)?;
    cx.reply.array(found.len());
    for values in found {
        cx.reply.array(values.child_count().unwrap_or(0));
        values.children().for_each(|(_, value)| format.reply(cx.reply, value));
    }
    Ok(())
}

/// A key that is no document, or that lacks a legacy path, gives a null.
pub fn get_many(cx: &mut Context, args: &Args) -> Outcome {
    let [_, keys @ .., path] = args else { return Err(Error::SYNTAX) };
    let mut texts = Vec::new();
    for key in keys {
        let found = match root_of(cx, key).ok().flatten().map(|root| gather(&root, path, Path::is_legacy(path))) {
            Some(Err(fault)) if fault == NO_PATH || Path::parse(path).is_err() => None,
            other => other.transpose()?,
        };
        texts.push(found.map(|found| print(cx, &found, Style::default())).transpose()?);
    }
    Ok(reply_each(cx.reply, texts, |reply, text| reply.bulk(text)))
}

pub fn type_of(cx: &mut Context, args: &Args) -> Outcome {
    let path = args.get(2).unwrap_or(&ROOT);
    let root = root_of(cx, args[1])?;
    let found = root.as_ref().map(|root| Path::parse(path)?.values(root)).transpose()?;
    if cx.reply.is_resp3() {
        cx.reply.array(1);
    }
    match found {
        Some(found) if !Path::is_legacy(path) => cx.reply.bulks(found.iter().map(|value| value.type_name())),
        _ => cx.reply.bulk_or_null(found.and_then(|found| Some(found.first()?.type_name()))),
    }
    Ok(())
}

pub fn as_resp(cx: &mut Context, args: &Args) -> Outcome {
    let path = args.get(2).unwrap_or(&ROOT);
    let Some(root) = root_of(cx, args[1])? else { return Ok(cx.reply.null()) };
    let found = select(cx, &root, path)?;
    if Path::is_legacy(path) {
        return Ok(reply_bracketed(cx.reply, found.first().ok_or(NO_PATH)?));
    }
    cx.reply.array(found.len());
    Ok(found.into_iter().for_each(|value| reply_bracketed(cx.reply, value)))
}

pub fn string_length(cx: &mut Context, args: &Args) -> Outcome {
    let faults = Faults { no_key: NO_KEY, no_path: Some(NO_PATH), unfit: expected("string") };
    describe(cx, args, faults, Value::as_str, |reply, text| reply.count(text.len()))
}

pub fn object_length(cx: &mut Context, args: &Args) -> Outcome {
    let faults = Faults { no_key: no_path_or("not an object"), no_path: None, unfit: expected("object") };
    describe(cx, args, faults, Value::as_object, |reply, object| reply.count(object.members().len()))
}

pub fn object_names(cx: &mut Context, args: &Args) -> Outcome {
    let faults = Faults { no_key: NO_KEY, no_path: None, unfit: no_path_or("not an object") };
    describe(cx, args, faults, Value::as_object, |reply, object| {
        reply.bulks(object.members().iter().map(|(name, _)| name.as_bytes()))
    })
}

/// Redis's commands differ in these.
struct Faults {
    /// With a legacy path, there is a null in its place.
    no_key: Error,
    /// For a legacy path. Without it, there is a null.
    no_path: Option<Error>,
    /// For a legacy path's value of another type.
    unfit: Error,
}

fn describe<T: ?Sized>(
    cx: &mut Context,
    args: &Args,
    faults: Faults,
    pick: fn(&Value) -> Option<&T>,
    write: fn(&mut Reply, &T),
) -> Outcome {
    let path = args.get(2).unwrap_or(&ROOT);
    let Some(root) = root_of(cx, args[1])? else {
        return if Path::is_legacy(path) { Ok(cx.reply.null()) } else { Err(faults.no_key) };
    };
    let found = select(cx, &root, path)?;
    match (Path::is_legacy(path), found.first()) {
        (false, _) => Ok(reply_each(cx.reply, found.into_iter().map(pick).collect(), write)),
        (true, Some(first)) => Ok(write(cx.reply, pick(first).ok_or(faults.unfit)?)),
        (true, None) => faults.no_path.map_or_else(|| Ok(cx.reply.null()), Err),
    }
}

/// What the values take as a tree. A small document is kept as text, which takes less.
pub fn memory(cx: &mut Context, args: &Args) -> Outcome {
    let path = args.get(3).unwrap_or(&ROOT);
    let root = root_of(cx, args[2])?;
    let found = root.as_ref().map(|root| Path::parse(path)?.values(root)).transpose()?;
    match found {
        None if Path::is_legacy(path) => cx.reply.count(0),
        Some(found) if Path::is_legacy(path) => cx.reply.count(found.first().ok_or(NO_PATH)?.weight()),
        _ => reply_each(cx.reply, found.into_iter().flatten().map(|it| Some(it.weight())).collect(), Reply::count),
    }
    Ok(())
}

//! Setting, merging and removing values.

use super::{Allowance, ROOT, edit::Edit, not_a_document, root_of};
use crate::{
    args::{Args, Options, keyword},
    context::Context,
    error::{Error, Outcome, error, fail},
};
use russet_json::{Ending, FloatType, Object, Path, Place, Step, Value, inner_first};
use russet_store::Document;

const NOT_AT_ROOT: Error = Error::fixed("ERR new objects must be created at the root");

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Set,
    OnlyNew,
    OnlyExisting,
    Merge,
}

/// Where a value goes.
enum Targets {
    Existing(Vec<Place>),
    /// A member that may be new to the object at the rest of this place.
    New(Place),
}

fn is_root(path: &[u8]) -> bool {
    matches!(path, b"$" | b".")
}

/// Each place once, and none that is within another.
fn outermost(mut places: Vec<Place>) -> Vec<Place> {
    places.sort_by(|one, other| inner_first(one, other));
    places.reverse();
    places.dedup_by(|inner, outer| inner.starts_with(outer));
    places.reverse();
    places
}

impl Targets {
    fn find(root: &Value, path: &[u8], mode: Mode) -> Outcome<Self> {
        let path = Path::parse(path)?;
        let found: Vec<Place> = path.places(root)?.into_iter().map(|(place, _)| place).collect();
        let exists = !found.is_empty();
        match mode {
            Mode::OnlyNew if path.is_root() => return Ok(Self::Existing(Vec::new())),
            Mode::Merge if exists => return Ok(Self::Existing(found)),
            Mode::OnlyExisting => return Ok(Self::Existing(outermost(found))),
            Mode::Set if exists => return Ok(Self::Existing(outermost(found))),
            _ => {}
        }
        match path.into_ending().ok_or(Error::fixed("Err wrong static path"))? {
            _ if exists => Ok(Self::Existing(Vec::new())),
            Ending::Index => Err(Error::fixed("ERR array index out of range")),
            Ending::Name { parent, name } => Ok(match parent.places(root)?.pop() {
                Some((parent, _)) => Self::New(parent.into_iter().chain([Step::Name(name)]).collect()),
                None => Self::Existing(Vec::new()),
            }),
        }
    }

    fn check(&self, root: &Value, value: &Value, allowance: Allowance) -> Outcome {
        let places = match self {
            Self::Existing(places) => places,
            Self::New(place) => std::slice::from_ref(place),
        };
        allowance.check_depth(places.iter().map(Vec::len).max().unwrap_or(0) + value.depth())?;
        allowance.check_growth(root, places.len(), value.weight())
    }

    /// Returns whether it has changed anything.
    fn fill(&self, root: &mut Value, value: &Value, mode: Mode) -> bool {
        let put = |old: &mut Value| if mode == Mode::Merge { old.merge(value) } else { old.clone_from(value) };
        match self {
            Self::Existing(places) => places.iter().filter_map(|place| root.edit(place, put)).count() > 0,
            Self::New(place) => {
                let [parent @ .., Step::Name(name)] = &place[..] else { return false };
                let add = |parent: &mut Value| match parent.as_object_mut() {
                    Some(object) if object.get(name).is_none() => object.insert(name.clone(), value.clone()).is_none(),
                    _ => false,
                };
                root.edit(parent, add) == Some(true)
            }
        }
    }
}

fn read_format(options: &mut Options) -> Outcome {
    match options.value().map_err(|_| Error::arity("json.set"))? {
        b"JSON" | b"STRING" => Ok(()),
        _ => fail!("ERR wrong format"),
    }
}

pub fn set(cx: &mut Context, args: &Args) -> Outcome {
    let mut mode = Mode::Set;
    let mut narrowing = None;
    let mut options = Options(&args[4..]);
    while let Some(word) = options.word() {
        match &word[..] {
            b"nx" if mode == Mode::Set => mode = Mode::OnlyNew,
            b"xx" if mode == Mode::Set => mode = Mode::OnlyExisting,
            b"format" => read_format(&mut options)?,
            b"fpha" => narrowing = Some(float_type(options.value().map_err(|_| Error::arity("json.set"))?)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    put(cx, args, mode, narrowing)
}

fn float_type(name: &[u8]) -> Outcome<(FloatType, &'static str)> {
    Ok(match &keyword(name)[..] {
        b"bf16" => (FloatType::Brain16, "BF16"),
        b"fp16" => (FloatType::Half16, "F16"),
        b"fp32" => (FloatType::Single32, "F32"),
        b"fp64" => (FloatType::Double64, "F64"),
        _ => fail!("ERR invalid FPHA type"),
    })
}

pub fn merge(cx: &mut Context, args: &Args) -> Outcome {
    let mut options = Options(&args[4..]);
    while let Some(word) = options.word() {
        if word[..] == *b"format" { read_format(&mut options)? } else { return Err(Error::SYNTAX) }
    }
    put(cx, args, Mode::Merge, None)
}

fn put(cx: &mut Context, args: &Args, mode: Mode, narrowing: Option<(FloatType, &str)>) -> Outcome {
    let allowance = Allowance::of(cx);
    let mut document = cx.db.edit_or_create::<Document>(args[1]).map_err(not_a_document)?;
    let mut value = allowance.parse(args[3])?;
    if let Some((float_type, name)) = narrowing {
        value = float_type.apply(&value).ok_or_else(|| error!("value out of range for {name}"))?;
    }
    let has_changed = match (document.existed(), mode) {
        (false, Mode::OnlyExisting) => false,
        (false, _) if !is_root(args[2]) => return Err(NOT_AT_ROOT),
        (false, _) | (true, Mode::Set | Mode::OnlyExisting) if is_root(args[2]) => {
            let replaced = std::mem::replace(&mut *document, Document::new(value));
            document.discard(replaced);
            true
        }
        _ => document.change(|root| {
            let targets = Targets::find(root, args[2], mode)?;
            targets.check(root, &value, allowance).map(|()| targets.fill(root, &value, mode))
        })?,
    };
    if !has_changed {
        return Ok(cx.reply.null());
    }
    document.changed(if mode == Mode::Merge { "json.merge" } else { "json.set" });
    Ok(cx.reply.ok())
}

/// Every path is looked up before anything is set.
pub fn set_many(cx: &mut Context, args: &Args) -> Outcome {
    let (triples, []) = args[1..].as_chunks() else { return Err(Error::arity("json.mset")) };
    let mut allowance = Allowance::of(cx);
    let mut planned = Vec::new();
    for [key, path, text] in triples {
        let root = root_of(cx, key)?;
        let targets = match &root {
            _ if is_root(path) => Targets::Existing(vec![Place::new()]),
            Some(root) => Targets::find(root, path, Mode::Set)?,
            None => return Err(NOT_AT_ROOT),
        };
        let value = allowance.parse(text)?;
        targets.check(&root.unwrap_or_default(), &value, allowance)?;
        let copies = if let Targets::Existing(places) = &targets { places.len() } else { 1 };
        allowance.0.weight -= copies * value.weight();
        planned.push((key, targets, value));
    }
    for (key, targets, value) in planned {
        let mut document = cx.db.edit_or_create::<Document>(key).map_err(not_a_document)?;
        if document.change(|root| targets.fill(root, &value, Mode::Set)) {
            document.changed("json.mset");
        }
    }
    Ok(cx.reply.ok())
}

/// As in Redis 8, the key goes with the last of its root's items or members.
pub fn delete(cx: &mut Context, args: &Args) -> Outcome {
    let Some(mut document) = cx.db.edit::<Document>(args[1]).map_err(not_a_document)? else {
        return Ok(cx.reply.count(0));
    };
    let path = Path::parse(args.get(2).unwrap_or(&ROOT))?;
    let (removed, is_emptied) = match path.is_root() {
        true => (1, true),
        false => document.change(|root| {
            let places = outermost(path.places(root)?.into_iter().map(|(place, _)| place).collect());
            let removed = places.iter().filter(|place| root.remove(place)).count();
            Outcome::Ok((removed, removed > 0 && root.child_count() == Some(0)))
        })?,
    };
    if removed > 0 {
        document.changed("json.del");
    }
    if is_emptied {
        let emptied = std::mem::take(&mut *document);
        document.discard(emptied);
        // Valkey would keep the empty document.
        cx.effects.log(&[b"DEL", args[1]]);
    }
    Ok(cx.reply.count(removed))
}

pub fn clear(cx: &mut Context, args: &Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("json.clear"));
    }
    let has_content = |value: &Value| match value {
        Value::Number(number) => number.as_f64() != Some(0.0),
        other => other.child_count() > Some(0),
    };
    let results = Edit::new(args[1], args.get(2).unwrap_or(&ROOT), "json.clear", has_content).run(cx, |value| {
        *value = match value {
            Value::Array(_) => Vec::new().into(),
            Value::Object(_) => Object::default().into(),
            _ => Value::Number(0.into()),
        };
        Ok(())
    })?;
    Ok(cx.reply.count(results.each.iter().flatten().count()))
}

//! JSON documents. A write is logged as it was sent, and changes all of the values that its path names, or none.

mod arrays;
mod edit;
mod read;
mod render;
mod scalars;
mod write;

use crate::{
    context::{Context, Handler},
    error::{Error, Outcome, error},
    table::commands,
};
use russet_json::{Bounds, PathError, Value};
use russet_store::{Document, WrongType};
use scalars::Arithmetic;
use std::borrow::Cow;

commands! {
    Handler:
    "json.set", -4, [WRITE DENYOOM JSON], [key(1, RW | UPDATE)] => write::set;
    "json.mset", -4, [WRITE DENYOOM JSON], [keys(1, -1, 3, RW | UPDATE)] => write::set_many;
    "json.merge", -4, [WRITE DENYOOM JSON], [key(1, RW | UPDATE)] => write::merge;
    "json.del", -2, [WRITE JSON], [key(1, RW | DELETE)] => write::delete;
    "json.forget", -2, [WRITE JSON], [key(1, RW | DELETE)] => write::delete;
    "json.clear", -2, [WRITE JSON], [key(1, RW | DELETE)] => write::clear;
    "json.get", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::get;
    "json.mget", -3, [READONLY JSON], [keys(1, -2, 1, RO | ACCESS)] => read::get_many;
    "json.type", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::type_of;
    "json.resp", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::as_resp;
    "json.strlen", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::string_length;
    "json.objlen", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::object_length;
    "json.objkeys", -2, [READONLY JSON], [key(1, RO | ACCESS)] => read::object_names;
    "json.debug", -2, [], [];
    "json.debug|memory", -3, [READONLY JSON], [key(2, RO | ACCESS)] => read::memory;
    "json.debug|help", 2, [LOADING STALE JSON], [];
    "json.numincrby", 4, [WRITE JSON], [key(1, RW | ACCESS | UPDATE)] => |cx, args| scalars::reckon(cx, args, Arithmetic::ADD);
    "json.nummultby", 4, [WRITE JSON], [key(1, RW | ACCESS | UPDATE)] => |cx, args| scalars::reckon(cx, args, Arithmetic::MULTIPLY);
    "json.numpowby", 4, [WRITE JSON], [key(1, RW | ACCESS | UPDATE)] => |cx, args| scalars::reckon(cx, args, Arithmetic::RAISE);
    "json.toggle", 3, [WRITE JSON], [key(1, RW | ACCESS | UPDATE)] => scalars::toggle;
    "json.strappend", -3, [WRITE DENYOOM JSON], [key(1, RW | UPDATE)] => scalars::append;
    "json.arrlen", -2, [READONLY JSON], [key(1, RO | ACCESS)] => arrays::length;
    "json.arrindex", -4, [READONLY JSON], [key(1, RO | ACCESS)] => arrays::index_of;
    "json.arrappend", -4, [WRITE DENYOOM JSON], [key(1, RW | INSERT)] => arrays::append;
    "json.arrinsert", -5, [WRITE DENYOOM JSON], [key(1, RW | INSERT)] => arrays::insert;
    "json.arrpop", -2, [WRITE JSON], [key(1, RW | ACCESS | DELETE)] => arrays::pop;
    "json.arrtrim", 5, [WRITE JSON], [key(1, RW | DELETE)] => arrays::trim;
}

/// As in Redis.
const MAX_DEPTH: usize = 127;
/// Of a document in memory, and of what one command reads from it.
const MAX_WEIGHT: usize = 4 << 30;
/// The path of a command that is given none.
const ROOT: &[u8] = b".";

const NO_KEY: Error = Error::fixed("ERR could not perform this operation on a key that doesn't exist");
const NO_PATH: Error = Error::fixed("ERR Path does not exist");

impl From<PathError> for Error {
    fn from(fault: PathError) -> Self {
        error!("ERR {fault}")
    }
}

fn no_path_or(problem: &str) -> Error {
    error!("{NO_PATH} or {problem}")
}

fn expected(type_name: &str) -> Error {
    error!("WRONGTYPE wrong type of path value - expected {type_name}")
}

fn not_a_document(_: WrongType) -> Error {
    Error::fixed("Existing key has wrong Redis type")
}

/// A large document's root shares its content, so this copies little.
fn root_of(cx: &mut Context, key: &[u8]) -> Outcome<Option<Value>> {
    let document = cx.db.read::<Document>(key).map_err(not_a_document)?;
    Ok(document.as_deref().map(Document::root).map(Cow::into_owned))
}

/// What a command may add to a document.
#[derive(Clone, Copy)]
struct Allowance(Bounds);

impl Allowance {
    fn of(cx: &Context) -> Self {
        Self(match cx.caller.is_log() {
            true => Bounds { weight: MAX_WEIGHT, ..Bounds::STORED },
            false => Bounds { depth: MAX_DEPTH, weight: cx.caller.room().min(MAX_WEIGHT) },
        })
    }

    fn parse(self, text: &[u8]) -> Outcome<Value> {
        russet_json::parse(text, self.0).map_err(Error::new)
    }

    /// Redis puts a code before the parser's words only here.
    fn parse_operand(self, text: &[u8]) -> Outcome<Value> {
        russet_json::parse(text, self.0).map_err(|fault| error!("ERR {fault}"))
    }

    fn check_depth(self, depth: usize) -> Outcome {
        if depth <= self.0.depth { Ok(()) } else { Err(Error::fixed("ERR recursion limit exceeded")) }
    }

    fn check_growth(self, root: &Value, copies: usize, weight_of_each: usize) -> Outcome {
        let added = copies.saturating_mul(weight_of_each);
        if added > MAX_WEIGHT.saturating_sub(root.weight()) {
            return Err(error!("ERR the document would take more than {} GiB of memory", MAX_WEIGHT >> 30));
        }
        if added <= self.0.weight { Ok(()) } else { Err(Error::NO_ROOM) }
    }
}

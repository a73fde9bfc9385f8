//! What a logged write means for a key whose value the skip has changed.

use russet_commands::{
    args::{Args, is},
    table::{
        Row,
        keys::{NOT_KEY, RO},
    },
};
use russet_resp::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// It gives its keys the same values whatever they held.
    Overwrite,
    /// It is what a client asked for, so running it again gives the true result.
    Rerun,
    /// The true result cannot be had, for this reason.
    Doubt(&'static str),
}

/// A key that a command names.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub db: usize,
    pub key: &'a [u8],
    pub is_written: bool,
}

const COMPUTED: Rule = Rule::Doubt("it is logged as a result that was computed from the mistaken value");
const MAYBE_COMPUTED: Rule = Rule::Doubt("the log does not show whether it was computed from the mistaken value");

/// `is_noted` says that the log would have told of a script, or of a command that is logged as its result.
pub fn rule_for(name: &str, args: &Args, is_noted: bool) -> Rule {
    let has_option = |from: usize, word: &str| args.iter().skip(from).any(|arg| is(arg, word));
    match name {
        "set" if has_option(3, "keepttl") => COMPUTED,
        "restore" | "restore-asking" => Rule::Doubt("it wrote a copy that may have been made from the mistaken value"),
        // A trim is logged with the exact length that it left, and a delivery with the ids that it gave.
        "xadd" if args.get(2).is_some_and(|arg| !arg.first().is_some_and(u8::is_ascii_digit)) && trims(args) => {
            COMPUTED
        }
        "xtrim" | "xclaim" | "xgroup|setid" => COMPUTED,
        "lpop" | "rpop" | "lmpop" | "lmove" | "rpoplpush" | "zpopmin" | "zpopmax" | "zmpop" | "json.arrpop" => {
            Rule::Doubt("it gave a client an item of the mistaken value")
        }
        "set" if ["nx", "xx", "ifeq", "ifdeq"].iter().any(|option| has_option(3, option)) => Rule::Rerun,
        "set" | "setex" | "psetex" | "getset" | "mset" | "del" | "unlink" if is_noted => Rule::Overwrite,
        _ if is_noted => Rule::Rerun,
        "set" | "setex" | "psetex" | "getset" | "mset" | "del" | "unlink" | "hset" | "hmset" | "hsetex" | "hdel"
        | "msetex" | "delex" | "srem" | "zadd" | "lset" | "arset" | "armset" | "json.set" | "json.mset"
        | "setrange" | "pexpireat" | "hpexpireat" | "eval" | "evalsha" => MAYBE_COMPUTED,
        _ => Rule::Rerun,
    }
}

fn trims(args: &Args) -> bool {
    args.iter().skip(2).take(3).any(|arg| is(arg, "maxlen") || is(arg, "minid"))
}

/// Whether a client was told that it took effect because of what the key then held.
pub fn is_conditional(name: &str, args: &Args) -> bool {
    let has_condition = || args.iter().skip(2).take(3).any(|arg| ["nx", "xx", "gt", "lt"].iter().any(|it| is(arg, it)));
    matches!(name, "set" | "setnx" | "msetnx" | "msetex" | "hsetnx" | "hsetex" | "renamenx" | "copy" | "move" | "smove")
        || (matches!(name, "zadd" | "json.set") && has_condition())
}

/// Whether what it does to each key has nothing to do with its other keys.
pub fn treats_keys_apart(name: &str) -> bool {
    matches!(name, "mset" | "del" | "unlink")
}

/// Whether it reads keys that it does not name.
pub fn reads_unnamed_keys(name: &str, args: &Args) -> bool {
    name == "sort" && args.iter().skip(2).any(|arg| is(arg, "by") || is(arg, "get"))
}

/// Each key once.
pub fn places<'a>(row: &Row, args: &Args<'a>, db: usize) -> Vec<Place<'a>> {
    let keys = row.find_keys(args).into_iter().filter(|(_, flags)| flags & NOT_KEY == 0);
    let mut places: Vec<_> =
        keys.map(|(index, flags)| Place { db, key: args[index], is_written: flags & RO == 0 }).collect();
    let database = |arg: &[u8]| usize::try_from(parse_integer(arg)?).ok();
    match row.name {
        "move" => places.extend(database(args[2]).map(|db| Place { db, key: args[1], is_written: true })),
        "copy" => {
            let option = args[3..].windows(2).rfind(|pair| is(pair[0], "db"));
            let target = option.and_then(|pair| database(pair[1])).unwrap_or(db);
            places.iter_mut().filter(|place| place.is_written).for_each(|place| place.db = target);
        }
        _ => {}
    }
    places.sort_by_key(|place| (place.db, place.key, !place.is_written));
    places.dedup_by_key(|place| (place.db, place.key));
    places
}

//! AROP.

use super::{index, walk};
use crate::{
    args::{Args, keyword},
    context::Context,
    error::{Error, Outcome, fail, require},
    long_double::LongDouble,
};
use russet_format::rdb::float_text;
use russet_resp::{parse_double, parse_integer};
use russet_store::Array;

enum Operation {
    Numbers(fn(LongDouble, LongDouble) -> LongDouble),
    Bits(fn(i64, i64) -> i64),
    Match,
    Used,
}

pub fn aggregate(cx: &mut Context, args: &Args) -> Outcome {
    let (start, end) = (index(args[2])?, index(args[3])?);
    let operation = match &keyword(args[4])[..] {
        b"sum" => Operation::Numbers(LongDouble::plus),
        b"min" => Operation::Numbers(|least, next| if next < least { next } else { least }),
        b"max" => Operation::Numbers(|most, next| if next > most { next } else { most }),
        b"and" => Operation::Bits(|all, next| all & next),
        b"or" => Operation::Bits(|all, next| all | next),
        b"xor" => Operation::Bits(|all, next| all ^ next),
        b"match" => Operation::Match,
        b"used" => Operation::Used,
        _ => fail!("ERR unknown operation"),
    };
    if matches!(operation, Operation::Match) {
        require!(args.len() == 6, "ERR MATCH requires a value argument");
    } else if args.len() != 5 {
        return Err(Error::arity("arop"));
    }
    let array = cx.db.read::<Array>(args[1])?.unwrap_or_default();
    let items = walk(&array, start, end).map(|(_, item)| item);
    match operation {
        Operation::Used => cx.reply.count(items.count()),
        Operation::Match => cx.reply.count(items.filter(|item| *item == args[5]).count()),
        Operation::Numbers(combine) => {
            cx.reply.bulk_or_null(items.filter_map(number).reduce(combine).map(LongDouble::to_general_text))
        }
        Operation::Bits(combine) => {
            match items.filter_map(|item| parse_integer(item).or_else(|| number(item)?.truncated())).reduce(combine) {
                Some(bits) => cx.reply.integer(bits),
                None => cx.reply.null(),
            }
        }
    }
    Ok(())
}

/// Redis keeps some fractions as doubles with two bits to spare, and reckons with those in place of their text.
fn number(item: &[u8]) -> Option<LongDouble> {
    if let Some(integer) = parse_integer(item) {
        return Some(LongDouble::from_integer(integer));
    }
    let is_kept =
        |double: &f64| double.to_bits() & 3 == 0 && !item.contains(&b'e') && float_text(*double).as_bytes() == item;
    parse_double(item).filter(is_kept).map(LongDouble::from_double).or_else(|| LongDouble::parse(item))
}

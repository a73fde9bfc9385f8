//! AROP.

use super::{between, index, walk};
use crate::{
    args::{Args, keyword},
    context::Context,
    error::{Error, Outcome, fail, require},
    long_double::LongDouble,
};
use russet_format::rdb::float_text;
use russet_resp::{Reply, parse_double};
use russet_store::{Array, Item, Member};

/// A result is spelt with 17 digits at most.
const LEAST_WITH_EXPONENT: u64 = 10u64.pow(17);

pub fn aggregate(cx: &mut Context, args: &Args) -> Outcome {
    let (start, end) = (index(args[2])?, index(args[3])?);
    let operation = keyword(args[4]);
    match &operation[..] {
        b"match" => require!(args.len() == 6, "ERR MATCH requires a value argument"),
        b"sum" | b"min" | b"max" | b"and" | b"or" | b"xor" | b"used" if args.len() == 5 => {}
        b"sum" | b"min" | b"max" | b"and" | b"or" | b"xor" | b"used" => return Err(Error::arity("arop")),
        _ => fail!("ERR unknown operation"),
    }
    let array = cx.db.read::<Array>(args[1])?.unwrap_or_default();
    let stretch = Stretch { array: &array, start, end };
    let reply = &mut *cx.reply;
    match &operation[..] {
        b"sum" => stretch.reply_with_number(reply, i64::checked_add, LongDouble::plus),
        b"min" => stretch.reply_with_number(reply, |a, b| Some(a.min(b)), |a, b| if b < a { b } else { a }),
        b"max" => stretch.reply_with_number(reply, |a, b| Some(a.max(b)), |a, b| if b > a { b } else { a }),
        b"and" => stretch.reply_with_bits(reply, |all, next| all & next),
        b"or" => stretch.reply_with_bits(reply, |all, next| all | next),
        b"xor" => stretch.reply_with_bits(reply, |all, next| all ^ next),
        b"match" => {
            let wanted = Item::of(args[5]);
            reply.count(stretch.items().filter(|item| *item == wanted).count())
        }
        _ => reply.count(stretch.items().count()),
    }
    Ok(())
}

/// `end` may be the lower.
struct Stretch<'a> {
    array: &'a Array,
    start: u64,
    end: u64,
}

impl Stretch<'_> {
    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        walk(self.array, self.start, self.end).map(|(_, item)| item)
    }

    /// Sums that fit 63 bits on the way up fit a long double's 64 on the way down, so the order is of no account.
    fn reduce_integers(&self, exactly: impl Fn(i64, i64) -> Option<i64>) -> Option<i64> {
        self.array.reduce_integers(between(self.start, self.end), exactly)
    }

    fn reply_with_number(
        &self,
        reply: &mut Reply,
        exactly: impl Fn(i64, i64) -> Option<i64>,
        combine: fn(LongDouble, LongDouble) -> LongDouble,
    ) {
        let result = match self.reduce_integers(exactly) {
            Some(exact) if exact.unsigned_abs() < LEAST_WITH_EXPONENT => return reply.bulk(Member::from(exact)),
            Some(exact) => Some(LongDouble::from_integer(exact)),
            None => self.items().filter_map(number).reduce(combine),
        };
        reply.bulk_or_null(result.map(LongDouble::to_general_text));
    }

    fn reply_with_bits(&self, reply: &mut Reply, combine: impl Fn(i64, i64) -> i64) {
        let whole = |item| if let Item::Integer(whole) = item { Some(whole) } else { number(item)?.truncated() };
        let quick = self.reduce_integers(|all, next| Some(combine(all, next)));
        match quick.or_else(|| self.items().filter_map(whole).reduce(combine)) {
            Some(bits) => reply.integer(bits),
            None => reply.null(),
        }
    }
}

/// Redis keeps some fractions as doubles with two bits to spare, and reckons with those in place of their text.
fn number(item: Item) -> Option<LongDouble> {
    let item = match item {
        Item::Integer(integer) => return Some(LongDouble::from_integer(integer)),
        Item::Bytes(bytes) => bytes,
    };
    let is_kept =
        |double: &f64| double.to_bits() & 3 == 0 && !item.contains(&b'e') && float_text(*double).as_bytes() == item;
    parse_double(item).filter(is_kept).map(LongDouble::from_double).or_else(|| LongDouble::parse(item))
}

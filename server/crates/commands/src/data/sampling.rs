//! Random members, for SRANDMEMBER, HRANDFIELD, ZRANDMEMBER and SPOP.

use crate::{
    args::{Args, integer_between, is},
    context::Context,
    error::{Error, Outcome, require},
};
use ahash::AHashSet;
use russet_resp::Reply;

/// A reply that is built from a count, not from data, stops here.
const MAX_GENERATED_REPLY: usize = 512 << 20;

/// What is asked for: `count` distinct members, or with a negative count that many with repeats.
pub struct Sample {
    count: i64,
    pub with_values: bool,
    ceiling: usize,
}

impl Sample {
    /// Reads `count [WORD]`.
    pub fn parse(cx: &Context, args: &Args, word: Option<&str>) -> Outcome<Self> {
        let count = integer_between(args[0], -i64::MAX, i64::MAX)?;
        let with_values = match (&args[1..], word) {
            ([], _) => false,
            ([given], Some(word)) if is(given, word) => true,
            _ => return Err(Error::SYNTAX),
        };
        require!(!with_values || count.abs() <= i64::MAX / 2, "ERR value is out of range");
        let ceiling = match cx.limits.max_output {
            0 => cx.reply.bytes.len() + MAX_GENERATED_REPLY,
            limit => limit,
        };
        Ok(Self { count, with_values, ceiling })
    }

    /// `members` is the collection's length, all its members, and a way to draw one.
    pub fn reply<T>(
        &self,
        reply: &mut Reply,
        members: Members<impl Iterator<Item = T>, impl Fn() -> Option<T>, T>,
        write: impl Fn(&mut Reply, T),
    ) {
        let count = if self.count < 0 && members.length > 0 {
            self.count.unsigned_abs() as usize
        } else {
            members.length.min(self.count.max(0) as usize)
        };
        if self.with_values {
            reply.pairs(count)
        } else {
            reply.array(count)
        }
        let write = |reply: &mut Reply, member: T| {
            if self.with_values {
                reply.pair();
            }
            write(reply, member);
        };
        if self.count >= 0 {
            return members.distinct(count).into_iter().for_each(|member| write(reply, member));
        }
        for member in std::iter::from_fn(members.random).take(count) {
            if reply.bytes.len() > self.ceiling || reply.is_cut {
                break;
            }
            write(reply, member);
        }
    }

    /// Deals with a reply that stopped at its ceiling. A client that has an output limit is closed by that.
    pub fn finish(&self, cx: &Context) -> Outcome {
        let is_cut = self.count < 0 && cx.reply.bytes.len() > self.ceiling && cx.limits.max_output == 0;
        require!(!is_cut, "ERR value is out of range: the reply would be over 512 MB");
        Ok(())
    }
}

pub struct Members<All, Random, T> {
    pub length: usize,
    pub all: All,
    pub random: Random,
    pub name: fn(&T) -> &[u8],
}

impl<All: Iterator<Item = T>, Random: Fn() -> Option<T>, T> Members<All, Random, T> {
    pub fn distinct(self, count: usize) -> Vec<T> {
        if count >= self.length {
            self.all.collect()
        } else if count > self.length / 3 {
            fastrand::choose_multiple(self.all, count)
        } else {
            let mut seen = AHashSet::new();
            std::iter::from_fn(self.random)
                .filter(|member| seen.insert((self.name)(member).to_vec()))
                .take(count)
                .collect()
        }
    }
}

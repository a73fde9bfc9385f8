//! The arguments of LMPOP, ZMPOP and their blocking forms.

use crate::{
    args::{Args, Options, at_least, timeout_in_seconds},
    context::Context,
    error::{Error, Outcome, require},
};
use russet_store::Kind;

pub struct MultiPop<'a, 'b, T> {
    pub keys: &'b Args<'a>,
    pub end: T,
    pub count: usize,
    pub timeout: Option<u64>,
}

impl<'a, 'b, T> MultiPop<'a, 'b, T> {
    pub fn parse(cx: &Context, args: &'b Args<'a>, blocks: bool, end: fn(&[u8]) -> Outcome<T>) -> Outcome<Self> {
        let rest = &args[1 + usize::from(blocks)..];
        let key_count = at_least(rest[0], 1, "numkeys should be greater than 0")?;
        let Some((keys, [which, options @ ..])) = rest[1..].split_at_checked(key_count) else {
            return Err(Error::SYNTAX);
        };
        let end = end(which)?;
        let mut count = None;
        let mut options = Options(options);
        while let Some(word) = options.word() {
            require!(&word[..] == b"count" && count.is_none(), "{}", Error::SYNTAX);
            count = Some(at_least(options.value()?, 1, "count should be greater than 0")?);
        }
        Ok(Self {
            keys,
            end,
            count: count.unwrap_or(1),
            timeout: blocks.then(|| timeout_in_seconds(cx.db.now, args[1])).transpose()?,
        })
    }

    /// For when every key is empty.
    pub fn wait(&self, cx: &mut Context, kind: Kind, args: &Args) -> Outcome {
        match self.timeout {
            Some(timeout) => cx.block_on_keys(self.keys, kind, timeout, args),
            None => Ok(cx.reply.null_array()),
        }
    }
}

//! Conditions on a string's value or on its digest, and the removals that take one.

use crate::{
    args::{Args, keyword},
    comparison::Comparison,
    context::{Context, Handler},
    error::{Error, Outcome, error, require},
    table::commands,
};
use russet_store::Event;
use twox_hash::XxHash3_64;

commands! {
    Handler:
    "delex", -2, [WRITE FAST STRING], [key(1, RW | DELETE | VARIABLE_FLAGS)] => delete_if;
    "delifeq", 3, [WRITE FAST STRING], [key(1, RM | DELETE)] => delete_if_equal;
    "digest", 2, [READONLY FAST STRING], [key(1, RO | ACCESS)]
        => |cx, args| Ok(cx.reply.bulk_or_null(cx.db.string(args[1])?.map(digest)));
}

const DIGEST_LENGTH: usize = 16;

#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub comparison: Comparison,
    pub operand: &'a [u8],
}

fn digest(value: &[u8]) -> String {
    format!("{:0DIGEST_LENGTH$x}", XxHash3_64::oneshot(value))
}

impl Condition<'_> {
    /// A missing key equals nothing.
    pub fn holds_for(self, value: Option<&[u8]>) -> Outcome<bool> {
        let is_equal = match value {
            None => false,
            Some(value) if self.comparison.is_of_digest => {
                require!(self.operand.len() == DIGEST_LENGTH, "ERR must be exactly 16 hexadecimal characters");
                self.operand.eq_ignore_ascii_case(digest(value).as_bytes())
            }
            Some(value) => value == self.operand,
        };
        Ok(is_equal == self.comparison.wants_equal)
    }
}

fn delete_if(cx: &mut Context, args: &Args) -> Outcome {
    let condition = match args {
        [_, _] => None,
        [_, _, option, operand] => Some((keyword(option), operand)),
        _ => return Err(Error::arity("delex")),
    };
    let Some(entry) = cx.db.get(args[1]) else { return Ok(cx.reply.flag(false)) };
    let Some((option, operand)) = condition else { return Ok(delete(cx, args[1], true)) };
    let value = entry.value().string();
    require!(value.is_some(), "ERR Key should be of string type if conditions are specified");
    let comparison = Comparison::of_option(&option);
    let comparison = comparison.ok_or_else(|| error!("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?;
    let holds = Condition { comparison, operand }.holds_for(value)?;
    Ok(delete(cx, args[1], holds))
}

fn delete_if_equal(cx: &mut Context, args: &Args) -> Outcome {
    let holds = cx.db.string(args[1])? == Some(args[2]);
    Ok(delete(cx, args[1], holds))
}

fn delete(cx: &mut Context, key: &[u8], is_due: bool) {
    if is_due {
        cx.db.remove(key, Event::DEL);
        cx.effects.log(&[b"DEL", key]);
    }
    cx.reply.flag(is_due);
}

//! Changing numbers, strings and booleans in place.

use super::{
    Allowance, ROOT,
    edit::{Edit, reply_each},
    expected,
    render::reply_scalar,
};
use crate::{
    args::Args,
    context::Context,
    error::{Error, Outcome},
};
use russet_json::{Number, Path, Value};
use russet_resp::Reply;

#[derive(Clone, Copy)]
pub struct Arithmetic {
    event: &'static str,
    on_integers: fn(i64, i64) -> Option<i64>,
    on_floats: fn(f64, f64) -> f64,
}

impl Arithmetic {
    pub const ADD: Self =
        Self { event: "json.numincrby", on_integers: i64::checked_add, on_floats: |left, right| left + right };
    pub const MULTIPLY: Self =
        Self { event: "json.nummultby", on_integers: i64::checked_mul, on_floats: |left, right| left * right };
    pub const RAISE: Self = Self {
        event: "json.numpowby",
        on_integers: |base, exponent| base.checked_pow(exponent.try_into().ok()?),
        on_floats: f64::powf,
    };

    fn apply(self, left: &Number, right: &Number) -> Outcome<Value> {
        if let Some((left, right)) = left.as_i64().zip(right.as_i64()) {
            let result = (self.on_integers)(left, right).ok_or(Error::fixed("ERR numeric overflow"))?;
            return Ok(Value::Number(result.into()));
        }
        let result = left.as_f64().zip(right.as_f64()).map(|(left, right)| (self.on_floats)(left, right));
        result.and_then(Value::float).ok_or(Error::fixed("ERR result is not a number"))
    }
}

pub fn reckon(cx: &mut Context, args: &Args, arithmetic: Arithmetic) -> Outcome {
    const BAD_OPERAND: Error = Error::fixed("bad input number");
    // Redis finds fault with it only once there is a number to change.
    let operand =
        Allowance::of(cx).parse_operand(args[3]).and_then(|value| value.as_number().cloned().ok_or(BAD_OPERAND));
    let results =
        Edit::new(args[1], args[2], arithmetic.event, |value| value.as_number().is_some()).run(cx, |value| {
            *value = arithmetic.apply(value.as_number().ok_or(BAD_OPERAND)?, &operand.clone()?)?;
            Ok(value.clone())
        })?;
    if cx.reply.is_resp3() {
        reply_each(cx.reply, results.each, |reply, number| reply_scalar(reply, &number));
    } else if Path::is_legacy(args[2]) {
        cx.reply.bulk(results.last("does not contains a number")?.to_text());
    } else {
        cx.reply.bulk(Value::from(Vec::from_iter(results.each.into_iter().map(Option::unwrap_or_default))).to_text());
    }
    Ok(())
}

pub fn toggle(cx: &mut Context, args: &Args) -> Outcome {
    let results =
        Edit::new(args[1], args[2], "json.toggle", |value| matches!(value, Value::Bool(_))).run(cx, |value| {
            let flag = *value == Value::Bool(false);
            *value = Value::Bool(flag);
            Ok(flag)
        })?;
    let is_legacy = Path::is_legacy(args[2]);
    results.reply(
        cx.reply,
        "not a bool",
        |reply, flag| if is_legacy { reply.bulk(flag.to_string()) } else { reply.flag(flag) },
    )
}

pub fn append(cx: &mut Context, args: &Args) -> Outcome {
    let (path, text) = if args.len() > 3 { (args[2], args[3]) } else { (ROOT, args[2]) };
    let suffix = Allowance::of(cx)
        .parse_operand(text)
        .and_then(|it| if it.as_str().is_some() { Ok(it) } else { Err(expected("string")) });
    let edit = Edit::new(args[1], path, "json.strappend", |value| value.as_str().is_some());
    let results = Edit { added: suffix.as_ref().map_or(&[], std::slice::from_ref), ..edit }.run(cx, |value| {
        let joined = [&*value, &suffix.clone()?].map(|part| part.as_str().unwrap_or_default()).concat();
        let length = joined.len();
        *value = Value::String(joined.into());
        Ok(length)
    })?;
    results.reply(cx.reply, "not a string", Reply::count)
}

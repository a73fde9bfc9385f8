//! Values as replies, in other forms than one text.

use crate::error::{Outcome, fail, require};
use russet_json::Value;
use russet_resp::Reply;

/// The FORMAT of JSON.GET and JSON.ARRPOP.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    /// Numbers, booleans and null are RESP3's own, and the rest is text.
    ExpandScalars,
    Expand,
}

impl Format {
    /// `text` is this command's name for [`Self::Text`].
    pub fn read(reply: &Reply, name: &[u8], text: &[u8]) -> Outcome<Self> {
        require!(reply.is_resp3(), "ERR FORMAT argument is not supported on RESP2");
        Ok(match name {
            b"EXPAND1" => Self::ExpandScalars,
            b"EXPAND" => Self::Expand,
            _ if name == text => Self::Text,
            _ => fail!("ERR wrong reply format"),
        })
    }

    pub fn reply(self, reply: &mut Reply, value: &Value) {
        match (self, value) {
            (Self::Expand, Value::Array(array)) => {
                reply.array(array.items().len());
                array.items().iter().for_each(|item| self.reply(reply, item));
            }
            (Self::Expand, Value::Object(object)) => {
                reply.map(object.members().len());
                object.members().iter().for_each(|(name, member)| self.reply(reply.field(name), member));
            }
            (Self::Expand, _) | (Self::ExpandScalars, Value::Null | Value::Bool(_) | Value::Number(_)) => {
                reply_scalar(reply, value)
            }
            _ => reply.bulk(value.to_text()),
        }
    }
}

pub fn reply_scalar(reply: &mut Reply, value: &Value) {
    match value {
        Value::Bool(flag) => reply.boolean(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => reply.integer(integer),
            None => reply.double(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => reply.bulk(text.as_bytes()),
        _ => reply.null(),
    }
}

/// JSON.RESP's form: a container is an array that begins with its bracket.
pub fn reply_bracketed(reply: &mut Reply, value: &Value) {
    match value {
        Value::Bool(flag) => reply.status(flag.to_string()),
        Value::Array(array) => {
            reply.array(1 + array.items().len());
            reply.status("[");
            array.items().iter().for_each(|item| reply_bracketed(reply, item));
        }
        Value::Object(object) => {
            reply.array(1 + 2 * object.members().len());
            reply.status("{");
            object.members().iter().for_each(|(name, member)| reply_bracketed(reply.field(name), member));
        }
        _ => reply_scalar(reply, value),
    }
}

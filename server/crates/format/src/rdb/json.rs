//! A JSON document, as the `ReJSON-RL` module type of Redis and of Valkey stores it.

use super::{Problem, Reader, Stop, encode, module};
use russet_json::{Bounds, Object, Value};
use std::sync::Arc;

/// The nine characters of `ReJSON-RL`, six bits each, without a version.
pub const MODULE_ID: u64 = 0x45e2_5238_df91_2c00;

const AS_NODES: u64 = 0;
const AS_TEXT_WITH_INDEX: u64 = 2;
/// The one that Valkey and every Redis with the module read.
const AS_TEXT: u64 = 3;
const AS_CBOR: u64 = 4;

const DAMAGED: Problem = Problem::Damaged("JSON document");

/// Reads what follows the module's id.
pub fn read(input: &mut Reader<'_>, version: u64) -> Result<Value, Stop> {
    let document = match version {
        AS_NODES => node(input, Bounds::STORED.depth)?,
        AS_TEXT | AS_TEXT_WITH_INDEX => {
            russet_json::parse(&input.module_string()?, Bounds::STORED).map_err(|_| DAMAGED)?
        }
        AS_CBOR => russet_json::from_cbor(&input.module_string()?).ok_or(DAMAGED)?,
        _ => return Err(Problem::Unsupported("a JSON document in a newer encoding").into()),
    };
    // Two names for an index, which Redis too passes over.
    if version == AS_TEXT_WITH_INDEX && input.module_number()? > 0 {
        input.module_string().and_then(|_| input.module_string())?;
    }
    input.module_end().map(|()| document)
}

/// The first version: each value is its type, and then its content.
fn node(input: &mut Reader<'_>, depth_left: usize) -> Result<Value, Stop> {
    const MEMBER: u64 = 0x80;
    let text = |input: &mut Reader<'_>| -> Result<Arc<str>, Stop> {
        Ok(str::from_utf8(&input.module_string()?).map_err(|_| DAMAGED)?.into())
    };
    let inner = |input: &mut Reader<'_>| node(input, depth_left.checked_sub(1).ok_or(DAMAGED)?);
    Ok(match input.module_number()? {
        0x01 => Value::Null,
        0x02 => Value::String(text(input)?),
        0x04 => Value::float(input.module_double()?).ok_or(DAMAGED)?,
        0x08 => Value::Number((input.module_number()? as i64).into()),
        0x10 => Value::Bool(input.module_string()?.starts_with(b"1")),
        0x20 => {
            let mut object = Object::default();
            for _ in 0..input.module_number()? {
                if input.module_number()? != MEMBER {
                    return Err(DAMAGED.into());
                }
                object.insert(text(input)?, inner(input)?);
            }
            object.into()
        }
        0x40 => (0..input.module_number()?).map(|_| inner(input)).collect::<Result<Vec<_>, _>>()?.into(),
        _ => return Err(DAMAGED.into()),
    })
}

/// The document's text follows as a string, and then [`json_end`].
pub fn json_start(out: &mut Vec<u8>) {
    encode::length(out, MODULE_ID | AS_TEXT);
    module::before_string(out);
}

pub fn json_end(out: &mut Vec<u8>) {
    module::end(out);
}

//! The form in which Redis 8.8 stores a document: CBOR, with the typed arrays of RFC 8746.

use crate::{FloatType, Object, Value};
use ciborium::Value as Cbor;
use half::{bf16, f16};
use serde_json::Number;

/// Redis's own tag, as the RFC has none for this type.
const BRAIN_FLOATS: u64 = 0x1_0000;

/// `None` if it is damaged.
pub fn from_cbor(bytes: &[u8]) -> Option<Value> {
    convert(ciborium::de::from_reader_with_recursion_limit(bytes, crate::Bounds::STORED.depth).ok()?)
}

fn convert(item: Cbor) -> Option<Value> {
    Some(match item {
        Cbor::Null => Value::Null,
        Cbor::Bool(flag) => Value::Bool(flag),
        Cbor::Integer(number) => Value::Number(Number::from_i128(number.into())?),
        Cbor::Float(number) => Value::float(number)?,
        Cbor::Text(text) => Value::String(text.into()),
        Cbor::Array(items) => items.into_iter().map(convert).collect::<Option<Vec<_>>>()?.into(),
        Cbor::Map(members) => {
            let mut object = Object::default();
            for (name, value) in members {
                object.insert(name.as_text()?.into(), convert(value)?);
            }
            object.into()
        }
        Cbor::Tag(tag, content) => typed_array(tag, content.as_bytes()?)?,
        _ => return None,
    })
}

fn typed_array(tag: u64, bytes: &[u8]) -> Option<Value> {
    match tag {
        64 => integers(bytes, u8::from_le_bytes),
        69 => integers(bytes, u16::from_le_bytes),
        70 => integers(bytes, u32::from_le_bytes),
        71 => integers(bytes, u64::from_le_bytes),
        72 => integers(bytes, i8::from_le_bytes),
        77 => integers(bytes, i16::from_le_bytes),
        78 => integers(bytes, i32::from_le_bytes),
        79 => integers(bytes, i64::from_le_bytes),
        84 => items(bytes, |item| FloatType::Half16.shortest(f16::from_le_bytes(item).into())),
        85 => items(bytes, |item| FloatType::Single32.shortest(f32::from_le_bytes(item).into())),
        86 => items(bytes, |item| Value::float(f64::from_le_bytes(item))),
        BRAIN_FLOATS => items(bytes, |item| FloatType::Brain16.shortest(bf16::from_le_bytes(item).into())),
        _ => None,
    }
}

fn integers<const N: usize, T: Into<Number>>(bytes: &[u8], read: fn([u8; N]) -> T) -> Option<Value> {
    items(bytes, |item| Some(Value::Number(read(item).into())))
}

fn items<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> Option<Value>) -> Option<Value> {
    let (items, []) = bytes.as_chunks() else { return None };
    items.iter().map(|item| read(*item)).collect::<Option<Vec<_>>>().map(Value::from)
}

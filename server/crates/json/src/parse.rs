//! From text to a tree, within bounds.

use crate::{Object, Value};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use std::{collections::HashSet, fmt, sync::Arc};

/// In a shorter text, too few names repeat to be worth a look-up.
const SHARES_NAMES_FROM: usize = 2048;
const MOST_SHARED_NAMES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub depth: usize,
    /// See [`Value::weight`].
    pub weight: usize,
}

impl Bounds {
    /// For what another server has accepted. Valkey nests a little deeper than Redis.
    pub const STORED: Self = Self { depth: 200, weight: usize::MAX };
}

pub fn parse(text: &[u8], bounds: Bounds) -> Result<Value, serde_json::Error> {
    let names = (text.len() >= SHARES_NAMES_FROM).then(HashSet::new);
    let mut input = serde_json::Deserializer::from_slice(text);
    input.disable_recursion_limit();
    let value = (&mut Builder { left: bounds, names }).deserialize(&mut input)?;
    input.end().map(|()| value)
}

struct Builder {
    left: Bounds,
    /// So that an array of records holds each name once.
    names: Option<HashSet<Arc<str>>>,
}

impl Builder {
    fn charge<E: Error>(&mut self, weight: usize) -> Result<(), E> {
        self.left.weight =
            self.left.weight.checked_sub(weight).ok_or_else(|| E::custom("ERR the value is too large"))?;
        Ok(())
    }

    fn scalar<E: Error>(&mut self, value: Value) -> Result<Value, E> {
        self.charge(value.weight()).map(|()| value)
    }

    fn nested<E: Error>(&mut self, read: impl FnOnce(&mut Self) -> Result<Value, E>) -> Result<Value, E> {
        self.left.depth = self.left.depth.checked_sub(1).ok_or_else(|| E::custom("recursion limit exceeded"))?;
        let outside = self.left.weight;
        let value = read(self)?;
        self.left = Bounds { depth: self.left.depth + 1, weight: outside };
        self.scalar(value)
    }

    fn name(&mut self, name: &str) -> Arc<str> {
        let Some(names) = &mut self.names else { return name.into() };
        let name = names.get(name).cloned().unwrap_or_else(|| name.into());
        if names.len() < MOST_SHARED_NAMES {
            names.insert(name.clone());
        }
        name
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Value, E> {
        self.scalar(Value::Bool(flag))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        self.scalar(Value::Number(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        self.scalar(Value::Number(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        self.scalar(Value::float(number).ok_or_else(|| E::custom("number out of range"))?)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.scalar(Value::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.nested(|builder| {
            let mut items = Vec::new();
            while let Some(item) = input.next_element_seed(&mut *builder)? {
                items.push(item);
            }
            Ok(items.into())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.nested(|builder| {
            let mut object = Object::default();
            while let Some(name) = input.next_key_seed(Name(builder))? {
                object.insert(name, input.next_value_seed(&mut *builder)?);
            }
            Ok(object.into())
        })
    }
}

struct Name<'a>(&'a mut Builder);

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Arc<str>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Arc<str>, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Arc<str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Arc<str>, E> {
        self.0.charge(name.len()).map(|()| self.0.name(name))
    }
}

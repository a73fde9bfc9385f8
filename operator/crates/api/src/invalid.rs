//! Why a manifest is refused, and the checks that any field may use.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

pub(crate) fn require(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem)) }
}

pub(crate) fn check_field<Problem: Into<String>>(
    field: &str,
    value: Option<&String>,
    check: fn(&str) -> Result<(), Problem>,
) -> Result<(), Invalid> {
    value.map_or(Ok(()), |value| check(value)).map_err(|problem| Invalid::new(field, problem))
}

/// For a field that the schema leaves open, as it does a pod's, whose schema is larger than all the rest together.
pub(crate) fn known_fields<T: Serialize + DeserializeOwned>(path: &str, given: &Value) -> Result<(), Invalid> {
    let understood = T::deserialize(given).map_err(|error| Invalid::new(path, error.to_string()))?;
    match first_dropped(given, &json!(understood)) {
        Some(field) => Err(Invalid::new(format!("{path}{field}"), "unknown field")),
        None => Ok(()),
    }
}

fn first_dropped(given: &Value, understood: &Value) -> Option<String> {
    match given {
        Value::Null => None,
        _ if understood.is_null() => Some(String::new()),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| Some(format!(".{name}{}", first_dropped(field, &understood[name])?)))
        }
        Value::Array(items) => {
            (0..).zip(items).find_map(|(at, item)| Some(format!("[{at}]{}", first_dropped(item, &understood[at])?)))
        }
        _ => None,
    }
}

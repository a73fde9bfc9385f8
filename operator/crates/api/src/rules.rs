//! What the fields' rules are built from.
//!
//! A rule stands beside its field twice: in CEL for the API server, and in Rust for the local runtime.
//! `tests/refused.yaml` holds the two to the same answers.

use kube::core::Rule;
use schemars::{Schema, SchemaGenerator, json_schema};

use crate::{
    invalid::{Invalid, require},
    units::Size,
};

/// It names a Service, and must leave room for the suffixes of StatefulSets and Jobs.
pub(crate) const NAME: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

const NAME_PROBLEM: &str = "must be at most 40 lower-case letters, digits and inner dashes, starting with a letter";
const NOT_A_QUANTITY: &str = "must be a Kubernetes quantity, which has no B: in place of 1GB, use 1Gi or 1G";

pub(crate) fn rule(rule: &str, message: &str) -> Rule {
    Rule::new(rule).message(message)
}

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// A default for serde, which takes only a function's name.
pub(crate) fn number<const N: u16>() -> u16 {
    N
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn name_rule() -> Rule {
    let check = format!("size(self.metadata.name) <= 40 && self.metadata.name.matches('{NAME}')");
    rule(&check, &format!("metadata.name {NAME_PROBLEM}"))
}

pub(crate) fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    let valid = is_word(name) && name.len() <= 40 && name.starts_with(char::is_alphabetic) && !name.ends_with('-');
    require(valid, field, NAME_PROBLEM)
}

pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(crate) fn at_least(least: &str) -> [Rule; 2] {
    let check = format!("!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('{least}')) >= 0");
    [rule("isQuantity(string(self))", NOT_A_QUANTITY), rule(&check, &too_small(least))]
}

pub(crate) fn check_at_least(field: &str, size: Option<&Size>, least: &str) -> Result<(), Invalid> {
    match size.filter(|size| size.value() < Size::new(least).value()) {
        Some(size) => Err(Invalid::new(field, too_small(least) + &advice(size))),
        None => Ok(()),
    }
}

fn too_small(least: &str) -> String {
    format!("must be a quantity of {least} or more")
}

/// The end of a message about a size that looks mistyped.
pub(crate) fn advice(size: &Size) -> String {
    size.advice().map(|advice| format!("; in place of {size}, {advice}")).unwrap_or_default()
}

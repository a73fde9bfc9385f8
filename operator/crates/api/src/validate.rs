//! The rules of a spec: in CEL for the API server, and in Rust for the local runtime.
//!
//! `tests/refused.yaml` holds the two to the same answers.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::core::Rule;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{CommonSpec, Size};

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

pub const MIN_BACKLOG: u64 = 16 << 10;

/// It names a Service, and must leave room for the suffixes of StatefulSets and Jobs.
pub(crate) const NAME: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";
const NAME_PROBLEM: &str = "must be at most 40 lower-case letters, digits and inner dashes, starting with a letter";
const SETTING_PROBLEM: &str = "a setting's name must be lower-case letters, digits and dashes";

/// Settings that `config` may not hold, and why.
const RESERVED: [(&[&str], &str); 5] = [
    (&["maxmemory", "maxmemory-policy"], "set maxmemory and maxmemory-policy in spec.memory"),
    (&["repl-backlog-size"], "set repl-backlog-size in spec.replication.backlog"),
    (&["appendfsync"], "set appendfsync in spec.persistence"),
    (
        &["requirepass", "requirepass-file", "system-password-file", "masterauth", "masteruser", "user", "aclfile"],
        "passwords and users do not belong in config; see spec.auth",
    ),
    (
        &[
            "appenddirname",
            "appendfilename",
            "appendonly",
            "bind",
            "cluster-announce-bus-port",
            "cluster-announce-hostname",
            "cluster-announce-ip",
            "cluster-announce-port",
            "cluster-config-file",
            "cluster-enabled",
            "cluster-port",
            "daemonize",
            "dbfilename",
            "deployment-id",
            "dir",
            "health-port",
            "include",
            "logfile",
            "node-name",
            "peer-host",
            "peers",
            "port",
            "replay-only",
            "replicaof",
            "shard-name",
            "slaveof",
        ],
        "Russet manages the settings for identity, addresses, roles and files",
    ),
];

pub(crate) fn rule(rule: &str, message: &str) -> Rule {
    Rule::new(rule).message(message)
}

pub(crate) fn name_rule() -> Rule {
    let check = format!("size(self.metadata.name) <= 40 && self.metadata.name.matches('{NAME}')");
    rule(&check, &format!("metadata.name {NAME_PROBLEM}"))
}

pub(crate) fn restore_rule() -> Rule {
    rule("!has(self.restoreFrom) || has(oldSelf.restoreFrom)", "restoreFrom cannot be added; it fills a new deployment")
}

pub(crate) fn at_least(least: &str) -> Rule {
    let check = format!("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('{least}')) >= 0");
    rule(&check, &too_small(least))
}

fn too_small(least: &str) -> String {
    format!("must be a quantity of {least} or more")
}

pub(crate) fn config_rules() -> Vec<Rule> {
    let reserved = RESERVED.map(|(names, why)| rule(&format!("!{}.exists(name, name in self)", json!(names)), why));
    [rule("self.all(name, name.matches('^[-a-z0-9]+$'))", SETTING_PROBLEM)].into_iter().chain(reserved).collect()
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(crate) fn name(name: &str) -> Result<(), Invalid> {
    let valid = is_word(name) && name.len() <= 40 && name.starts_with(char::is_alphabetic) && !name.ends_with('-');
    require(valid, "metadata.name", NAME_PROBLEM)
}

fn require(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem)) }
}

pub(crate) fn spec(spec: &CommonSpec) -> Result<(), Invalid> {
    let size = |field: &str, size: Option<&Size>, least: &str| {
        require(size.is_none_or(|size| size.value() >= Size::new(least).value()), field, &too_small(least))
    };
    for (name, amounts) in [("requests", &spec.resources.requests), ("limits", &spec.resources.limits)] {
        let Some(amounts) = amounts else { continue };
        size(&format!("spec.resources.{name}.cpu"), amounts.cpu.as_ref(), "1m")?;
        size(&format!("spec.resources.{name}.memory"), amounts.memory.as_ref(), "64Mi")?;
    }
    size("spec.memory.max", spec.memory.max.as_ref(), "1Mi")?;
    size("spec.persistence.size", Some(&spec.persistence.size), "16Mi")?;

    let backlog = &spec.replication.backlog;
    let valid = backlog.0.0 == "auto" || backlog.bytes() >= Some(MIN_BACKLOG);
    require(valid, "spec.replication.backlog", "must be auto, or a quantity of 16Ki or more")?;
    let valid = spec.replication.tolerated_seconds().is_some();
    require(valid, "spec.replication.tolerateDisconnect", "must be a duration such as 90s or 5m")?;

    for name in spec.config.keys() {
        require(is_word(name), "spec.config", &format!("{SETTING_PROBLEM}, not {name:?}"))?;
        for (names, why) in RESERVED {
            require(!names.contains(&name.as_str()), &format!("spec.config.{name}"), why)?;
        }
    }
    if let Some(time) = spec.restore_from.as_ref().and_then(|from| from.time.as_ref()) {
        let valid = time.parse::<jiff::Timestamp>().is_ok();
        require(valid, "spec.restoreFrom.time", "must be a time with its zone, such as 2026-12-25T10:15:30.250Z")?;
    }
    spec.pod_template.as_ref().map_or(Ok(()), pod_template)
}

/// The schema leaves this field open, as a pod's schema is larger than all the rest together.
fn pod_template(given: &Value) -> Result<(), Invalid> {
    let path = "spec.podTemplate";
    let understood = PodTemplateSpec::deserialize(given).map_err(|error| Invalid::new(path, error.to_string()))?;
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

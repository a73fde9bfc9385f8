//! The rules of a spec: in CEL for the API server, and in Rust for the local runtime.
//!
//! `tests/refused.yaml` holds the two to the same answers.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::core::Rule;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Amounts, BackupPolicy, CommonSpec, Deployment, Resources, RestoreFrom, Size, places::check_host};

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

const MIN_BACKLOG: u64 = 16 << 10;

/// It names a Service, and must leave room for the suffixes of StatefulSets and Jobs.
pub(crate) const NAME: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";
const NAME_PROBLEM: &str = "must be at most 40 lower-case letters, digits and inner dashes, starting with a letter";
pub(crate) const ONE_SHARD_FOLLOWS: &str = "replicaOf needs shards: 1; add shards after the cut-over";
const ONE_SOURCE: &str = "give either restoreFrom or replicaOf";
const OUTSIDE_TLS: &str = "replicaOf.tls needs spec.tls";
const RESTORE_ADDED: &str = "restoreFrom cannot be added; it fills a new deployment";
const FOLLOWING_ADDED: &str = "replicaOf cannot be added, as it would replace the data; it fills a new deployment";
const OUTSIDE_SECRET_CHANGED: &str = "replicaOf.passwordSecret cannot change; change what the Secret holds";
const TLS_SWITCHED: &str = "tls cannot be added or removed; move to a new deployment by replicaOf or restoreFrom";
const NOT_A_QUANTITY: &str = "must be a Kubernetes quantity, which has no B: in place of 1GB, use 1Gi or 1G";
const SETTING_PROBLEM: &str = "a setting's name must be lower-case letters, digits and dashes";

/// Settings that `config` may not hold, and why.
const RESERVED: [(&[&str], &str); 7] = [
    (&["maxmemory", "maxmemory-policy"], "set maxmemory and maxmemory-policy in spec.memory"),
    (&["repl-backlog-size"], "set repl-backlog-size in spec.replication.backlog"),
    (&["appendfsync"], "set appendfsync in spec.persistence"),
    (
        &[
            "previous-password-file",
            "requirepass",
            "requirepass-file",
            "system-password-file",
            "masterauth",
            "masteruser",
            "user",
            "aclfile",
        ],
        "passwords and users do not belong in config; see spec.auth",
    ),
    (
        &[
            "tls-auth-clients",
            "tls-ca-cert-file",
            "tls-cert-file",
            "tls-cluster",
            "tls-key-file",
            "tls-port",
            "tls-replication",
        ],
        "set TLS in spec.tls",
    ),
    (&["outside-password-file", "outside-primary", "outside-tls", "outside-user"], "follow a server by spec.replicaOf"),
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
            "sentinel-master-name",
            "sentinel-mode",
            "shard-name",
            "slaveof",
        ],
        "Russet manages the settings for identity, addresses, roles and files",
    ),
];

pub(crate) fn rule(rule: &str, message: &str) -> Rule {
    Rule::new(rule).message(message)
}

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

pub(crate) fn check_field<Problem: Into<String>>(
    field: &str,
    value: Option<&String>,
    check: fn(&str) -> Result<(), Problem>,
) -> Result<(), Invalid> {
    value.map_or(Ok(()), |value| check(value)).map_err(|problem| Invalid::new(field, problem))
}

pub(crate) fn name_rule() -> Rule {
    let check = format!("size(self.metadata.name) <= 40 && self.metadata.name.matches('{NAME}')");
    rule(&check, &format!("metadata.name {NAME_PROBLEM}"))
}

/// Those of every kind, and the kind's own.
pub(crate) fn spec_rules(own: Option<Rule>) -> Vec<Rule> {
    let common = [
        ("!has(self.restoreFrom) || !has(self.replicaOf)", ONE_SOURCE),
        ("!has(self.replicaOf) || !self.replicaOf.tls || has(self.tls)", OUTSIDE_TLS),
        ("!has(self.restoreFrom) || has(oldSelf.restoreFrom)", RESTORE_ADDED),
        ("!has(self.replicaOf) || has(oldSelf.replicaOf)", FOLLOWING_ADDED),
        (
            "!has(self.replicaOf) || !has(oldSelf.replicaOf) || (has(self.replicaOf.passwordSecret) \
             ? has(oldSelf.replicaOf.passwordSecret) && self.replicaOf.passwordSecret == oldSelf.replicaOf.passwordSecret \
             : !has(oldSelf.replicaOf.passwordSecret))",
            OUTSIDE_SECRET_CHANGED,
        ),
        ("has(self.tls) == has(oldSelf.tls)", TLS_SWITCHED),
    ];
    common.into_iter().map(|(check, message)| rule(check, message)).chain(own).collect()
}

pub(crate) fn at_least(least: &str) -> [Rule; 2] {
    let check = format!("!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('{least}')) >= 0");
    [rule("isQuantity(string(self))", NOT_A_QUANTITY), rule(&check, &too_small(least))]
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

pub(crate) fn deployment(deployment: &Deployment) -> Result<(), Invalid> {
    name(deployment.name())?;
    if let Some(master) = &deployment.master_name {
        name(master).map_err(|invalid| Invalid::new("spec.masterName", invalid.problem))?;
    }
    if let Some(outside) = &deployment.spec.replica_of {
        check_field("spec.replicaOf.host", Some(&outside.host), check_host)?;
        require(deployment.topology.shards == 1, "spec", ONE_SHARD_FOLLOWS)?;
        require(deployment.spec.restore_from.is_none(), "spec", ONE_SOURCE)?;
        require(!outside.tls || deployment.spec.tls.is_some(), "spec", OUTSIDE_TLS)?;
    }
    spec(&deployment.spec)
}

pub(crate) fn edit(deployment: &Deployment, earlier: &Deployment) -> Result<(), Invalid> {
    require(deployment.kind == earlier.kind, "kind", &format!("{} is a {}", earlier.name(), earlier.kind))?;
    let (new, old) = (&deployment.spec, &earlier.spec);
    require(new.restore_from.is_none() || old.restore_from.is_some(), "spec", RESTORE_ADDED)?;
    if let Some(outside) = &new.replica_of {
        let before = old.replica_of.as_ref().ok_or_else(|| Invalid::new("spec", FOLLOWING_ADDED))?;
        require(outside.password_secret == before.password_secret, "spec", OUTSIDE_SECRET_CHANGED)?;
    }
    require(new.tls.is_some() == old.tls.is_some(), "spec", TLS_SWITCHED)?;
    let (new, old) = (&new.persistence, &old.persistence);
    require(new.storage_class_name == old.storage_class_name, "spec.persistence", "storageClassName cannot change")?;
    require(new.enabled == old.enabled, "spec.persistence", "enabled cannot change")
}

fn size(field: &str, size: Option<&Size>, least: &str) -> Result<(), Invalid> {
    match size.filter(|size| size.value() < Size::new(least).value()) {
        Some(size) => Err(Invalid::new(field, too_small(least) + &advice(size))),
        None => Ok(()),
    }
}

fn advice(size: &Size) -> String {
    size.advice().map(|advice| format!("; in place of {size}, {advice}")).unwrap_or_default()
}

fn resources(Resources { requests, limits }: &Resources) -> Result<(), Invalid> {
    let none = Amounts::default();
    let (requests, limits) = (requests.as_ref().unwrap_or(&none), limits.as_ref().unwrap_or(&none));
    let amounts = [("cpu", &requests.cpu, &limits.cpu, "1m"), ("memory", &requests.memory, &limits.memory, "64Mi")];
    for (name, request, limit, least) in amounts {
        let field = format!("spec.resources.requests.{name}");
        size(&field, request.as_ref(), least)?;
        size(&format!("spec.resources.limits.{name}"), limit.as_ref(), least)?;
        // Kubernetes would create no such pod.
        if let (Some(request), Some(limit)) = (request, limit) {
            require(request.value() <= limit.value(), &field, &format!("{request} is more than the limit of {limit}"))?;
        }
    }
    Ok(())
}

fn spec(spec: &CommonSpec) -> Result<(), Invalid> {
    resources(&spec.resources)?;
    size("spec.memory.max", spec.memory.max.as_ref(), "1Mi")?;
    size("spec.persistence.size", spec.persistence.size.as_ref(), "16Mi")?;

    let backlog = &spec.replication.backlog;
    let valid = backlog.0.0 == "auto" || backlog.bytes() >= Some(MIN_BACKLOG);
    let problem = format!("must be auto, or a quantity of 16Ki or more{}", advice(backlog));
    require(valid, "spec.replication.backlog", &problem)?;
    let valid = spec.replication.tolerated_seconds().is_some();
    require(valid, "spec.replication.tolerateDisconnect", "must be a duration such as 90s or 5m")?;

    for name in spec.config.keys() {
        require(is_word(name), "spec.config", &format!("{SETTING_PROBLEM}, not {name:?}"))?;
        for (names, why) in RESERVED {
            require(!names.contains(&name.as_str()), &format!("spec.config.{name}"), why)?;
        }
    }
    let host = spec.external_access.as_ref().and_then(|access| Some(access.host.as_ref()?.replace("{pod}", "pod")));
    check_field("spec.externalAccess.host", host.as_ref(), check_host)?;
    spec.restore_from.iter().try_for_each(RestoreFrom::validate)?;
    spec.backup.iter().try_for_each(BackupPolicy::validate)?;
    spec.pod_template.iter().try_for_each(|given| known_fields::<PodTemplateSpec>("spec.podTemplate", given))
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

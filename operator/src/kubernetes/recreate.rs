//! A RedisRestore into a deployment that is missing: it is made from the spec that the archive keeps.

use std::{collections::BTreeMap, ops::ControlFlow};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use russet_api::{
    API_VERSION, ARCHIVING, BackupPolicy, Deployment, Invalid, Phase, READY, RESTORED, RedisRestore, RestoreFrom,
    RestoreSpec, S3, condition, holds,
};
use russet_plan::{reason, volume_shortfall};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Namespace, Operator,
    object::{Stored, annotation, name_of},
    operation::Progress,
    render::labels,
    restore::{Pin, pin},
};
use crate::{credentials, nodes::admit};

/// An annotation on a deployment: the UID of the RedisRestore that created it.
const CREATED_BY: &str = "russet.dev/restore";
/// Parts of the labels by which deployment tools know their objects. They would prune a copy that had one.
const TRACKING: [&str; 5] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argoproj.io/",
    "fluxcd.io/",
];

pub fn has_made(restore: &RedisRestore, deployment: &Deployment) -> bool {
    annotation(&deployment.metadata, CREATED_BY) == restore.metadata.uid.as_deref()
}

/// Nothing is created until the archive is known to hold the moment.
pub async fn start(operator: &Operator, namespace: &Namespace, restore: &RedisRestore) -> anyhow::Result<Progress> {
    let spec = &restore.spec;
    let claims = namespace.find_all(&PersistentVolumeClaim::resource(), &labels::selector(&spec.into)).await?;
    if let Some(kept) = claims.iter().find(|claim| claim.metadata.deletion_timestamp.is_none()) {
        let (name, into) = (name_of(&kept.metadata), &spec.into);
        let problem = format!("the claim {name} is kept from an earlier {into}; give a new name, or delete it");
        return Ok(Progress::failed(problem));
    }
    let pin = match pin(operator, namespace, restore, true).await? {
        ControlFlow::Continue(pin) => pin,
        ControlFlow::Break(progress) => return Ok(progress),
    };
    let by_hand = "create the deployment yourself, with spec.restoreFrom";
    let Some(kept) = kept_manifest(namespace, &pin).await? else {
        return Ok(Progress::failed(format!("the archive keeps no spec; {by_hand}")));
    };
    let made = match derive(spec, &kept, pin.from) {
        Ok(made) => made,
        Err(invalid) => return Ok(Progress::failed(format!("the archive's spec is refused: {invalid}; {by_hand}"))),
    };
    let mut manifest = made.manifest();
    manifest["metadata"]["annotations"] = json!({CREATED_BY: restore.metadata.uid});
    namespace.create(&made.kind.resource(), manifest).await?;
    follow(namespace, restore, &made).await
}

async fn kept_manifest(namespace: &Namespace, Pin { from, job, source }: &Pin) -> anyhow::Result<Option<Value>> {
    let kept = match (&job.summary.spec, job.summary.truncated) {
        (None, Some(true)) => spec_in(&job.log(namespace).await?)?,
        (kept, _) => kept.clone(),
    };
    // A user's own files come with no spec.
    let blank = from.deployment_id.is_none().then(|| json!({"spec": {}}));
    Ok(kept.or(source.as_ref().map(Deployment::manifest)).or(blank))
}

/// The result is indented JSON. Lines of progress, which are not, may come anywhere between its lines.
fn spec_in(log: &str) -> anyhow::Result<Option<Value>> {
    let lines = log.lines().skip_while(|line| *line != "{");
    let result: String = lines.filter(|line| ["{", "}"].contains(line) || line.starts_with("  ")).collect();
    let result = Value::deserialize(&mut serde_json::Deserializer::from_str(&result));
    let result = result.map_err(|error| anyhow::anyhow!("cannot read the spec in the Job's log: {error}"))?;
    Ok(result.get("spec").cloned())
}

fn derive(spec: &RestoreSpec, kept: &Value, pinned: RestoreFrom) -> Result<Deployment, Invalid> {
    let metadata = json!({"name": spec.into.name, "labels": kept["metadata"]["labels"]});
    let manifest =
        json!({"apiVersion": API_VERSION, "kind": spec.into.kind, "metadata": metadata, "spec": kept["spec"]});
    let mut made = Deployment::from_stored(&manifest)?;
    if let Some(labels) = made.metadata.labels.as_mut().filter(|_| kept["metadata"]["name"] != *spec.into.name) {
        labels.retain(|name, _| !TRACKING.iter().any(|part| name.contains(part)));
    }
    // A copy of a deployment that lives on is not archived: its history would only crowd the original's.
    made.spec.backup = made.spec.backup.filter(|_| spec.source.is_none()).map(|policy| archived_again(policy, &pinned));
    (made.spec.replica_of, made.spec.restore_from) = (None, Some(pinned));
    made.spec.pod_template = made.spec.pod_template.or(spec.pod_template.clone());
    if volume_shortfall(&made.spec).is_some() {
        made.spec.persistence.size = None;
    }
    admit(&made, None).map(|()| made)
}

/// It goes to the archive that was read, as the one in the spec may be lost or be in use. A new deployment has a new
/// identity, and so a history of its own there.
fn archived_again(policy: BackupPolicy, from: &RestoreFrom) -> BackupPolicy {
    let mut s3 = from.s3.clone().unwrap_or_default();
    s3.encryption_secret = s3.encryption_secret.or(policy.s3.and_then(|kept| kept.encryption_secret));
    BackupPolicy { destination: from.source.clone(), s3: Some(s3).filter(|s3| *s3 != S3::default()), ..policy }
}

/// What the user must hear of a new deployment's Secrets.
#[derive(Default)]
struct Secrets {
    missing: Vec<String>,
    made_anew: Vec<String>,
}

pub async fn follow(namespace: &Namespace, restore: &RedisRestore, made: &Deployment) -> anyhow::Result<Progress> {
    let mut secrets = Secrets::default();
    for (name, is_generated, description) in needed_secrets(made) {
        match namespace.find(&Secret::resource(), &name).await?.map(|secret| secret.metadata) {
            None if is_generated => {}
            None => secrets.missing.push(description),
            Some(secret) if secret.creation_timestamp < restore.metadata.creation_timestamp => {}
            Some(secret) => secrets.made_anew.extend(labels::are_on(&secret, made).then_some(name)),
        }
    }
    let from = made.spec.restore_from.as_ref();
    let loaded = made.status.restore.as_ref().and_then(|restore| restore.time.as_deref());
    let time = loaded.or(from.and_then(|from| from.time.as_deref()));
    Ok(progress(made, &secrets).of(from.map(|from| from.source.as_str()), time))
}

/// Each one's name, whether the operator would make it, and how to ask for it.
fn needed_secrets(made: &Deployment) -> Vec<(String, bool, String)> {
    let mut others = BTreeMap::new();
    let s3 = made.spec.backup.iter().filter_map(|policy| policy.s3.as_ref());
    others.extend(s3.flat_map(S3::files).map(|file| (file.secret.to_string(), "spec.backup.s3")));
    others.extend(made.spec.pod_template.iter().flat_map(secrets_named_in).map(|name| (name, "spec.podTemplate")));
    let own = credentials::secrets(made).map(|(purpose, name)| {
        (name.clone(), purpose.is_generated(), format!("{name} (with {})", purpose.needed_keys()))
    });
    own.chain(others.into_iter().map(|(name, field)| (name.clone(), false, format!("{name} (for {field})")))).collect()
}

/// In any part of a pod's template.
fn secrets_named_in(part: &Value) -> Vec<String> {
    let name = |it: &Value| it["secretName"].as_str().or(it["name"].as_str()).map(String::from);
    let in_field = |(field, value): (&String, &Value)| match (field.as_str(), value) {
        (_, value) if value["optional"] == true => Vec::new(),
        ("secret" | "secretRef" | "secretKeyRef", value) => Vec::from_iter(name(value)),
        ("imagePullSecrets", Value::Array(items)) => items.iter().filter_map(name).collect(),
        _ => secrets_named_in(value),
    };
    match part {
        Value::Object(fields) => fields.iter().flat_map(in_field).collect(),
        Value::Array(items) => items.iter().flat_map(secrets_named_in).collect(),
        _ => Vec::new(),
    }
}

fn progress(made: &Deployment, secrets: &Secrets) -> Progress {
    let (conditions, reference) = (&made.status.conditions, made.reference());
    let restored = condition(conditions, RESTORED);
    if let Some(failure) =
        restored.filter(|it| [reason::RESTORE_FAILED, reason::RESTORE_SKIPPED].contains(&&*it.reason))
    {
        return Progress::failed(&failure.message);
    }
    let message_of = |kind| condition(conditions, kind).map_or("starting", |it| &it.message);
    let (phase, state) = match &made.spec.backup {
        _ if !holds(conditions, RESTORED) || !holds(conditions, READY) => (Phase::Running, message_of(READY).into()),
        Some(_) if !holds(conditions, ARCHIVING) => {
            (Phase::Running, format!("{reference} is restored, and not yet archived: {}", message_of(ARCHIVING)))
        }
        Some(BackupPolicy { destination, .. }) => {
            let history = made.status.deployment_id.as_deref().unwrap_or_default();
            let archived = format!("archived to {destination} as the new history {history}");
            (Phase::Completed, format!("{reference} is restored and Ready, and {archived}"))
        }
        None => (Phase::Completed, format!("{reference} is restored and Ready, and is not archived")),
    };
    let mut notes = vec![state];
    if !secrets.missing.is_empty() {
        notes.push(format!("Secrets that you must supply: {}", secrets.missing.join(", ")));
    }
    if phase == Phase::Completed {
        if !secrets.made_anew.is_empty() {
            notes.push(format!("Secrets made anew, with new passwords: {}", secrets.made_anew.join(", ")));
        }
        notes.extend(made.status.restore.as_ref().and_then(|restore| restore.remarks.clone()));
    }
    Progress::new(phase, notes.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::render::tests::shop;

    fn derived(restore: Value, kept: Value) -> Deployment {
        let from = json!({"source": "s3://copy/shop", "s3": {"credentialsSecret": "new-keys"}});
        let spec = serde_json::from_value(restore).unwrap();
        derive(&spec, &shop(kept).manifest(), serde_json::from_value(from).unwrap()).unwrap()
    }

    #[test]
    fn a_deployment_comes_back_with_its_labels_and_is_archived_where_it_was_read() {
        let s3 = json!({"credentialsSecret": "old-keys", "encryptionSecret": "key"});
        let kept = json!({"backup": {"destination": "s3://lost/shop", "retention": "7d", "s3": s3}});
        let named = |name| json!({"kind": "RedisCluster", "name": name});
        let back = derived(json!({"archive": "s3://copy/shop", "into": named("shop")}), kept.clone());
        assert_eq!(back.metadata.labels, shop(json!({})).metadata.labels);
        let s3 = json!({"credentialsSecret": "new-keys", "encryptionSecret": "key"});
        assert_eq!(json!(back.spec.backup), json!({"destination": "s3://copy/shop", "retention": "7d", "s3": s3}));

        let copy = derived(json!({"source": named("shop"), "into": named("copy")}), kept);
        assert_eq!((copy.spec.backup, copy.metadata.labels), (None, Some(BTreeMap::new())));
    }

    #[test]
    fn a_spec_of_any_size_is_read_from_a_log_that_has_other_lines_too() {
        let spec = json!({"note": "x".repeat(100_000)});
        let result = serde_json::to_string_pretty(&json!({"shards": 1, "spec": spec})).unwrap();
        let log = format!("INFO waiting\n{}\nWARN late", result.replacen(",\n", ",\n{\"level\":\"WARN\"}\n", 1));
        assert_eq!(spec_in(&log).unwrap(), Some(spec));
        assert!(spec_in(&log[..5000]).is_err());
    }

    #[test]
    fn every_secret_that_the_spec_names_is_asked_for() {
        let variable = |name, optional| json!({"valueFrom": {"secretKeyRef": {"name": name, "optional": optional}}});
        let pod = json!({
            "imagePullSecrets": [{"name": "pull"}],
            "containers": [{"name": "server", "env": [variable("token", false), variable("spare", true)]}],
            "volumes": [{"name": "v", "secret": {"secretName": "files"}}],
        });
        let made =
            shop(json!({"tls": {"secretName": "tls"}, "auth": {"usersSecret": "users"}, "podTemplate": {"spec": pod}}));
        let needed = needed_secrets(&made).into_iter().filter(|(_, is_generated, _)| !is_generated);
        assert_eq!(needed.map(|(name, ..)| name).collect::<Vec<_>>(), ["users", "tls", "files", "pull", "token"]);
    }
}

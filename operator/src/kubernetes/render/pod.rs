//! What servers' pods and Jobs' pods share. Both meet the `restricted` Pod Security Standard.

use k8s_openapi::{DeepMerge, api::core::v1::PodTemplateSpec};
use russet_api::{Deployment, S3};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AGENT, PASSWORD_KEY, storage};
use crate::tasks::Files;

/// The image's user.
const GROUP: u32 = 65532;
pub(super) const SYSTEM: &str = "system";
const MANIFEST: &str = "manifest";
const S3_KEYS: &str = "s3-keys";
const SCRATCH: &str = "scratch";

fn directory(volume: &str) -> String {
    format!("/etc/russet/{volume}")
}

pub(super) fn path(volume: &str, file: &str) -> String {
    format!("{}/{file}", directory(volume))
}

pub(super) fn mount(volume: &str) -> Value {
    json!({"name": volume, "mountPath": directory(volume), "readOnly": true})
}

pub(super) fn files(_: Option<&Deployment>) -> Files {
    Files {
        system_password: path(SYSTEM, PASSWORD_KEY),
        manifest: path(MANIFEST, storage::MANIFEST_KEY),
        summary: "/dev/termination-log".into(),
        tls: None,
    }
}

/// Kubernetes would expand `$(NAME)` in an argument or a variable.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn container(name: &str, image: &str, arguments: Vec<String>) -> Value {
    json!({
        "name": name,
        "image": image,
        "args": arguments,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

/// A container that works on an archive, and on `deployment`'s servers if there is one.
pub(super) fn archiver(image: &str, arguments: &[String], s3: Option<&S3>, deployment: Option<&Deployment>) -> Value {
    let mut container = container(AGENT, image, arguments.iter().map(|argument| literal(argument)).collect());
    let mut variables: Vec<_> = s3.iter().flat_map(|s3| s3.variables()).collect();
    let keys = keys_secret(s3).map(|_| directory(S3_KEYS));
    variables.extend(keys.iter().flat_map(|keys| [("RUSSET_S3_KEYS", &**keys), ("AWS_EC2_METADATA_DISABLED", "true")]));
    container["env"] =
        variables.into_iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect();
    let own = deployment.into_iter().flat_map(|_| [mount(SYSTEM), mount(MANIFEST)]);
    let own = own.chain(keys.map(|_| mount(S3_KEYS)));
    container["volumeMounts"] = own.chain([json!({"name": SCRATCH, "mountPath": "/tmp"})]).collect();
    container["resources"] = json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}});
    container
}

fn keys_secret(s3: Option<&S3>) -> Option<&str> {
    s3?.credentials_secret.as_deref()
}

pub(super) fn volumes(s3: Option<&S3>, deployment: Option<&Deployment>) -> Vec<Value> {
    let own = deployment.into_iter().flat_map(|deployment| {
        [
            json!({"name": SYSTEM, "secret": {"secretName": storage::system_secret(deployment)}}),
            json!({"name": MANIFEST, "configMap": {"name": storage::manifest_name(deployment)}}),
        ]
    });
    // Optional, so that a server starts whatever has become of the archive's keys.
    let keys = keys_secret(s3).map(|name| json!({"name": S3_KEYS, "secret": {"secretName": name, "optional": true}}));
    own.chain(keys).chain([json!({"name": SCRATCH, "emptyDir": {}})]).collect()
}

/// Merges the user's overrides as `kubectl patch` would. Russet's own labels and annotations stay.
pub(super) fn template(metadata: Value, mut spec: Value, overrides: Option<&Value>) -> anyhow::Result<Value> {
    spec["automountServiceAccountToken"] = json!(false);
    spec["enableServiceLinks"] = json!(false);
    spec["securityContext"] = json!({
        "runAsNonRoot": true,
        "fsGroup": GROUP,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let mut template = PodTemplateSpec::deserialize(json!({"spec": spec}))?;
    for layer in overrides.into_iter().chain([&json!({"metadata": metadata})]) {
        template.merge_from(PodTemplateSpec::deserialize(layer)?);
    }
    Ok(json!(template))
}

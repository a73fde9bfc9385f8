//! What servers' pods and Jobs' pods share. Both meet the `restricted` Pod Security Standard.

use k8s_openapi::{DeepMerge, api::core::v1::PodTemplateSpec};
use russet_api::{Deployment, S3, SecretFile};
use russet_client::Pem;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AGENT, storage};
use crate::{
    credentials::{self, PASSWORD, Purpose, USERS, system_secret},
    tasks::Files,
};

/// The image's user.
const GROUP: u32 = 65532;
const MANIFEST: &str = "manifest";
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

pub(super) fn files(deployment: Option<&Deployment>) -> Files {
    Files {
        system_password: path(Purpose::System.folder(), PASSWORD),
        manifest: path(MANIFEST, storage::MANIFEST_KEY),
        summary: "/dev/termination-log".into(),
        tls: deployment.and_then(|it| credentials::tls(it, |key| Pem::File(path(Purpose::Tls.folder(), key).into()))),
    }
}

/// Kubernetes would expand `$(NAME)` in an argument or a variable.
pub(super) fn literal(text: &str) -> String {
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
    let mut variables: Vec<_> =
        s3.iter().flat_map(|s3| s3.variables()).map(|(name, value)| (name, value.into())).collect();
    let files = || s3.into_iter().flat_map(S3::files);
    variables.extend(files().map(|it| (it.variable, it.key.map_or(directory(it.volume), |key| path(it.volume, key)))));
    let has_keys = s3.is_some_and(|s3| s3.credentials_secret.is_some());
    variables.extend(has_keys.then(|| ("AWS_EC2_METADATA_DISABLED", "true".into())));
    container["env"] =
        variables.into_iter().map(|(name, value)| json!({"name": name, "value": literal(&value)})).collect();
    let own = deployment
        .into_iter()
        .flat_map(|it| login_secrets(it).map(|(purpose, _)| purpose.folder()).chain([MANIFEST]))
        .map(mount);
    let own = own.chain(files().map(|file| mount(file.volume)));
    container["volumeMounts"] = own.chain([json!({"name": SCRATCH, "mountPath": "/tmp"})]).collect();
    // On a busy node the request is its share of the CPU, and with less the archive falls behind.
    container["resources"] = json!({"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}});
    container
}

/// Those with which Russet's own parts connect to the servers.
fn login_secrets(deployment: &Deployment) -> impl Iterator<Item = (Purpose, String)> {
    credentials::secrets(deployment).filter(|(purpose, _)| matches!(purpose, Purpose::System | Purpose::Tls))
}

pub(super) fn secret_volume(deployment: &Deployment, (purpose, name): (Purpose, String)) -> Value {
    let secret = match purpose {
        // The operator's checked copy, so that a bad edit stops no pod from starting.
        Purpose::Users => json!({"secretName": system_secret(deployment), "items": [{"key": USERS, "path": USERS}]}),
        // The outside server's Secret may be deleted after the cut-over, while pods that mount it still run.
        _ => json!({"secretName": name, "optional": purpose == Purpose::Outside}),
    };
    json!({"name": purpose.folder(), "secret": secret})
}

pub(super) fn volumes(s3: Option<&S3>, deployment: Option<&Deployment>) -> Vec<Value> {
    let own = deployment.into_iter().flat_map(|deployment| {
        let manifest = json!({"name": MANIFEST, "configMap": {"name": storage::manifest_name(deployment)}});
        login_secrets(deployment).map(|secret| secret_volume(deployment, secret)).chain([manifest])
    });
    // Optional, so that a server starts whatever has become of the archive's keys.
    let volume =
        |file: SecretFile| json!({"name": file.volume, "secret": {"secretName": file.secret, "optional": true}});
    let keys = s3.into_iter().flat_map(S3::files).map(volume);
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

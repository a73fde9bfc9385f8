//! A shard's StatefulSet and disruption budget.

use kube::api::DynamicObject;
use russet_api::Deployment;
use russet_client::Address;
use russet_plan::{Plan, Settings};
use serde_json::{Value, json};

use super::{
    AGENT, AGENT_PORT, BUS_PORT, CONFIG, HEALTH_PORT, PASSWORD_KEY, PORT, REVISION, SERVER, digest, image, labels,
    metadata, network, pod, shard_name, storage,
};
use crate::tasks::server_arguments;

const CONFIG_VOLUME: &str = "config";
const CONFIG_FILE: &str = "server.conf";
const AUTH: &str = "auth";
const DATA_PATH: &str = "/data";

/// It digests the spec and not the pod, so that a new operator that renders pods differently restarts none.
pub fn revision(deployment: &Deployment) -> String {
    let spec = &deployment.spec;
    digest(&(image(deployment), &spec.resources, storage::auth_secret(deployment), &spec.backup, &spec.pod_template))
}

pub fn stateful_set(
    deployment: &Deployment,
    shard: u16,
    plan: &Plan,
    live: Option<&DynamicObject>,
) -> anyhow::Result<Value> {
    let reference = deployment.reference();
    let live = live.map(|live| &live.data["spec"]);
    let template = match live.filter(|_| plan.held) {
        Some(live) => live["template"].clone(),
        None => template(deployment, shard, &plan.settings)?,
    };
    // The API server refuses any change to these.
    let claims =
        live.map_or_else(|| json!([storage::claim_template(deployment)]), |it| it["volumeClaimTemplates"].clone());
    let last = plan.members.iter().filter(|id| id.shard == shard).map(|id| id.ordinal).max();
    let mut metadata = metadata(deployment, &shard_name(deployment, shard), true);
    metadata["labels"][labels::SHARD] = json!(shard.to_string());
    Ok(json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": metadata,
        "spec": {
            "replicas": last.map_or(0, |last| last + 1),
            "serviceName": network::headless_name(deployment),
            "selector": {"matchLabels": labels::shard(&reference, shard)},
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "revisionHistoryLimit": 2,
            "template": template,
            "volumeClaimTemplates": claims,
        },
    }))
}

pub(super) fn template(deployment: &Deployment, shard: u16, settings: &Settings) -> anyhow::Result<Value> {
    let reference = deployment.reference();
    let own = labels::shard(&reference, shard);
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(
        |key| json!({"weight": 100, "podAffinityTerm": {"topologyKey": key, "labelSelector": {"matchLabels": own}}}),
    );
    let config = json!({"path": CONFIG_FILE, "fieldRef": {"fieldPath": format!("metadata.annotations['{CONFIG}']")}});
    let mut volumes = pod::volumes(deployment.spec.backup.as_ref().and_then(|it| it.s3.as_ref()), Some(deployment));
    volumes.push(json!({"name": CONFIG_VOLUME, "downwardAPI": {"items": [config]}}));
    volumes.push(json!({"name": AUTH, "secret": {"secretName": storage::auth_secret(deployment)}}));
    let spec = json!({
        "containers": [server(deployment, shard)],
        "initContainers": Vec::from_iter(agent(deployment)),
        "volumes": volumes,
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": spread}},
        "terminationGracePeriodSeconds": 60,
    });
    let metadata = json!({
        "labels": labels::with(labels::common(&reference), own),
        "annotations": {
            CONFIG: settings.to_string(),
            REVISION: revision(deployment),
            "kubectl.kubernetes.io/default-container": SERVER,
        },
    });
    let mut overrides = deployment.spec.pod_template.clone();
    // With no `backup` there is no agent to override, though a restore's Job may still need the overrides.
    let inits = overrides.as_mut().and_then(|it| it.pointer_mut("/spec/initContainers")?.as_array_mut());
    if let Some(inits) = inits.filter(|_| deployment.spec.backup.is_none()) {
        inits.retain(|container| container["name"] != AGENT);
    }
    pod::template(metadata, spec, overrides.as_ref())
}

fn server(deployment: &Deployment, shard: u16) -> Value {
    let place = [
        ("dir", DATA_PATH.into()),
        ("shard-name", shard.to_string()),
        ("node-name", format!("{shard}-$(ORDINAL)")),
        ("peer-host", network::host(deployment, &format!("{}-$(ORDINAL)", shard_name(deployment, shard)))),
        ("health-port", HEALTH_PORT.to_string()),
        ("requirepass-file", pod::path(AUTH, PASSWORD_KEY)),
        ("system-password-file", pod::files(Some(deployment)).system_password),
    ];
    let mut server =
        pod::container(SERVER, image(deployment), server_arguments(pod::path(CONFIG_VOLUME, CONFIG_FILE), place));
    let ordinal = json!({"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"});
    server["env"] = json!([{"name": "ORDINAL", "valueFrom": {"fieldRef": ordinal}}]);
    let ports = [("redis", PORT), ("bus", BUS_PORT), ("health", HEALTH_PORT)];
    server["ports"] = ports.into_iter().map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    server["resources"] = json!(deployment.spec.resources);
    let data = json!({"name": storage::DATA, "mountPath": DATA_PATH});
    server["volumeMounts"] = [CONFIG_VOLUME, AUTH, pod::SYSTEM].map(pod::mount).into_iter().chain([data]).collect();
    let probe = |path, period, failures| json!({"httpGet": {"path": path, "port": "health"}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    (server["readinessProbe"], server["livenessProbe"]) = (probe("/ready", 2, 3), probe("/live", 10, 6));
    server
}

/// A native sidecar: it starts before the server and stops after it, so it sees the last write.
fn agent(deployment: &Deployment) -> Option<Value> {
    let backup = deployment.spec.backup.as_ref()?;
    let (server, status) = (Address::new("127.0.0.1", PORT), Address::new("::", AGENT_PORT));
    let arguments = pod::files(Some(deployment)).agent(server, &backup.destination, status);
    let mut agent = pod::archiver(image(deployment), &arguments, backup.s3.as_ref(), Some(deployment));
    agent["restartPolicy"] = json!("Always");
    agent["ports"] = json!([{"name": "agent", "containerPort": AGENT_PORT}]);
    Some(agent)
}

pub fn disruption_budget(deployment: &Deployment, shard: u16) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": metadata(deployment, &shard_name(deployment, shard), true),
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels::shard(&deployment.reference(), shard)}},
    })
}

//! The StatefulSet and disruption budget of a shard, or of the Sentinels.

use kube::api::DynamicObject;
use russet_api::Deployment;
use russet_client::Address;
use russet_plan::{NodeId, Plan, SENTINELS, Settings, group_name};
use serde_json::{Value, json};

use super::{
    AGENT, AGENT_PORT, CONFIG, HEALTH_PORT, PORT, REVISION, SENTINEL, SERVER, container_name, digest, labels, metadata,
    network, placement, pod, port, shard_name, storage,
};
use crate::{
    credentials,
    nodes::bus_port,
    supervision::KEEP_ALIVE,
    tasks::{self, server_arguments},
};

const CONFIG_VOLUME: &str = "config";
const CONFIG_FILE: &str = "server.conf";
const DATA_PATH: &str = "/data";

/// It digests the spec and not the pod, so that a new operator that renders pods differently restarts none.
pub fn revision(deployment: &Deployment, shard: u16) -> String {
    digest(&deployment.pod_fields(shard == SENTINELS))
}

fn has_claims(deployment: &Deployment, shard: u16) -> bool {
    deployment.spec.persistence.enabled && shard != SENTINELS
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
        None => template(deployment, shard, plan.settings.of(NodeId { shard, ordinal: 0 }))?,
    };
    // The API server refuses any change to these.
    let claims = live.and_then(|live| live.get("volumeClaimTemplates").cloned());
    let claims = claims.or_else(|| has_claims(deployment, shard).then(|| json!([storage::claim_template(deployment)])));
    let last = plan.members.iter().filter(|id| id.shard == shard).map(|id| id.ordinal).max();
    let mut metadata = metadata(deployment, &shard_name(deployment, shard), true);
    metadata["labels"][labels::SHARD] = json!(group_name(shard));
    Ok(json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": metadata,
        "spec": {
            "replicas": last.map_or(0, |last| last + 1),
            "serviceName": network::headless_name(deployment, shard),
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
    let config = json!({"path": CONFIG_FILE, "fieldRef": {"fieldPath": format!("metadata.annotations['{CONFIG}']")}});
    let agent = agent(deployment).filter(|_| shard != SENTINELS);
    let s3 = deployment.spec.backup.as_ref().and_then(|backup| backup.s3.as_ref());
    let mut volumes = if agent.is_some() { pod::volumes(s3, Some(deployment)) } else { Vec::new() };
    let secrets: Vec<_> = credentials::secrets(deployment)
        .map(|secret| pod::secret_volume(deployment, secret))
        .filter(|it| !volumes.contains(it))
        .collect();
    volumes.extend(secrets);
    volumes.push(json!({"name": CONFIG_VOLUME, "downwardAPI": {"items": [config]}}));
    volumes.extend((!has_claims(deployment, shard)).then(|| json!({"name": storage::DATA, "emptyDir": {}})));
    let overrides = deployment.spec.pod_template.clone().map(|all| overrides_for(all, shard, agent.is_some()));
    let spec = json!({
        "containers": [server(deployment, shard)],
        "initContainers": Vec::from_iter(agent),
        "volumes": volumes,
        "affinity": placement::affinity(deployment, shard),
        "topologySpreadConstraints": placement::spread(deployment, shard),
        "terminationGracePeriodSeconds": 60,
    });
    let metadata = json!({
        "labels": labels::with(labels::common(&reference), own),
        "annotations": {
            CONFIG: settings.to_string(),
            REVISION: revision(deployment, shard),
            "kubectl.kubernetes.io/default-container": container_name(shard),
        },
    });
    pod::template(metadata, spec, overrides.as_ref())
}

/// Less those for Russet's containers that this pod does not have.
fn overrides_for(mut overrides: Value, shard: u16, has_agent: bool) -> Value {
    let other = if shard == SENTINELS { SERVER } else { SENTINEL };
    for (list, absent) in [("/spec/containers", Some(other)), ("/spec/initContainers", (!has_agent).then_some(AGENT))] {
        if let Some(containers) = overrides.pointer_mut(list).and_then(Value::as_array_mut) {
            containers.retain(|container| container["name"].as_str() != absent);
        }
    }
    overrides
}

fn server(deployment: &Deployment, shard: u16) -> Value {
    let port = port(NodeId { shard, ordinal: 0 });
    let mut place = vec![
        ("dir", DATA_PATH.into()),
        ("node-name", format!("{}-$(ORDINAL)", group_name(shard))),
        ("peer-host", network::host(deployment, shard, &format!("{}-$(ORDINAL)", shard_name(deployment, shard)))),
        ("health-port", HEALTH_PORT.to_string()),
    ];
    place.extend((shard != SENTINELS).then(|| ("shard-name", shard.to_string())));
    place.extend(tasks::access_settings(deployment, port, |purpose, key| pod::path(purpose.folder(), key)));
    let arguments = server_arguments(pod::path(CONFIG_VOLUME, CONFIG_FILE), place);
    let mut server = pod::container(container_name(shard), deployment.image(), arguments);
    let ordinal = json!({"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"});
    server["env"] = json!([{"name": "ORDINAL", "valueFrom": {"fieldRef": ordinal}}]);
    let ports = [("redis", port), ("bus", bus_port(port)), ("health", HEALTH_PORT)];
    server["ports"] = ports.into_iter().map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    server["resources"] = match shard {
        SENTINELS => json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "128Mi"}}),
        _ => json!(deployment.spec.resources),
    };
    let data = json!({"name": storage::DATA, "mountPath": DATA_PATH});
    let secrets = credentials::secrets(deployment).map(|(purpose, _)| purpose.folder());
    server["volumeMounts"] = secrets.chain([CONFIG_VOLUME]).map(pod::mount).chain([data]).collect();
    let probe = |path, period, failures| json!({"httpGet": {"path": path, "port": "health"}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    (server["readinessProbe"], server["livenessProbe"]) = (probe("/ready", 1, 3), probe("/live", 10, 6));
    server
}

/// A native sidecar: it starts before the server and stops after it, so it sees the last write.
fn agent(deployment: &Deployment) -> Option<Value> {
    let backup = deployment.spec.backup.as_ref()?;
    let (server, status) = (Address::new("127.0.0.1", PORT), Address::new("::", AGENT_PORT));
    let arguments = pod::files(Some(deployment)).agent(server, &backup.destination, status);
    let mut agent = pod::archiver(deployment.image(), &arguments, backup.s3.as_ref(), Some(deployment));
    if let Some(format) = deployment.spec.config.get("log-format") {
        agent["env"].as_array_mut()?.push(json!({"name": "RUSSET_LOG_FORMAT", "value": pod::literal(format)}));
    }
    agent["env"].as_array_mut()?.push(json!({"name": KEEP_ALIVE, "value": "1"}));
    agent["restartPolicy"] = json!("Always");
    agent["ports"] = json!([{"name": "agent", "containerPort": AGENT_PORT}]);
    Some(agent)
}

/// A pod that is not ready may always go, as it serves no one.
pub fn disruption_budget(deployment: &Deployment, shard: u16, is_fragile: bool) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": metadata(deployment, &shard_name(deployment, shard), true),
        "spec": {
            "maxUnavailable": u8::from(!is_fragile),
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": {"matchLabels": labels::shard(&deployment.reference(), shard)},
        },
    })
}

//! Names, Services and who may connect.

use russet_api::Deployment;
use russet_client::Address;
use russet_plan::NodeId;
use serde_json::{Value, json};

use super::{AGENT_PORT, BUS_PORT, PORT, labels, metadata};

pub(super) fn headless_name(deployment: &Deployment) -> String {
    format!("{}-nodes", deployment.name())
}

/// It ends at `svc`: every pod's search list supplies the cluster's domain, whatever that is.
pub(super) fn host(deployment: &Deployment, pod: &str) -> String {
    let namespace = deployment.metadata.namespace.as_deref().unwrap_or_default();
    format!("{pod}.{}.{namespace}.svc", headless_name(deployment))
}

pub fn address(deployment: &Deployment, id: NodeId) -> Address {
    Address::new(host(deployment, &id.name(deployment)), PORT)
}

pub fn services(deployment: &Deployment) -> [Value; 2] {
    let service = |name: &str, mut spec: Value| {
        spec["selector"] = json!(labels::servers(&deployment.reference()));
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(deployment, name, true), "spec": spec})
    };
    let port = |name, port| json!({"name": name, "port": port, "appProtocol": "tcp"});
    // Nodes become ready by finding each other, so their names must resolve before they are.
    let nodes = json!({
        "clusterIP": "None",
        "publishNotReadyAddresses": true,
        "ports": [port("redis", PORT), port("bus", BUS_PORT)],
    });
    [service(deployment.name(), json!({"ports": [port("redis", PORT)]})), service(&headless_name(deployment), nodes)]
}

pub fn network_policy(deployment: &Deployment, operator_namespace: &str) -> Option<Value> {
    let clients = &deployment.spec.network_policy.as_ref()?.allow_from;
    let reference = deployment.reference();
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {labels::APPLICATION: "russet", labels::COMPONENT: "operator"}},
    });
    let mut ingress = vec![
        json!({"from": [{"podSelector": {"matchLabels": labels::identifying(&reference)}}]}),
        json!({"from": [operator], "ports": [{"port": PORT}, {"port": AGENT_PORT}]}),
    ];
    // A rule with no peers would let everyone in.
    ingress.extend((!clients.is_empty()).then(|| json!({"from": clients, "ports": [{"port": PORT}]})));
    Some(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata(deployment, deployment.name(), true),
        "spec": {"podSelector": {"matchLabels": labels::servers(&reference)}, "policyTypes": ["Ingress"], "ingress": ingress},
    }))
}

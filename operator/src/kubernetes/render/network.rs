//! Names, Services and who may connect.

use std::collections::BTreeSet;

use russet_api::{Deployment, Kind, ServiceType};
use russet_client::Address;
use russet_plan::{NodeId, SENTINELS};
use serde_json::{Value, json};

use super::{
    AGENT_PORT, HEALTH_PORT, PORT, SENTINEL_PORT,
    labels::{self, Labels},
    metadata, port,
};
use crate::nodes::bus_port;

pub(super) fn headless_name(deployment: &Deployment, shard: u16) -> String {
    format!("{}{}-nodes", deployment.name(), if shard == SENTINELS { "-sentinel" } else { "" })
}

/// It ends at `svc`: every pod's search list supplies the cluster's domain, whatever that is.
pub(super) fn host(deployment: &Deployment, shard: u16, pod: &str) -> String {
    let namespace = deployment.metadata.namespace.as_deref().unwrap_or_default();
    format!("{pod}.{}.{namespace}.svc", headless_name(deployment, shard))
}

pub fn address(deployment: &Deployment, id: NodeId) -> Address {
    Address::new(host(deployment, id.shard, &id.name(deployment)), port(id))
}

fn service(deployment: &Deployment, name: &str, selector: Labels, ports: &[(&str, u16)]) -> Value {
    let ports: Value =
        ports.iter().map(|(name, port)| json!({"name": name, "port": port, "appProtocol": "tcp"})).collect();
    let spec = json!({"selector": selector, "ports": ports, "ipFamilyPolicy": "PreferDualStack"});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(deployment, name, true), "spec": spec})
}

/// Nodes become ready by finding each other, so their names must resolve before they are.
fn headless(deployment: &Deployment, shard: u16, selector: Labels) -> Value {
    let port = port(NodeId { shard, ordinal: 0 });
    let mut service =
        service(deployment, &headless_name(deployment, shard), selector, &[("redis", port), ("bus", bus_port(port))]);
    (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) = (json!("None"), json!(true));
    service
}

pub fn services(deployment: &Deployment, members: &BTreeSet<NodeId>) -> Vec<Value> {
    let (name, servers) = (deployment.name(), labels::servers(&deployment.reference()));
    let mut services = vec![headless(deployment, 0, servers.clone())];
    if deployment.kind == Kind::RedisSentinel {
        let with_role = |is_primary| labels::with(servers.clone(), [(labels::ROLE, labels::role(is_primary))]);
        let sentinels = labels::shard(&deployment.reference(), SENTINELS);
        services.extend([
            service(deployment, name, with_role(true), &[("redis", PORT)]),
            service(deployment, &format!("{name}-replicas"), with_role(false), &[("redis", PORT)]),
            service(deployment, &format!("{name}-sentinel"), sentinels.clone(), &[("sentinel", SENTINEL_PORT)]),
            headless(deployment, SENTINELS, sentinels),
        ]);
    } else {
        services.push(service(deployment, name, servers, &[("redis", PORT)]));
    }
    services.extend(members.iter().filter_map(|id| outside_service(deployment, *id)));
    services
}

pub fn outside_name(deployment: &Deployment, id: NodeId) -> String {
    format!("{}-external", id.name(deployment))
}

fn outside_service(deployment: &Deployment, id: NodeId) -> Option<Value> {
    let access = deployment.spec.external_access.as_ref()?;
    let pod = [("statefulset.kubernetes.io/pod-name", id.name(deployment))];
    let selector = labels::with(labels::identifying(&deployment.reference()), pod);
    let mut service = service(deployment, &outside_name(deployment, id), selector, &[("redis", port(id))]);
    (service["spec"]["type"], service["metadata"]["annotations"]) =
        (json!(access.service_type), json!(access.annotations));
    // A cloud's load balancer may refuse a second address family.
    service["spec"]["ipFamilyPolicy"] = json!("SingleStack");
    Some(service)
}

/// `None` until Kubernetes has given the node's Service what it needs.
pub fn outside_address(deployment: &Deployment, id: NodeId, service: &Value, node_ip: Option<&str>) -> Option<Address> {
    let access = deployment.spec.external_access.as_ref()?;
    let balancer = &service["status"]["loadBalancer"]["ingress"][0];
    let (host, port) = match access.service_type {
        ServiceType::LoadBalancer => (balancer["hostname"].as_str().or(balancer["ip"].as_str()), port(id)),
        ServiceType::NodePort => (node_ip, service["spec"]["ports"][0]["nodePort"].as_u64()?.try_into().ok()?),
    };
    let named = access.host.as_ref().map(|host| host.replace("{pod}", &id.name(deployment)));
    Some(Address::new(named.or(host.map(Into::into))?, port))
}

pub fn network_policy(deployment: &Deployment, operator_namespace: &str) -> Option<Value> {
    let policy = deployment.spec.network_policy.as_ref()?;
    let own = labels::identifying(&deployment.reference());
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {labels::APPLICATION: "russet", labels::COMPONENT: "operator"}},
    });
    let rule = |from: Value, ports: &[u16]| json!({"from": from, "ports": ports.iter().map(|port| json!({"port": port})).collect::<Value>()});
    let mut ingress = vec![
        json!({"from": [{"podSelector": {"matchLabels": own}}]}),
        rule(json!([operator]), &[PORT, SENTINEL_PORT, AGENT_PORT]),
    ];
    // A rule with no peers would let everyone in.
    let given = [(&policy.allow_from, [PORT, SENTINEL_PORT]), (&policy.allow_metrics_from, [HEALTH_PORT, AGENT_PORT])];
    ingress.extend(given.iter().filter(|(peers, _)| !peers.is_empty()).map(|(peers, ports)| rule(json!(peers), ports)));
    Some(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata(deployment, deployment.name(), true),
        "spec": {"podSelector": {"matchLabels": own}, "policyTypes": ["Ingress"], "ingress": ingress},
    }))
}

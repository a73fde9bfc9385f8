//! The labels by which objects are found.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use russet_api::{Deployment, DeploymentRef};
use russet_plan::{SENTINELS, group_name};

use super::object::label;

/// The kind and name of the resource that an object is for.
pub const KIND: &str = "russet.dev/kind";
pub const NAME: &str = "russet.dev/name";
pub const SHARD: &str = "russet.dev/shard";
/// On a server's pod. The operator keeps it true.
pub const ROLE: &str = "russet.dev/role";
/// `server`, `sentinel`, `proxy`, `job` or `operator`.
pub const COMPONENT: &str = "app.kubernetes.io/component";
pub const APPLICATION: &str = "app.kubernetes.io/name";

/// On claims: whose data they hold, whether their node is kept up, and whether every shard has had a primary.
pub const DEPLOYMENT_ID: &str = "russet.dev/deployment-id";
pub const MEMBER: &str = "russet.dev/member";
pub const FORMED: &str = "russet.dev/formed";

pub type Labels = BTreeMap<String, String>;

pub fn identifying(deployment: &DeploymentRef) -> Labels {
    of([(KIND, deployment.kind.to_string()), (NAME, deployment.name.clone())])
}

pub fn common(deployment: &DeploymentRef) -> Labels {
    with(identifying(deployment), [(APPLICATION, "russet"), ("app.kubernetes.io/managed-by", "russet")])
}

pub fn servers(deployment: &DeploymentRef) -> Labels {
    with(identifying(deployment), [(COMPONENT, "server")])
}

pub fn proxies(deployment: &DeploymentRef) -> Labels {
    with(identifying(deployment), [(COMPONENT, "proxy")])
}

pub fn shard(deployment: &DeploymentRef, shard: u16) -> Labels {
    let component = if shard == SENTINELS { "sentinel" } else { "server" };
    with(identifying(deployment), [(COMPONENT, component), (SHARD, &group_name(shard))])
}

pub fn role(is_primary: bool) -> &'static str {
    if is_primary { "primary" } else { "replica" }
}

pub fn of(pairs: impl IntoIterator<Item = (&'static str, impl ToString)>) -> Labels {
    pairs.into_iter().map(|(name, value)| (name.into(), value.to_string())).collect()
}

pub fn with(mut labels: Labels, more: impl IntoIterator<Item = (&'static str, impl ToString)>) -> Labels {
    labels.extend(of(more));
    labels
}

pub fn are_on(metadata: &ObjectMeta, deployment: &Deployment) -> bool {
    identifying(&deployment.reference()).iter().all(|(name, value)| label(metadata, name) == Some(value))
}

pub fn selector(deployment: &DeploymentRef) -> String {
    join(identifying(deployment))
}

pub fn server_selector(deployment: &DeploymentRef) -> String {
    join(servers(deployment))
}

fn join(labels: Labels) -> String {
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

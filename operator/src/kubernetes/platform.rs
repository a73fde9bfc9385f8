//! What differs between distributions of Kubernetes.

use anyhow::Context;
use kube::Client;
use serde_json::Value;

use super::{object::Stored, render::GROUP};

const OPENSHIFT: &str = "security.openshift.io";

#[derive(Clone, Copy, Debug, Default)]
pub struct Platform {
    /// It gives each pod an `fsGroup` from its namespace's range, and refuses one that names another.
    assigns_groups: bool,
}

impl Platform {
    pub async fn of(client: &Client) -> anyhow::Result<Self> {
        let served = client.list_api_groups().await.context("cannot list the API server's groups")?;
        Ok(Self { assigns_groups: served.groups.iter().any(|group| group.name == OPENSHIFT) })
    }

    /// The object, with a template from which this platform makes pods. A user's own `fsGroup` stays.
    pub fn fit<K: Stored>(self, object: &K) -> anyhow::Result<K> {
        if !self.assigns_groups {
            return Ok(object.clone());
        }
        let mut json = serde_json::to_value(object)?;
        if let Some(Value::Object(security)) = json.pointer_mut("/spec/template/spec/securityContext") {
            security.retain(|name, value| name != "fsGroup" || *value != GROUP);
        }
        Ok(serde_json::from_value(json)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::{fixtures::shop, render};

    #[test]
    fn only_russet_s_own_group_is_left_to_a_platform_that_assigns_them() {
        let group = |assigns_groups, own: Value| {
            let spec = json!({"proxy": {}, "podTemplate": {"spec": {"securityContext": {"fsGroup": own}}}});
            let proxy = Platform { assigns_groups }.fit(&render::proxy(&shop(spec)).unwrap().unwrap()).unwrap();
            proxy.spec.unwrap().template.spec.unwrap().security_context.unwrap().fs_group
        };
        assert_eq!([group(false, Value::Null), group(true, Value::Null)], [Some(GROUP), None]);
        assert_eq!(group(true, json!(7)), Some(7));
    }
}

//! What `podTemplate` demands of a machine. Only the scheduler knows the rest: free resources, and other pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, Taint, Toleration};
use russet_api::Deployment;
use serde::de::DeserializeOwned;

use crate::Machine;

/// Kubernetes gives these taints to a node that is cordoned, unreachable or under pressure.
const PASSING_TAINTS: &str = "node.kubernetes.io/";

pub(crate) struct Demands {
    name: Option<String>,
    labels: BTreeMap<String, String>,
    affinity: Option<NodeSelector>,
    tolerations: Vec<Toleration>,
}

impl Demands {
    pub fn of(deployment: &Deployment) -> Self {
        Self {
            name: given(deployment, "/spec/nodeName").filter(|name: &String| !name.is_empty()),
            labels: given(deployment, "/spec/nodeSelector").unwrap_or_default(),
            affinity: given(deployment, "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"),
            tolerations: given(deployment, "/spec/tolerations").unwrap_or_default(),
        }
    }

    /// The pods may use it, though perhaps not just now.
    pub fn permit(&self, machine: &Machine) -> bool {
        self.name.as_ref().is_none_or(|name| *name == machine.name)
            && self.labels.iter().all(|(name, value)| machine.label(name) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| machine.is_selected_by(affinity))
            && machine.taints.iter().all(|taint| taint.key.starts_with(PASSING_TAINTS) || self.tolerate(taint))
    }

    /// A new pod could go there now.
    pub fn are_met_by(&self, machine: &Machine) -> bool {
        machine.is_open && self.permit(machine) && machine.taints.iter().all(|taint| self.tolerate(taint))
    }

    fn tolerate(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    }
}

/// A template that does not parse is refused before it gets here.
fn given<T: DeserializeOwned>(deployment: &Deployment, pointer: &str) -> Option<T> {
    T::deserialize(deployment.spec.pod_template.as_ref()?.pointer(pointer)?).ok()
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let [key, operator, value, effect] = [&toleration.key, &toleration.operator, &toleration.value, &toleration.effect]
        .map(|field| field.as_deref().unwrap_or_default());
    let has_value = match operator {
        "Exists" => true,
        "" | "Equal" => value == taint.value.as_deref().unwrap_or_default(),
        _ => false,
    };
    let would_be_evicted = taint.effect == "NoExecute" && toleration.toleration_seconds.is_some();
    (key.is_empty() || key == taint.key)
        && (effect.is_empty() || effect == taint.effect)
        && has_value
        && !would_be_evicted
}

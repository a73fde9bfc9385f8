//! A Kubernetes node, with only what decides whether a pod can go there. Here a *node* is a server or a Sentinel.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint},
    jiff::Timestamp,
};

pub const ZONE: &str = "topology.kubernetes.io/zone";

/// By name. All deployments share one copy.
pub type Machines = BTreeMap<String, Arc<Machine>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub name: String,
    pub zone: Option<String>,
    /// It is ready, and is neither cordoned nor being deleted.
    pub is_open: bool,
    /// Since when it has not been ready.
    pub lost_since: Option<Timestamp>,
    /// Those that keep pods off.
    pub taints: Vec<Taint>,
    /// Lines of `NAME=VALUE`, which take a fraction of a map's memory.
    labels: Box<str>,
}

impl Machine {
    pub fn new(node: Node) -> Self {
        let spec = node.spec.unwrap_or_default();
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let is_ready = conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
        let lapse = conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True");
        let labels = node.metadata.labels.unwrap_or_default();
        Self {
            name: node.metadata.name.unwrap_or_default(),
            zone: labels.get(ZONE).filter(|zone| !zone.is_empty()).cloned(),
            is_open: is_ready && spec.unschedulable != Some(true) && node.metadata.deletion_timestamp.is_none(),
            lost_since: lapse.and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            taints: spec.taints.into_iter().flatten().filter(|taint| taint.effect != "PreferNoSchedule").collect(),
            labels: labels.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
        }
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.labels.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_selected_by(&self, selector: &NodeSelector) -> bool {
        selector.node_selector_terms.iter().any(|term| self.meets(term))
    }

    /// As in the scheduler, an empty term selects nothing.
    fn meets(&self, term: &NodeSelectorTerm) -> bool {
        let on_labels = term.match_expressions.as_deref().unwrap_or_default();
        let on_name = term.match_fields.as_deref().unwrap_or_default();
        !(on_labels.is_empty() && on_name.is_empty())
            && on_labels.iter().all(|rule| allows(rule, self.label(&rule.key)))
            && on_name.iter().all(|rule| rule.key == "metadata.name" && allows(rule, Some(&self.name)))
    }
}

fn allows(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let listed = rule.values.as_deref().unwrap_or_default();
    let is_listed = || listed.iter().any(|it| Some(it.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, listed.first()?.parse::<i64>().ok()?));
    match rule.operator.as_str() {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
        _ => false,
    }
}

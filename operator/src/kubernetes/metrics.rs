//! The operator's own metrics.

use std::{
    collections::HashMap,
    fmt,
    net::Ipv6Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::anyhow;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use russet_api::{DeploymentStatus, READY};
use russet_plan::reason;

use super::object::DeploymentKey;
use crate::http;

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub struct Metrics {
    leading: Gauge,
    passes: Counters<2>,
    pass_seconds: Histogram,
    steps: Counters<1>,
    deployments: Arc<Deployments>,
}

#[derive(Debug, Default)]
struct Deployments(Mutex<HashMap<DeploymentKey, Figures>>);

#[derive(Debug)]
struct Figures {
    conditions: Vec<(String, bool)>,
    gauges: [Option<u64>; GAUGES.len()],
}

const GAUGES: [(&str, &str); 3] = [
    ("russet_deployment_slots_to_move", "Slots that a rebalance has yet to move"),
    ("russet_deployment_backlog_bytes", "The size of the replication backlog"),
    ("russet_deployment_backlog_seconds", "How long the backlog lasts at the last hour's peak write rate"),
];

impl Metrics {
    pub fn new() -> Self {
        Self {
            leading: Gauge::default(),
            passes: Family::default(),
            pass_seconds: Histogram::new(exponential_buckets(0.004, 4.0, 8)),
            steps: Family::default(),
            deployments: Arc::default(),
        }
    }

    pub fn mark_leading(&self) {
        self.leading.set(1);
    }

    pub fn count_pass(&self, kind: &str, is_ok: bool, took: Duration) {
        let result = if is_ok { "ok" } else { "error" };
        self.passes.get_or_create(&[("kind", kind.into()), ("result", result.into())]).inc();
        self.pass_seconds.observe(took.as_secs_f64());
    }

    pub fn count_step(&self, step: &str) {
        self.steps.get_or_create(&[("step", step.into())]).inc();
    }

    pub fn record(&self, key: &DeploymentKey, status: &DeploymentStatus) {
        let conditions = conditions_to_export(status);
        let slots = status.rebalance.map_or(0, |progress| progress.slots_left.into());
        let gauges = [Some(slots), status.backlog_bytes, status.backlog_seconds];
        self.deployments.all().insert(key.clone(), Figures { conditions, gauges });
    }

    pub fn forget(&self, key: &DeploymentKey) {
        self.deployments.all().remove(key);
    }

    /// Answers GET /metrics from a task of its own.
    pub fn serve(&self, port: u16) -> anyhow::Result<()> {
        let mut registry = Registry::default();
        registry.register("russet_operator_leader", "Whether this operator holds the Lease", self.leading.clone());
        registry.register("russet_operator_passes", "Passes over resources", self.passes.clone());
        registry.register("russet_operator_pass_duration_seconds", "How long a pass takes", self.pass_seconds.clone());
        registry.register("russet_operator_steps", "Steps taken on deployments", self.steps.clone());
        registry.register_collector(Box::new(self.deployments.clone()));
        let page = move |path: &str| {
            let mut body = String::new();
            let is_wanted = path.starts_with("/metrics") && text::encode(&mut body, &registry).is_ok();
            is_wanted.then_some((http::OPEN_METRICS, body))
        };
        http::serve((Ipv6Addr::UNSPECIFIED, port).into(), page)
            .map_err(|error| anyhow!("cannot listen on port {port}: {error}"))
    }
}

impl Deployments {
    fn all(&self) -> MutexGuard<'_, HashMap<DeploymentKey, Figures>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A deployment that was told to stop has none, so that it raises no alert.
fn conditions_to_export(status: &DeploymentStatus) -> Vec<(String, bool)> {
    if status.conditions.iter().any(|it| it.type_ == READY && it.reason == reason::HIBERNATING) {
        return Vec::new();
    }
    let known = status.conditions.iter().filter(|it| it.status != "Unknown");
    known.map(|it| (it.type_.clone(), it.status == "True")).collect()
}

fn labels(DeploymentKey { namespace, deployment }: &DeploymentKey) -> Vec<(&'static str, String)> {
    vec![("namespace", namespace.clone()), ("kind", deployment.kind.to_string()), ("name", deployment.name.clone())]
}

impl Collector for Deployments {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let all = self.all();
        let help = "Whether a deployment's condition is true";
        let mut metric = out.encode_descriptor("russet_deployment_condition", help, None, MetricType::Gauge)?;
        for (key, figures) in all.iter() {
            for (condition, holds) in &figures.conditions {
                let labels = (labels(key), [("condition", condition.as_str())]);
                metric.encode_family(&labels)?.encode_gauge(&i64::from(*holds))?;
            }
        }
        for (at, (name, help)) in GAUGES.into_iter().enumerate() {
            let mut metric = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (key, value) in all.iter().filter_map(|(key, figures)| Some((key, figures.gauges[at]?))) {
                metric.encode_family(&labels(key))?.encode_gauge(&(value as f64))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hibernating_deployment_raises_no_alert() {
        let exported = |reason: &str| {
            let time = "2027-01-01T00:00:00Z";
            let ready =
                json!({"type": READY, "status": "False", "reason": reason, "message": "", "lastTransitionTime": time});
            conditions_to_export(&serde_json::from_value(json!({"conditions": [ready]})).unwrap())
        };
        assert_eq!(exported("NodeFailing"), [(READY.into(), false)]);
        assert_eq!(exported(reason::HIBERNATING), []);
    }
}

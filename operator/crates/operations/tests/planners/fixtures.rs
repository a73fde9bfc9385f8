use k8s_openapi::jiff::Timestamp;
use russet_api::{Deployment, Finding, RedisRestore};
use russet_operations::job::JobState;
use russet_protocol::job::{Failure, RestoreResult};
use serde_json::{Value, from_value, json};

/// The RedisCluster `shop`, with these conditions true.
pub fn shop(spec: Value, conditions: &[&'static str]) -> Deployment {
    let metadata = json!({"name": "shop", "labels": {"argocd.argoproj.io/instance": "x", "team": "a"}});
    let manifest =
        json!({"kind": "RedisCluster", "metadata": metadata, "spec": spec, "status": {"deploymentId": "1d"}});
    let findings = conditions.iter().map(|kind| Finding::new(kind, true, kind, "fine"));
    findings.fold(Deployment::from_stored(&manifest).unwrap(), with)
}

pub fn with(mut deployment: Deployment, finding: Finding) -> Deployment {
    deployment.status.conditions.push(finding.stamp(&[], None, Timestamp::UNIX_EPOCH));
    deployment
}

pub fn named(name: &str) -> Value {
    json!({"kind": "RedisCluster", "name": name})
}

/// It is `r{second}`, created at that second, and goes into `shop` unless the spec says otherwise.
pub fn restore(second: i64, mut spec: Value, status: Value) -> RedisRestore {
    spec.as_object_mut().unwrap().entry("into").or_insert(named("shop"));
    let created = Timestamp::from_second(second).unwrap();
    let metadata = json!({"name": format!("r{second}"), "uid": format!("u{second}"), "creationTimestamp": created});
    from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

pub fn found(time: &str, spec: Option<Value>) -> JobState<RestoreResult> {
    let deployment_id = Some("1d".into());
    JobState::Succeeded(RestoreResult { time: time.into(), deployment_id, spec, ..RestoreResult::default() })
}

pub fn failed<T>(error: &str) -> JobState<T> {
    JobState::Failed(Failure::new(error))
}

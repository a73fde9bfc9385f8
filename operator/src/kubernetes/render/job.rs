//! Jobs that run the archive's commands.

use kube::{api::ApiResource, core::ObjectMeta};
use russet_api::{Deployment, RedisBackup, RedisRestore, RestoreFrom, S3};
use russet_client::Address;
use russet_plan::{NodeId, Task};
use russet_resp::SlotSet;
use serde_json::{Value, json};

use super::{AGENT, PORT, TASK, address, digest, labels, owner, pod};
use crate::kubernetes::object::{Stored, name_of};

/// A Job's name is a label's value too, and so at most 63 characters.
const MAX_STEM: usize = 50;
/// A restore that is told to stop needs time to put the old data back.
const PUT_BACK_SECONDS: u32 = 600;

/// One name, so that two restores can never write to the same nodes at once.
pub fn restore_job_name(deployment: &Deployment) -> String {
    format!("{}-restore", deployment.name())
}

pub fn operation_job_name(operation: &ObjectMeta) -> String {
    let stem: String = name_of(operation).replace('.', "-").chars().take(MAX_STEM).collect();
    format!("{stem}-{}", &digest(&operation.uid)[..8])
}

pub fn restore_job(deployment: &Deployment, task: &Task, targets: &[(NodeId, SlotSet)]) -> anyhow::Result<Value> {
    let (Task::Pin(from) | Task::Load(from)) = task;
    let arguments = pod::files(Some(deployment)).load(from, deployment, targets, |id| address(deployment, id));
    let mut container = pod::archiver(deployment.image(), &arguments, from.s3.as_ref(), Some(deployment));
    // Some restores replay a whole shard of the source here first, and its size is not known.
    container["resources"]["limits"].take();
    let pod = job_pod(container, from.s3.as_ref(), Some(deployment), deployment.spec.pod_template.as_ref())?;
    let retries = if matches!(task, Task::Load(_)) { 3 } else { 1 };
    let mut job = job(&restore_job_name(deployment), &deployment.kind.resource(), &deployment.metadata, retries, pod);
    job["metadata"]["annotations"] = json!({TASK: json!(task).to_string()});
    Ok(job)
}

/// Attempts count from 1, and have one digit.
pub fn in_place_job_name(restore: &RedisRestore, attempt: u8) -> String {
    let suffix = if attempt > 1 { attempt.to_string() } else { String::new() };
    format!("{}-in{suffix}", operation_job_name(&restore.metadata))
}

/// Kubernetes must never try it again, as a second safety backup could be of half the data.
/// It starts suspended, so that the operator can record it first.
pub fn in_place_job(
    restore: &RedisRestore,
    attempt: u8,
    image: &str,
    into: &Deployment,
    from: &RestoreFrom,
) -> anyhow::Result<Value> {
    let arguments = pod::files(Some(into)).in_place(from, &restore.spec, Address::new(into.name(), PORT));
    let mut container = pod::archiver(image, &arguments, from.s3.as_ref(), Some(into));
    container["resources"]["limits"].take();
    let overrides = restore.spec.pod_template.as_ref().or(into.spec.pod_template.as_ref());
    let mut pod = job_pod(container, from.s3.as_ref(), Some(into), overrides)?;
    pod["spec"]["terminationGracePeriodSeconds"] = json!(PUT_BACK_SECONDS);
    let mut job = job(&in_place_job_name(restore, attempt), &RedisRestore::resource(), &restore.metadata, 0, pod);
    job["spec"]["suspend"] = json!(true);
    Ok(job)
}

pub fn verify_job_name(deployment: &Deployment) -> String {
    format!("{}-verify", deployment.name())
}

pub fn verify_job(deployment: &Deployment, archive: &str, history: &str) -> anyhow::Result<Value> {
    reading_job(deployment, &verify_job_name(deployment), &pod::files(None).verify(archive, history), &[])
}

/// Runs any command on a deployment's archive. It may replay a shard, so it has no memory limit.
pub fn reading_job(
    deployment: &Deployment,
    name: &str,
    arguments: &[String],
    variables: &[(&str, &str)],
) -> anyhow::Result<Value> {
    let s3 = deployment.spec.backup.as_ref().and_then(|backup| backup.s3.as_ref());
    let mut container = pod::archiver(deployment.image(), arguments, s3, None);
    container["resources"]["limits"].take();
    let variables = variables.iter().map(|(name, value)| json!({"name": name, "value": pod::literal(value)}));
    container["env"] = container["env"].as_array().into_iter().flatten().cloned().chain(variables).collect();
    let pod = job_pod(container, s3, None, deployment.spec.pod_template.as_ref())?;
    Ok(job(name, &deployment.kind.resource(), &deployment.metadata, 0, pod))
}

pub fn backup_job(backup: &RedisBackup, source: &Deployment, archive: &str, s3: Option<&S3>) -> anyhow::Result<Value> {
    let arguments = pod::files(Some(source)).backup(Address::new(source.name(), PORT), archive);
    let container = pod::archiver(source.image(), &arguments, s3, Some(source));
    let pod = job_pod(container, s3, Some(source), source.spec.pod_template.as_ref())?;
    Ok(job(&operation_job_name(&backup.metadata), &RedisBackup::resource(), &backup.metadata, 2, pod))
}

pub fn dry_run_job(
    restore: &RedisRestore,
    image: &str,
    from: &RestoreFrom,
    overrides: Option<&Value>,
    prints_spec: bool,
) -> anyhow::Result<Value> {
    let mut arguments = pod::files(None).dry_run(from);
    // A termination message holds 4 KiB, and the spec may need more.
    arguments.extend(prints_spec.then(|| "--output=json".into()));
    let mut container = pod::archiver(image, &arguments, from.s3.as_ref(), None);
    // The check of an undo may replay a shard.
    if !from.choice.skip.is_empty() {
        container["resources"]["limits"].take();
    }
    let pod = job_pod(container, from.s3.as_ref(), None, overrides)?;
    Ok(job(&operation_job_name(&restore.metadata), &RedisRestore::resource(), &restore.metadata, 1, pod))
}

fn job(name: &str, resource: &ApiResource, parent: &ObjectMeta, retries: u8, pod: Value) -> Value {
    let labels = json!({labels::APPLICATION: "russet", labels::KIND: resource.kind});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels, "ownerReferences": owner(resource, parent)},
        "spec": {"backoffLimit": retries, "podReplacementPolicy": "Failed", "template": pod},
    })
}

/// It carries the deployment's labels, which let it through the NetworkPolicy.
fn job_pod(
    container: Value,
    s3: Option<&S3>,
    deployment: Option<&Deployment>,
    overrides: Option<&Value>,
) -> anyhow::Result<Value> {
    let labels = deployment.map(|deployment| labels::common(&deployment.reference())).unwrap_or_default();
    let metadata = json!({"labels": labels::with(labels, [(labels::COMPONENT, "job")])});
    let spec = json!({"restartPolicy": "Never", "containers": [container], "volumes": pod::volumes(s3, deployment)});
    pod::template(metadata, spec, overrides.map(for_job).as_ref())
}

/// A Job takes the agent's overrides. It takes no other container, which would keep it from ending, and no rule that
/// keeps servers apart, which could leave it with no node.
fn for_job(overrides: &Value) -> Value {
    let mut overrides = overrides.clone();
    if let Some(spec) = overrides.get_mut("spec").and_then(Value::as_object_mut) {
        let inits = spec.remove("initContainers").unwrap_or_default();
        let agent = inits.as_array().into_iter().flatten().filter(|container| container["name"] == AGENT);
        spec.insert("containers".into(), agent.cloned().collect());
        spec.remove("topologySpreadConstraints");
        spec.get_mut("affinity").and_then(Value::as_object_mut).map(|affinity| affinity.remove("podAntiAffinity"));
    }
    overrides
}

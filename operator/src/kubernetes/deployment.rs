//! One pass over a deployment: observe, plan, act, report.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::{core::ObjectMeta, runtime::events::EventType};
use russet_api::{
    ARCHIVING, CREDENTIALS_LOADED, Deployment, DeploymentStatus, Finding, Kind, MEMORY_PRESSURE, READY,
    VOLUME_PRESSURE, condition,
};
use russet_plan::{Plan, reason};

use super::{
    Blocked, Namespace, Operator,
    actor::{Actor, marks},
    memo::{Key, Memo},
    restore, secrets,
    survey::Survey,
    verify::verify,
};

/// In case a watch has missed a change.
const MAX_LULL: Duration = Duration::from_secs(300);
const SECRET_CHECK: Duration = Duration::from_secs(30);

/// A pass that found nothing to do. Until an object changes, or the servers say something new, the API server need
/// not be asked again.
pub struct Lull {
    survey: Survey,
    verdict: Verdict,
    since: Instant,
    secrets_checked: Instant,
}

#[derive(PartialEq)]
struct Verdict {
    status: DeploymentStatus,
    findings: Vec<Finding>,
    fragile: Vec<u16>,
}

impl Verdict {
    fn of(plan: &Plan) -> Self {
        Self {
            status: plan.status.clone(),
            findings: plan.findings.clone(),
            fragile: plan.fragile.iter().copied().collect(),
        }
    }
}

/// Gives the time until the next pass. `seen` is the resource as its watch last showed it.
pub async fn pass(
    operator: &Operator,
    namespace: &Namespace,
    key: &Key,
    seen: &ObjectMeta,
) -> anyhow::Result<Option<Duration>> {
    let mut memo = operator.memos.take(key, &seen.uid);
    let next = match glance(namespace, seen, &mut memo).await {
        Some(next) => Ok(Some(next)),
        None => work(operator, namespace, key, &mut memo).await,
    };
    operator.memos.keep(key, memo);
    next
}

/// `None` if the lull is over.
async fn glance(namespace: &Namespace, seen: &ObjectMeta, memo: &mut Memo) -> Option<Duration> {
    let mut lull = memo.lull.take()?;
    if lull.survey.deployment.metadata.resource_version != seen.resource_version || lull.since.elapsed() > MAX_LULL {
        return None;
    }
    if lull.secrets_checked.elapsed() > SECRET_CHECK {
        secrets::are_unchanged(namespace, &lull.survey.secret_versions).await.ok().filter(|same| *same)?;
        lull.secrets_checked = Instant::now();
    }
    let (world, plan) = lull.survey.plan(memo).await.ok()?;
    let is_idle = plan.steps.is_empty() && marks(&lull.survey, &world).next().is_none();
    let next = pause(lull.survey.deployment.kind, &lull.survey.deployment.status);
    memo.lull = Some(lull).filter(|lull| is_idle && Verdict::of(&plan) == lull.verdict);
    memo.lull.as_ref().map(|_| next)
}

/// It reads the resource afresh, as the watch may not yet show the status that the last pass wrote.
async fn work(
    operator: &Operator,
    namespace: &Namespace,
    key: &Key,
    memo: &mut Memo,
) -> anyhow::Result<Option<Duration>> {
    let found = namespace.deployment(&key.1).await?;
    let Some(stored) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
        operator.forget(key);
        return Ok(None);
    };
    let (earlier, generation) = (&stored.status.conditions, stored.metadata.generation);
    let stamp = |finding: Finding| finding.stamp(earlier, generation, Timestamp::now());
    let status = match converge(operator, namespace, stored.clone(), memo).await {
        Ok(plan) => {
            // An image from the spec is kept only once it has worked, so that taking a bad one out again undoes it.
            let is_on_trial = stored.spec.image.is_some() && !plan.is_ready();
            let image = if is_on_trial { &stored.status.image } else { &plan.status.image }.clone();
            DeploymentStatus { conditions: plan.findings.into_iter().map(stamp).collect(), image, ..plan.status }
        }
        Err(error) => {
            let others = earlier.iter().filter(|condition| condition.type_ != READY).cloned();
            let conditions = [stamp(not_ready(&error))].into_iter().chain(others).collect();
            DeploymentStatus { conditions, observed_generation: generation, ..stored.status.clone() }
        }
    };
    operator.metrics.record(key, &status);
    if status != stored.status {
        memo.lull = None;
        namespace.set_status(&stored.kind.resource(), &stored.metadata, &status).await?;
        announce_changes(operator, &stored, &status).await;
    }
    Ok(Some(pause(stored.kind, &status)))
}

async fn converge(
    operator: &Operator,
    namespace: &Namespace,
    stored: Deployment,
    memo: &mut Memo,
) -> anyhow::Result<Plan> {
    let (survey, objects) = Survey::take(namespace, stored, &operator.image).await?;
    let (world, mut plan) = survey.plan(memo).await?;
    let verdict = Verdict::of(&plan);
    if plan.findings.iter().any(|finding| finding.kind == CREDENTIALS_LOADED && finding.holds) {
        plan.status.secret_versions.clone_from(&survey.secret_versions);
    }
    let verified = verify(namespace, &survey.deployment).await;
    let overwritten = restore::unfinished(namespace, &survey.deployment).await?;
    verified.into_iter().chain(overwritten).for_each(|finding| plan.note(finding));
    if survey.deployment.is_paused() {
        plan.note_paused();
        return Ok(plan);
    }
    match (Actor { operator, namespace, survey: &survey, objects }).act(&world, &mut plan, &mut memo.applied).await {
        Err(error) => plan.note(not_ready(&error)),
        // A Job's pods are not watched.
        Ok(()) if plan.steps.is_empty() && survey.job.is_none() => {
            memo.lull = Some(Lull { survey, verdict, since: Instant::now(), secrets_checked: Instant::now() }.into());
        }
        Ok(()) => {}
    }
    Ok(plan)
}

fn not_ready(error: &anyhow::Error) -> Finding {
    let reason = error.downcast_ref::<Blocked>().map_or(reason::STEP_FAILED, |blocked| blocked.reason);
    Finding::new(READY, false, reason, format!("{error:#}"))
}

fn is_routine(reason: &str) -> bool {
    [reason::FORMING, reason::UPDATING, reason::REBALANCING, reason::RESTORING, reason::WAITING].contains(&reason)
}

/// Servers send no events, so a change that is under way is polled closely, and one that is stuck less so.
fn pause(kind: Kind, status: &DeploymentStatus) -> Duration {
    let awaited = [READY, ARCHIVING, CREDENTIALS_LOADED].into_iter().filter_map(|it| condition(&status.conditions, it));
    let millis = awaited.filter(|it| it.status != "True").map(|it| {
        let is_passing = is_routine(&it.reason) || it.reason == reason::WAITING_FOR_NODES;
        match Timestamp::now().duration_since(it.last_transition_time.0).as_secs() {
            ..600 if is_passing && it.type_ == READY => 250,
            ..120 => 1000,
            _ => 5000,
        }
    });
    // A RedisSentinel's Service must also follow a failover that no pod's status shows.
    Duration::from_millis(millis.min().unwrap_or(if kind == Kind::RedisSentinel { 3000 } else { 10_000 }))
}

async fn announce_changes(operator: &Operator, stored: &Deployment, status: &DeploymentStatus) {
    let resource = stored.kind.resource();
    for now in &status.conditions {
        let before = condition(&stored.status.conditions, &now.type_);
        if before.map_or(now.type_ == READY, |before| before.reason != now.reason) {
            let is_good = (now.status == "True") != [MEMORY_PRESSURE, VOLUME_PRESSURE].contains(&now.type_.as_str());
            let level = if is_good || is_routine(&now.reason) { EventType::Normal } else { EventType::Warning };
            operator.announce(&resource, &stored.metadata, level, &now.reason, &now.message).await;
        }
    }
    for (before, now) in stored.status.shards.iter().zip(&status.shards).filter(|_| stored.status.formed) {
        if let Some(primary) = now.primary.as_ref().filter(|_| before.primary != now.primary) {
            let note = format!("{primary} is the primary of shard {}", now.name);
            operator.announce(&resource, &stored.metadata, EventType::Normal, "NewPrimary", &note).await;
        }
    }
}

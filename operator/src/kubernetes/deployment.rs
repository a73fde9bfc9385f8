//! One pass over a deployment: observe, plan, act, report.

use std::time::{Duration, Instant};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{core::ObjectMeta, runtime::events::EventType};
use russet_api::{
    ARCHIVING, AVAILABLE, CREDENTIALS_LOADED, Condition, Deployment, DeploymentStatus, FAULT_TOLERANT, FOLLOWING,
    Finding, Kind, MEMORY_PRESSURE, READY, VOLUME_PRESSURE, condition,
};
use russet_plan::{Plan, reason};

use super::{
    Blocked, Namespace, Operator,
    actor::{Actor, marks},
    in_place,
    memo::{Key, Memo},
    secrets, spec,
    survey::Survey,
    verify::{self, verify},
};

/// In case a watch has missed a change.
const MAX_LULL: Duration = Duration::from_secs(300);
const SECRET_CHECK: Duration = Duration::from_secs(30);

/// A pass that found nothing to do. Until an object changes, or the servers say something new, the API server need
/// not be asked again.
pub struct Lull {
    survey: Survey,
    verdict: Verdict,
    /// When the last trial restore had come due.
    trial_due: Option<String>,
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
    if verify::last_due(&lull.survey.deployment) != lull.trial_due {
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
            let others = earlier.iter().filter(|condition| condition.type_ != READY).cloned().map(unobserved);
            let conditions = [stamp(not_ready(&error))].into_iter().chain(others).collect();
            DeploymentStatus { conditions, observed_generation: generation, nodes: None, ..stored.status.clone() }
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
    let (deployment, refusal) = spec::in_force(namespace, stored).await?;
    let (survey, objects) = Survey::take(namespace, deployment, &operator.image).await?;
    let (world, mut plan) = survey.plan(memo).await?;
    let verdict = Verdict::of(&plan);
    let is_loaded = plan.findings.iter().any(|finding| finding.kind == CREDENTIALS_LOADED && finding.holds);
    if is_loaded && survey.credentials.refused_users.is_none() {
        plan.status.secret_versions.clone_from(&survey.secret_versions);
    }
    let trial_due = verify::last_due(&survey.deployment);
    let trial = verify(namespace, &survey.deployment).await;
    let overwritten = in_place::unfinished(namespace, &survey.deployment).await?;
    let is_being_restored = overwritten.as_ref().is_some_and(|finding| finding.reason == reason::RESTORING);
    // A Job's pods are not watched, and nothing tells when a quota that refused a Job has room again.
    let awaits_job = survey.job.is_some() || trial.is_pending || is_being_restored;
    let awaits_turn = plan.members.iter().any(|id| !survey.pods.contains_key(id));
    let is_idle = plan.steps.is_empty() && !awaits_job && !awaits_turn;
    if is_being_restored {
        plan.keep_still();
    }
    // A deployment that does not serve has something more urgent to say than that an edit is refused.
    let is_available = plan.findings.iter().any(|finding| finding.kind == AVAILABLE && finding.holds);
    let refusal = refusal.filter(|_| is_available || !survey.deployment.status.formed);
    let noted = [trial.finding, survey.credentials.flaw(), refusal, overwritten];
    noted.into_iter().flatten().for_each(|finding| plan.note(finding));
    if survey.deployment.is_paused() {
        plan.note_paused();
        return Ok(plan);
    }
    match (Actor { operator, namespace, survey: &survey, objects }).act(&world, &mut plan, &mut memo.applied).await {
        Err(error) => plan.note(not_ready(&error)),
        Ok(()) if is_idle => {
            let now = Instant::now();
            memo.lull = Some(Lull { survey, verdict, trial_due, since: now, secrets_checked: now }.into());
        }
        Ok(()) => {}
    }
    Ok(plan)
}

fn not_ready(error: &anyhow::Error) -> Finding {
    let reason = error.downcast_ref::<Blocked>().map_or(reason::STEP_FAILED, |blocked| blocked.reason);
    Finding::new(READY, false, reason, format!("{error:#}"))
}

/// A pass that could not ask the servers makes no claim about them.
fn unobserved(earlier: Condition) -> Condition {
    let claims = [AVAILABLE, ARCHIVING, CREDENTIALS_LOADED, FAULT_TOLERANT, FOLLOWING];
    if earlier.status != "True" || !claims.contains(&earlier.type_.as_str()) {
        return earlier;
    }
    Condition {
        status: "Unknown".into(),
        reason: "NotObserved".into(),
        message: "the servers cannot be asked; Ready says why".into(),
        last_transition_time: Time(Timestamp::now()),
        ..earlier
    }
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

//! Chooses the history and the plan for a target.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Archive, Error, Plan, Result, Target, Time, WritePosition, catalog::Depth};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

async fn candidates(archive: &Archive, deployment: Option<&str>) -> Result<Vec<String>> {
    let (all, location) = (archive.deployments().await?, archive.location());
    match deployment {
        _ if all.is_empty() => {
            Err(Error::Unrestorable(format!("{location} holds no backups{}", help_if_empty(&location))))
        }
        Some(name) if all.iter().any(|known| known == name) => Ok(vec![name.into()]),
        Some(name) => {
            Err(Error::Unrestorable(format!("{location} has no history '{name}'\nhelp: it has {}", all.join(", "))))
        }
        None => Ok(all),
    }
}

fn help_if_empty(location: &str) -> &'static str {
    if location.starts_with("s3://") {
        "\nhelp: if the archive was deleted from a versioned bucket, give --bucket-as-of a time before that"
    } else {
        ""
    }
}

/// The history that is named, or else the only one.
pub async fn find_history(archive: &Archive, deployment: Option<&str>) -> Result<String> {
    match &mut candidates(archive, deployment).await?[..] {
        [only] => Ok(std::mem::take(only)),
        several => Err(ambiguous(&archive.location(), &[], several)),
    }
}

/// Waits up to `wait` for the log to reach the target. Without `deployment`, exactly one history must fit.
pub async fn find_plan(
    archive: &Archive,
    deployment: Option<&str>,
    target: &Target,
    skips: &[WritePosition],
    wait: Duration,
) -> Result<Plan> {
    let (candidates, location, time) = (candidates(archive, deployment).await?, archive.location(), target.time());
    let started = Instant::now();
    let before = if let Target::Before(position) = target { Some(position) } else { None };
    let first = skips.iter().chain(before).map(|position| position.time.previous()).fold(time, Time::min);
    let mut depth = Depth::between(first, time);
    depth.offsets.extend(skips.iter().chain(before).map(|position| position.offset));
    let is_near = time <= Time::now().plus(wait) && depth.until().is_none();
    let may_wait = is_near && !archive.store.is_rewound();
    let mut announced = false;
    loop {
        let (mut plans, mut refusals, mut may_reach) = (Vec::new(), Vec::new(), false);
        let mut has_manifests = false;
        for name in &candidates {
            let history = archive.load_history(name, &depth).await?;
            may_reach |= history.may_reach(time);
            has_manifests |= !history.manifests.is_empty();
            match history.plan(target, skips) {
                Ok(plan) => plans.push(plan),
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
        // A damaged history may well be the one that "latest" means.
        if plans.len() > 1 || (*target == Target::Latest && candidates.len() > 1) {
            return Err(ambiguous(&location, &plans, &refusals));
        }
        match (plans.pop(), depth.from) {
            (Some(plan), _) => return Ok(plan),
            (None, None) if has_manifests => return Err(Error::Unrestorable(refusals.join("\n"))),
            // A store may go on listing the folders of deleted objects.
            (None, None) => return Err(Error::Unrestorable(refusals.join("\n") + help_if_empty(&location))),
            (None, _) if may_wait && may_reach && started.elapsed() < wait => {
                if !std::mem::replace(&mut announced, true) {
                    tracing::info!("waiting up to {wait:?} for the archived log to reach {time}");
                }
                sleep(POLL_INTERVAL).await;
            }
            (None, _) => depth.from = None,
        }
    }
}

fn ambiguous(location: &str, plans: &[Plan], refusals: &[String]) -> Error {
    let fitting = plans.iter().map(|plan| format!("'{}' can be restored to {}", plan.deployment, plan.time()));
    let lines: Vec<String> =
        fitting.chain(refusals.iter().filter_map(|text| Some(text.lines().next()?.into()))).collect();
    Error::Unrestorable(format!(
        "{location} has several histories:\n  {}\nhelp: choose one with --deployment-id",
        lines.join("\n  ")
    ))
}

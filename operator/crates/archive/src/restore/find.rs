//! Chooses the history and the plan for a target.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Archive, Error, Plan, Result, Target, Time, catalog::Depth};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Waits up to `wait` for the log to reach the target. Without `deployment`, exactly one history must fit.
pub async fn find_plan(archive: &Archive, deployment: Option<&str>, target: &Target, wait: Duration) -> Result<Plan> {
    let (all, location) = (archive.deployments().await?, archive.location());
    let candidates: Vec<&String> = all.iter().filter(|name| deployment.is_none_or(|wanted| wanted == *name)).collect();
    if candidates.is_empty() {
        return Err(Error::Unrestorable(match deployment.filter(|_| !all.is_empty()) {
            Some(name) => format!("{location} has no history '{name}'\nhelp: it has {}", all.join(", ")),
            None => format!("{location} holds no backups"),
        }));
    }
    let time = if let Target::Time(time) = target { *time } else { Time::MAX };
    let (started, may_wait) = (Instant::now(), time <= Time::now().plus(wait));
    let (mut depth, mut announced) = (Depth::SnapshotBefore(time), false);
    loop {
        let (mut plans, mut refusals, mut may_reach) = (Vec::new(), Vec::new(), false);
        for name in &candidates {
            let history = archive.load_history(name, depth).await?;
            may_reach |= history.may_reach(time);
            match history.plan(target) {
                Ok(plan) => plans.push(plan),
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
        // A damaged history may well be the one that "latest" means.
        if plans.len() > 1 || (*target == Target::Latest && candidates.len() > 1) {
            return Err(ambiguous(&location, &plans, &refusals));
        }
        match (plans.pop(), depth) {
            (Some(plan), _) => return Ok(plan),
            (None, Depth::Whole) => return Err(Error::Unrestorable(refusals.join("\n"))),
            (None, _) if may_wait && may_reach && started.elapsed() < wait => {
                if !std::mem::replace(&mut announced, true) {
                    tracing::info!("waiting up to {wait:?} for the archived log to reach {time}");
                }
                sleep(POLL_INTERVAL).await;
            }
            (None, _) => depth = Depth::Whole,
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

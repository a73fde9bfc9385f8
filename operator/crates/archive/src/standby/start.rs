//! The moment from which a standby's shard gets a copy, and whose writes it then needs.

use russet_resp::SlotSet;

use crate::{Archive, Error, History, Plan, Result, Source, Target, Time, catalog::Depth};

pub struct Start {
    pub plan: Plan,
    /// The sources that have any of the shard's slots, each with those.
    pub shares: Vec<(Source, SlotSet)>,
    /// A stock cluster is moving slots key by key, which its logs do not let anyone follow.
    pub is_migrating: bool,
}

/// The last moment that the archive has up to `limit`, or else its first.
pub async fn find(archive: &Archive, name: &str, slots: &SlotSet, limit: Time) -> Result<Start> {
    let depth = if limit == Time::MAX { Depth::latest() } else { Depth::between(limit, limit) };
    let mut history = archive.load_history(name, &depth).await?;
    let plan = match plan_up_to(&history, limit) {
        Ok(plan) => plan,
        Err(_) => {
            history = archive.history(name).await?;
            plan_up_to(&history, limit)?
        }
    };
    let mut shares = Vec::new();
    let mut is_migrating = false;
    for source in &plan.sources {
        if source.snapshot.cluster.is_none() && *slots != SlotSet::all() {
            return Err(Error::Usage(format!(
                "'{name}' is no cluster, and one of its writes may span slots, so its standby can have only one shard"
            )));
        }
        let said = history.ownership(&source.snapshot.shard, source.time);
        is_migrating |= said.is_some_and(|said| said.moving);
        let own = source.slots.as_ref().or(said.map(|said| &said.slots));
        let share = own.map_or(slots.clone(), |own| own.intersection(slots));
        if !share.is_empty() {
            shares.push((source.clone(), share));
        }
    }
    Ok(Start { plan, shares, is_migrating })
}

fn plan_up_to(history: &History, limit: Time) -> Result<Plan> {
    if let Ok(plan) = history.plan(&Target::Time(limit), &[])
        && limit != Time::MAX
    {
        return Ok(plan);
    }
    match history.plan(&Target::Latest, &[]) {
        latest if limit == Time::MAX => return latest,
        Ok(plan) if plan.time() <= limit => return Ok(plan),
        _ => {}
    }
    let windows = history.windows();
    let last = windows.iter().rfind(|window| window.from <= limit).map(|window| window.to.min(limit));
    history.plan(&Target::Time(last.or(windows.first().map(|window| window.from)).unwrap_or(limit)), &[])
}

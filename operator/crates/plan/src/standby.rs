//! A deployment that follows an archive or a cluster through feeders: whether it keeps up, and when it may be promoted.

use russet_api::{CUT_OVER, FOLLOWING, Finding, ReplicaOf};
use russet_protocol::{StandbyOrder, StandbyState};

use crate::{
    Server,
    members::Situation,
    obstacle::Obstacle,
    reason,
    settings::{follows_outside, outside_address, standby_order},
};

fn has_reached(server: &Server, order: StandbyOrder) -> bool {
    server.standby.as_ref().is_some_and(|progress| progress.state == StandbyState::Reached(order))
}

/// Whether it is to stop following. A replica that could take over must have the last write too.
pub(crate) fn is_due_for_promotion(now: &Situation) -> bool {
    let Some(order) = standby_order(now.deployment) else { return false };
    now.shards().all(|shard| {
        now.world.primary(shard).is_some_and(|(_, primary)| primary.linked)
            && now.world.servers_of(shard).all(|(_, server)| !server.linked || has_reached(server, order))
    })
}

/// Why the first shard that is not in step is not.
fn lag(now: &Situation, source: &str) -> Option<(&'static str, String)> {
    now.shards().find_map(|shard| {
        let Some((id, primary)) = now.world.primary(shard) else {
            return Some((reason::WAITING, format!("shard {shard} has no primary")));
        };
        let state = primary.standby.as_ref().filter(|_| primary.linked).map(|progress| &progress.state);
        let (reason, problem) = match (state, &primary.sync_error) {
            (Some(StandbyState::Following | StandbyState::Reached(_)), _) => return None,
            (Some(StandbyState::Behind), _) => ("Behind", format!("it is catching up with {source}")),
            (Some(StandbyState::Stalled(cause)), _) | (None, Some(cause)) => ("SyncFailing", cause.clone()),
            (None, None) => (reason::WAITING, format!("it is taking a copy from {source}")),
        };
        Some((reason, format!("{}: {problem}", now.name(id))))
    })
}

fn cluster_condition(now: &Situation, outside: &ReplicaOf) -> Finding {
    let source = format!("the cluster of {}", outside_address(outside));
    let lag = lag(now, &source);
    if now.deployment.spec.replica_of.is_none() {
        let cause = lag.map_or(format!("waiting for {source} to stop taking writes"), |(_, message)| message);
        let message = format!("{cause}; to cut over without its last writes, annotate {CUT_OVER}=now");
        return Finding::new(FOLLOWING, false, "CuttingOver", message);
    }
    match lag {
        Some((reason, message)) => Finding::new(FOLLOWING, false, reason, message),
        None => Finding::new(FOLLOWING, true, "InSync", format!("in sync with {source}")),
    }
}

/// `None` for a deployment that has no feeders.
pub(crate) fn condition(now: &Situation) -> Option<Finding> {
    if let Some(outside) = now.deployment.followed_cluster().filter(|_| follows_outside(now.deployment)) {
        return Some(cluster_condition(now, outside));
    }
    let standby = now.deployment.spec.standby_of.as_ref()?;
    let fails = |reason, message: String| Some(Finding::new(FOLLOWING, false, reason, message));
    if !follows_outside(now.deployment) {
        let has_cut_over = |shard| now.world.primary(shard).is_some_and(|(_, primary)| !primary.follows_outside);
        let was_promoted = now.deployment.status.conditions.iter().any(|it| it.reason == reason::PROMOTED);
        let is_promoted = was_promoted || (standby.promote_at.is_some() && now.shards().all(has_cut_over));
        return match &standby.promote_at {
            _ if is_promoted => fails(reason::PROMOTED, "it takes writes, and follows nothing".into()),
            Some(_) => fails(reason::PROMOTING, "it has its data, and its shards are cutting over".into()),
            None => fails("NotFollowed", "the volumes hold data of its own, which is kept".into()),
        };
    }
    match (lag(now, "the archive"), &standby.promote_at, standby_order(now.deployment)) {
        (Some((reason, message)), ..) => fails(reason, message),
        (None, _, Some(StandbyOrder::Switch)) => {
            fails(reason::PROMOTING, "waiting for the archive to show that the source is readOnly".into())
        }
        (None, Some(moment), _) => fails(reason::PROMOTING, format!("applying the archive, to stop at {moment}")),
        (None, None, _) => {
            let behind = standby.delay.as_ref().map(|delay| format!(", {delay} behind")).unwrap_or_default();
            Some(Finding::new(FOLLOWING, true, "InSync", format!("in step with {}{behind}", standby.source)))
        }
    }
}

/// A standby that is not in step is not Ready.
pub(crate) fn obstacle(now: &Situation) -> Option<Obstacle> {
    let finding = condition(now).filter(|it| !it.holds && ![reason::PROMOTED, "NotFollowed"].contains(&it.reason))?;
    Some(Obstacle::new(finding.reason, finding.message))
}

//! The conditions beside Ready and FaultTolerant.

use russet_api::{AVAILABLE, CREDENTIALS_LOADED, FOLLOWING, Finding, MEMORY_PRESSURE, VOLUME_PRESSURE};

use crate::{
    Server, archiving, durability,
    members::Situation,
    reason,
    report::listed,
    settings::{follows_outside, outside_address, standby_order},
    standby,
};

/// Rewriting the log needs room for another copy of the data.
const MAX_VOLUME_USE: f64 = 0.8;

pub(crate) fn all(now: &Situation) -> impl Iterator<Item = Finding> {
    let always = [available(now), credentials(now), memory_pressure(now)];
    let others = [
        volume_pressure(now),
        archiving::archiving(now),
        archiving::mirrored(now),
        archiving::verified(now),
        following(now),
        standby::condition(now),
        durability::condition(now),
    ];
    always.into_iter().chain(others.into_iter().flatten())
}

fn names(now: &Situation, is_meant: impl Fn(&Server) -> bool) -> Option<String> {
    listed(now.world.servers().filter(|(_, server)| is_meant(server)).map(|(id, _)| now.name(id)))
}

fn available(now: &Situation) -> Finding {
    let serves = now.world.covers_all_slots(now.shards());
    let headless = now.shards().filter(|shard| !serves && now.world.primary(*shard).is_none());
    if let Some(shards) = listed(headless.map(|shard| shard.to_string())) {
        return Finding::new(AVAILABLE, false, "NoPrimary", format!("no primary serves shard {shards}"));
    }
    let primaries = |is_meant: fn(&Server) -> bool| {
        let all = now.shards().filter_map(|shard| now.world.primary(shard));
        listed(all.filter(|(_, server)| is_meant(server)).map(|(id, _)| now.name(id)))
    };
    if let Some(names) = primaries(|server| server.is_cut_off) {
        return Finding::new(AVAILABLE, false, reason::NO_MAJORITY, format!("too few voters confirm {names}"));
    }
    let short =
        now.shards().filter(|shard| now.world.primary(*shard).is_some() && durability::lacks_copies(now, *shard));
    if let Some(shards) = listed(short.map(|shard| shard.to_string())) {
        let message = format!("fewer servers than spec.minCopies are in sync in shard {shards}");
        return Finding::new(AVAILABLE, false, "TooFewCopies", message);
    }
    match primaries(|server| server.is_volume_failing) {
        Some(names) => {
            Finding::new(AVAILABLE, false, reason::VOLUME_FAILING, format!("no write can be kept on {names}"))
        }
        None => Finding::new(AVAILABLE, true, "Serving", "every shard that holds data has a primary"),
    }
}

fn credentials(now: &Situation) -> Finding {
    let refusal = now.world.answering().find_map(|(id, server)| Some((id, server.credentials_error.as_ref()?)));
    if let Some((id, cause)) = refusal {
        return Finding::new(CREDENTIALS_LOADED, false, "CredentialsRefused", format!("{}: {cause}", now.name(id)));
    }
    let has_them = |id| now.world.server(id).is_some_and(|server| server.credentials == now.world.credentials);
    match listed(now.members.iter().filter(|id| !has_them(**id)).map(|id| now.name(*id))) {
        Some(names) => Finding::new(CREDENTIALS_LOADED, false, reason::WAITING, format!("not yet seen on {names}")),
        None => Finding::new(CREDENTIALS_LOADED, true, "Loaded", "every node has what the Secrets hold"),
    }
}

fn memory_pressure(now: &Situation) -> Finding {
    if now.deployment.spec.memory.policy.evicts_any_key() {
        return Finding::new(MEMORY_PRESSURE, false, "Evicting", "a full server evicts keys");
    }
    match names(now, |server| server.memory.max > 0 && server.memory.used > server.memory.max / 10 * 9) {
        Some(names) => Finding::new(MEMORY_PRESSURE, true, "NearlyFull", format!("above 90% of maxmemory: {names}")),
        None => Finding::new(MEMORY_PRESSURE, false, "EnoughMemory", "no server is above 90% of maxmemory"),
    }
}

fn volume_pressure(now: &Situation) -> Option<Finding> {
    now.deployment.spec.persistence.enabled.then(|| match names(now, |server| server.volume_use > MAX_VOLUME_USE) {
        Some(names) => Finding::new(VOLUME_PRESSURE, true, "NearlyFull", format!("volume over 80% full: {names}")),
        None => Finding::new(VOLUME_PRESSURE, false, "EnoughRoom", "no volume is over 80% full"),
    })
}

fn following(now: &Situation) -> Option<Finding> {
    let outside =
        outside_address(now.deployment.spec.replica_of.as_ref().filter(|_| standby_order(now.deployment).is_none())?);
    let (holds, reason, message) = match now.world.primary(0).map(|(_, server)| server) {
        _ if !follows_outside(now.deployment) => {
            (false, "NotFollowed", "the volumes already held data, which was kept".into())
        }
        Some(primary) if primary.follows_outside && primary.linked => {
            (true, "InSync", format!("in sync with {outside}"))
        }
        Some(Server { sync_error: Some(cause), .. }) => (false, "SyncFailing", format!("{outside}: {cause}")),
        _ => (false, reason::WAITING, format!("not in sync with {outside}")),
    };
    Some(Finding::new(FOLLOWING, holds, reason, message))
}

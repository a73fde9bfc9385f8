//! Whether a write that is acknowledged now would outlive any single fault.

use russet_api::{DURABLE, Finding};
use russet_protocol::Durability;

use crate::{members::Situation, reason, report::listed, settings::follows_outside};

/// `None` for a deployment that does not ask for it.
pub(crate) fn condition(now: &Situation) -> Option<Finding> {
    let spec = &now.deployment.spec;
    let has_replicas = now.topology.replicas > 0;
    if !spec.is_synchronous() || follows_outside(now.deployment) || !(has_replicas || spec.persistence.enabled) {
        return None;
    }
    let fails = |reason, message: String| Some(Finding::new(DURABLE, false, reason, message));
    let names = |durability: Option<Durability>| {
        let servers = now.world.servers().filter(|(_, server)| server.durability == durability);
        listed(servers.map(|(id, _)| now.name(id)))
    };
    let shards =
        |is_meant: &dyn Fn(u16) -> bool| listed(now.shards().filter(|it| is_meant(*it)).map(|it| it.to_string()));
    if let Some(names) = names(None) {
        return fails("ImageTooOld", format!("the image of {names} cannot commit writes; set a newer spec.image"));
    }
    if let Some(names) = names(Some(Durability::Asynchronous)) {
        return fails(reason::UPDATING, format!("writes are not committed until these restart: {names}"));
    }
    if let Some(shards) = shards(&|shard| now.world.primary(shard).is_none()) {
        return fails(reason::WAITING, format!("no primary serves shard {shards}"));
    }
    if !has_replicas {
        let message = "each write is on its server's volume before it is acknowledged; there is no second copy";
        return Some(Finding::new(DURABLE, true, "OnVolume", message));
    }
    if let Some(shards) = shards(&|shard| copies_in_sync(now, shard) < 2) {
        return fails("SingleCopy", format!("no replica is in sync in shard {shards}"));
    }
    Some(Finding::new(DURABLE, true, "Replicated", "each write is on two servers or more before it is acknowledged"))
}

/// A shard that refuses writes by `spec.minCopies`.
pub(crate) fn lacks_copies(now: &Situation, shard: u16) -> bool {
    now.deployment.spec.min_copies.is_some_and(|least| copies_in_sync(now, shard) < usize::from(least))
}

fn copies_in_sync(now: &Situation, shard: u16) -> usize {
    now.world.servers_of(shard).filter(|(_, server)| server.is_in_sync()).count()
}

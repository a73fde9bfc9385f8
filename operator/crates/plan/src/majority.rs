//! Whether the nodes can elect a primary, and the way out when they cannot.

use russet_api::{TAKE_OVER, Takeover};

use crate::{
    NodeId, Server, Step, councils::votes_as_a_whole, members::Situation, obstacle::Obstacle, reason, report::listed,
};

/// The shards that hold data, and have no primary that takes writes.
fn stuck(now: &Situation) -> Vec<u16> {
    let is_served = now.world.covers_all_slots(now.shards());
    let is_stuck = |shard: &u16| now.world.primary(*shard).map_or(!is_served, |(_, primary)| primary.is_cut_off);
    now.shards().filter(is_stuck).collect()
}

/// Whether these servers hold data, and each that does says that it hears from no more than half of its voters.
fn lack_majority<'a>(servers: impl Iterator<Item = (NodeId, &'a Server)>) -> bool {
    let mut witnesses = servers.filter(|(_, server)| !server.is_empty()).peekable();
    witnesses.peek().is_some() && witnesses.all(|(_, server)| !server.has_majority)
}

/// What cannot happen for want of a majority.
fn lost(now: &Situation) -> Option<String> {
    if lack_majority(now.world.servers()) {
        return Some("no shard can fail over".into());
    }
    if votes_as_a_whole(now.shards().count()) {
        return None;
    }
    let shards = now.shards().filter(|shard| lack_majority(now.world.servers_of(*shard)));
    listed(shards.map(|shard| shard.to_string())).map(|shards| format!("shard {shards} cannot fail over"))
}

pub(crate) fn obstacle(now: &Situation) -> Option<Obstacle> {
    let silent = now.members.iter().filter(|id| now.world.server(**id).is_none());
    let silent = listed(silent.map(|id| now.name(*id))).filter(|_| now.deployment.status.formed)?;
    let mut message = format!("the majority is lost, so {}; bring back {silent}", lost(now)?);
    let has_copy = |shard: &u16| now.world.servers_of(*shard).any(|(_, server)| !server.is_empty());
    if stuck(now).iter().any(has_copy) {
        message += &format!(
            ", or if they are down and the writes that only they had may go, run: russet failover {} --force",
            now.deployment.reference()
        );
        message.extend(now.deployment.metadata.namespace.iter().map(|namespace| format!(" -n {namespace}")));
    }
    Some(Obstacle::new(reason::NO_MAJORITY, message))
}

/// For the annotation that `russet failover --force` sets: the steps, and the record by which it acts once.
pub(crate) fn takeovers(now: &Situation) -> (Vec<Step>, Option<Takeover>) {
    let Some(request) = now.deployment.annotation(TAKE_OVER) else { return Default::default() };
    if let Some(done) = now.deployment.status.taken_over.as_ref().filter(|done| done.request == request) {
        return (Vec::new(), Some(done.clone()));
    }
    let scope = request.split_once('@').map_or(request, |(scope, _)| scope);
    let chosen: Vec<_> = stuck(now).into_iter().filter_map(|shard| leader(now, shard, scope)).collect();
    let record = Takeover { request: request.into(), pods: chosen.iter().map(|id| now.name(*id)).collect() };
    (chosen.into_iter().map(|node| Step::TakeOver { node }).collect(), Some(record))
}

/// The shard's primary if that still answers, and otherwise its fullest copy.
fn leader(now: &Situation, shard: u16, scope: &str) -> Option<NodeId> {
    let is_asked = |id: NodeId| scope == "all" || scope == shard.to_string() || scope == now.name(id);
    // Such a replica has a primary that only the operator cannot reach, or will soon be elected.
    if now.world.servers_of(shard).any(|(_, server)| server.is_in_sync() && server.has_majority) {
        return None;
    }
    if let Some((primary, _)) = now.world.primary(shard) {
        return is_asked(primary).then_some(primary);
    }
    let copies = now.world.servers_of(shard).filter(|(id, server)| is_asked(*id) && !server.is_empty());
    copies.max_by_key(|(_, server)| (server.epoch, server.offset)).map(|(id, _)| id)
}

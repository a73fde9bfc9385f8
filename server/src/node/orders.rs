//! CLUSTER FAILOVER and SENTINEL FAILOVER reply once the primary has changed, or with the reason why it has not.

use super::{
    cluster::Cluster,
    parts::{Node, Parts},
};
use crate::session::clients::{Order, Wait};
use russet_commands::{
    Error, Outcome,
    args::{Args, owned},
    require,
};

/// Past the time for which any order stands, and the handover that it may have begun.
const PATIENCE_MILLIS: u64 = 15_000;
const NO_MAJORITY: Error = Error::fixed(
    "NOQUORUM No election can be won, as half of the voters or more cannot be reached. To go on without them, \
     use russet failover --force, or CLUSTER FAILOVER TAKEOVER in a cluster.",
);

const NOT_IN_TIME: Error = Error::fixed(
    "ERR The failover has not happened. The primary did not hand over in time, as while it runs a script or holds \
     writes for a restore, or too few voters answered. Try again when that is over.",
);

pub fn check_election_is_possible(node: &Node) -> Outcome {
    let can_elect = |cluster: &Cluster| cluster.primary().is_none_or(|primary| cluster.members.can_elect(primary));
    if node.cluster.as_ref().is_none_or(can_elect) { Ok(()) } else { Err(NO_MAJORITY) }
}

/// The order to replace the present primary on the bus.
pub fn order_on_bus(node: &Node) -> Order {
    Order::Epoch(node.cluster.as_ref().and_then(Cluster::primary).map_or(0, |primary| primary.epoch()))
}

pub fn check_can_await_order(cx: &Parts) -> Outcome {
    require!(cx.can_wait(), "ERR A failover cannot be ordered in a transaction or a script, which cannot wait for it");
    Ok(())
}

pub fn await_order(cx: &mut Parts, order: Order, request: &Args) -> Outcome {
    match outcome_of(cx.node, &order) {
        Some(outcome) => outcome.map(|()| cx.core.reply.ok()),
        None => Ok(cx.sessions.block(cx.core, Wait::Failover(order), PATIENCE_MILLIS, owned(request))),
    }
}

/// `None` while it may still happen.
pub fn outcome_of(node: &Node, order: &Order) -> Option<Outcome> {
    let (has_happened, is_open) = match order {
        Order::Watched(name, epoch) => {
            let group = node.sentinel.as_ref().and_then(|watch| watch.config.machine.groups.get(name));
            group.map_or((false, false), |group| (group.config_epoch > *epoch, group.is_failing_over()))
        }
        Order::Epoch(epoch) => {
            let cluster = node.cluster.as_ref()?;
            let members = &cluster.members;
            let primary = cluster.primary()?;
            let is_chosen = members.me.witness || members.me.is_primary();
            (primary.epoch() > *epoch && is_chosen, members.is_order_open(primary))
        }
    };
    if has_happened { Some(Ok(())) } else { (!is_open).then(|| Err(order_failure(node))) }
}

pub fn order_failure(node: &Node) -> Error {
    check_election_is_possible(node).err().unwrap_or(NOT_IN_TIME)
}

//! Ending clients' waits: at their deadlines, when what they wait for has happened, and when it no longer can.

use super::{
    cluster::{Cluster, redirect},
    orders::{order_failure, outcome_of},
    parts::Parts,
};
use crate::session::clients::{Blocked, ClientKey, Scope, State, Wait};
use russet_commands::{Error, args::borrowed};
use russet_quorum::cluster::Mark;
use russet_resp::key_slot;

/// Ends the waits whose time is up, and those whose condition now holds.
pub fn end_due_waits(cx: &mut Parts) {
    while let Some((deadline, client)) = cx.sessions.blocking.next_deadline()
        && deadline <= cx.core.clock.millis()
    {
        end_wait(cx, client, None);
    }
    let over: Vec<_> = cx.sessions.blocking.polled().iter().copied().filter(|client| is_over(cx, *client)).collect();
    for client in over {
        end_wait(cx, client, None);
    }
}

fn is_over(cx: &Parts, client: ClientKey) -> bool {
    let client = &cx.sessions.clients[client];
    match client.blocked.as_ref().map(|blocked| &blocked.wait) {
        Some(Wait::Durable { replicas, local }) => is_durable(cx, client.write_offset, *replicas, *local),
        Some(Wait::Freed) => cx.core.db.garbage.is_empty() && cx.core.background.unfreed_objects() == 0,
        Some(Wait::Agreement { slot, owner }) => {
            cx.node.cluster.as_ref().is_none_or(|cluster| is_agreed(cluster, *slot, owner.as_deref()))
        }
        Some(Wait::Failover(order)) => outcome_of(cx.node, order).is_some(),
        Some(Wait::Keys { .. } | Wait::Moment { .. }) | None => false,
    }
}

/// Whether a SETSLOT would outlive a failover, and shows in this node's view.
fn is_agreed(Cluster { members, .. }: &Cluster, slot: u16, owner: Option<&str>) -> bool {
    members.is_committed(&members.me)
        && owner.is_none_or(|owner| members.owner_of(slot).is_some_and(|it| it.id == owner))
}

/// `local` is present for WAITAOF, and says whether this node's own AOF must have the offset too.
pub(super) fn is_durable(cx: &Parts, offset: u64, replicas: usize, local: Option<bool>) -> bool {
    let copies = cx.node.followers.copies_of(&cx.sessions.clients, offset, local.is_some());
    copies >= replicas && (local != Some(true) || cx.persistence.fsynced() >= Some(offset))
}

/// The reply to WAIT, or with `on_disk` to WAITAOF.
pub(super) fn reply_durability(cx: &mut Parts, on_disk: bool) {
    let offset = cx.client().write_offset;
    if on_disk {
        cx.core.reply.array(2);
        cx.core.reply.flag(cx.persistence.fsynced() >= Some(offset));
    }
    cx.core.reply.count(cx.node.followers.copies_of(&cx.sessions.clients, offset, on_disk));
}

/// Ends a wait with an error, or else with the reply to a timeout. Returns whether the client was waiting.
pub fn end_wait(cx: &mut Parts, client: ClientKey, error: Option<&Error>) -> bool {
    let Some(blocked) = cx.sessions.blocking.unblock(&mut cx.sessions.clients, client, cx.core.clock.millis()) else {
        return false;
    };
    let previous = cx.sessions.clients.switch_to(cx.core, client);
    match (error, &blocked.wait) {
        _ if cx.client().is(State::REPLY_OFF) => {}
        // The command itself is done, whatever ends the wait.
        (_, Wait::Freed | Wait::Agreement { .. }) => cx.core.reply.ok(),
        (Some(error), _) => cx.core.reply_error(error),
        (None, Wait::Failover(order)) => match outcome_of(cx.node, order) {
            Some(Ok(())) => cx.core.reply.ok(),
            _ => cx.core.reply_error(&order_failure(cx.node)),
        },
        (None, Wait::Moment { answer }) => cx.core.reply.bulk(answer),
        (None, Wait::Keys { .. }) => cx.core.reply.null_array(),
        (None, Wait::Durable { local, .. }) => reply_durability(cx, local.is_some()),
    }
    let request = borrowed(&blocked.request);
    if let Ok(row) = cx.core.table.lookup(&request) {
        cx.sessions.record_call(cx.core, row, &request, 0, error.is_some());
    }
    cx.sessions.clients.switch_back(cx.core, previous);
    true
}

pub(super) fn end_all_waits(cx: &mut Parts, error: &Error) {
    for client in cx.sessions.clients.connected() {
        end_wait(cx, client, Some(error));
    }
}

/// Redirects clients that wait for keys which this node no longer serves, and ends such subscriptions.
pub(super) fn end_waits_on_lost_slots(cx: &mut Parts) {
    for key in cx.sessions.clients.connected() {
        if let Some(error) = redirect_for_wait(cx, key) {
            end_wait(cx, key, Some(&error));
        }
        let Some(cluster) = &cx.node.cluster else { return };
        let clients = &mut cx.sessions.clients;
        for channel in clients[key].subscriptions_in(Scope::Shard) {
            if cluster.routes.shard().contains(key_slot(&channel)) {
                continue;
            }
            cx.sessions.channels.unsubscribe(clients, key, Scope::Shard, &channel);
            let left = clients[key].subscription_count(Scope::Shard);
            clients.push_to(cx.core, key, |reply| {
                reply.push(3);
                reply.field("sunsubscribe").bulk(channel);
                reply.count(left);
            });
        }
    }
}

fn redirect_for_wait(cx: &Parts, key: ClientKey) -> Option<Error> {
    let members = &cx.node.cluster.as_ref()?.members;
    let client = &cx.sessions.clients[key];
    let Some(Blocked { wait: Wait::Keys { keys, .. }, .. }) = client.blocked.as_deref() else { return None };
    let slot = key_slot(keys.first()?);
    let owner = members.owner_of(slot)?;
    if owner.id == members.me.id || matches!(members.me.mark(slot), Some(Mark::Importing(_))) {
        return None;
    }
    Some(redirect(client, "MOVED", slot, owner))
}

//! Publishing, which also reaches replicas and peers.

use super::sentinel::receive_hello;
use crate::{
    node::{
        cluster::LONGEST_PUBLICATION,
        parts::{Handler, Parts},
    },
    session::clients::Scope,
};
use russet_commands::{Outcome, args::Args, commands, require};

commands! {
    Handler:
    "publish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], [] => |cx, args| publish(cx, args, Scope::Channel);
    "spublish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], [key(1, NOT_KEY)]
        => |cx, args| publish(cx, args, Scope::Shard);
}

fn publish(cx: &mut Parts, args: &Args, scope: Scope) -> Outcome {
    if cx.node.sentinel.is_some() {
        return receive_hello(cx, args);
    }
    let channel = args[1];
    let message = args[2];
    let goes_by_bus = cx.core.settings.cluster_enabled && scope == Scope::Channel;
    let is_for_peers = goes_by_bus && !cx.core.request.is_applying();
    require!(
        !is_for_peers || channel.len() + message.len() <= LONGEST_PUBLICATION,
        "ERR A message to a whole cluster must be under 32 MiB; use SPUBLISH for a longer one"
    );
    let count = cx.sessions.publish(cx.core, scope, channel, message);
    if is_for_peers && let Some(cluster) = &mut cx.node.cluster {
        cluster.publish(channel, message);
    }
    // Only replicas' subscribers need it, so without them it stays out of the AOF and the archive.
    if !goes_by_bus && cx.node.followers.has_replicas(&cx.sessions.clients) {
        cx.core.effects.log(args);
    }
    Ok(cx.core.reply.count(count))
}

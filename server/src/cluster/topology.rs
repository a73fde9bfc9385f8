//! The CLUSTER subcommands that describe the cluster.

use super::{Cluster, commands::cluster, node::derived_id, record::Record};
use crate::{
    args::{Args, excerpt, text},
    engine::Engine,
    error::{Outcome, error, require},
    table::commands,
};
use russet_resp::{Reply, SlotSet};

commands! {
    "cluster|info", 2, [LOADING STALE], [] => info;
    "cluster|myid", 2, [LOADING STALE], [] => |cx, _| Ok(cx.reply.bulk(cluster(cx)?.members.me.id.clone()));
    "cluster|myshardid", 2, [LOADING STALE], [] => shard_id;
    "cluster|nodes", 2, [LOADING STALE], [] => nodes;
    "cluster|replicas", 3, [ADMIN LOADING STALE], [] => replicas;
    "cluster|shards", 2, [LOADING STALE], [] => shards;
    "cluster|slaves", 3, [ADMIN LOADING STALE], [] => replicas;
    "cluster|slots", 2, [LOADING STALE], [] => slots;
}

/// Builds a reply from the cluster's state and the time.
fn describe(cx: &mut Engine, write: impl FnOnce(&mut Reply, &Cluster, u64)) -> Outcome {
    cluster(cx)?;
    Ok(cx.cluster.iter().zip([write]).for_each(|(cluster, write)| write(&mut cx.reply, cluster, cx.clock.millis())))
}

fn info(cx: &mut Engine, _: &Args) -> Outcome {
    let needs_all = cx.settings.require_full_coverage;
    describe(cx, |reply, cluster, now| {
        let count = |up: bool| {
            cluster
                .ownership
                .iter()
                .filter(|(id, _)| cluster.members.is_up(id, now) == up)
                .map(|(_, slots)| slots.len())
                .sum::<usize>()
        };
        let state = if cluster.is_covered || !needs_all { "ok" } else { "fail" };
        let fields = [
            ("slots_assigned", count(true) + count(false)),
            ("slots_ok", count(true)),
            ("slots_pfail", count(false)),
            ("slots_fail", 0),
            ("known_nodes", cluster.members.records().count()),
            ("size", cluster.ownership.values().filter(|slots| !slots.is_empty()).count()),
            ("current_epoch", cluster.members.current_epoch() as usize),
            ("my_epoch", cluster.leader().epoch() as usize),
        ];
        reply.text(fields.iter().fold(format!("cluster_state:{state}\r\n"), |text, (name, value)| {
            format!("{text}cluster_{name}:{value}\r\n")
        }));
    })
}

fn shard_id(cx: &mut Engine, _: &Args) -> Outcome {
    let (settings, leader) = (&cx.settings, cluster(cx)?.leader());
    let id = derived_id(
        &settings.deployment_id,
        &format!("shard/{}", if settings.is_managed() { &leader.shard } else { &leader.id }),
    );
    Ok(cx.reply.bulk(id))
}

fn node_line(cx: &Engine, cluster: &Cluster, node: &Record) -> String {
    let (members, now, contact) = (&cluster.members, cx.clock.millis(), &node.contact);
    let (is_up, role) = (members.is_up(&node.id, now), if node.follows().is_some() { "slave" } else { "master" });
    let flags =
        format!("{}{role}{}", if node.id == members.me.id { "myself," } else { "" }, if is_up { "" } else { ",fail?" });
    let heard = members
        .peers
        .get(&node.id)
        .and_then(|peer| peer.heard_at)
        .map_or(0, |time| cx.clock.unix_millis() - (now - time));
    let epoch = node.follows().and_then(|id| members.record(id)).unwrap_or(node).epoch();
    let slots = cluster.ownership.get(&node.id).map(SlotSet::to_string).unwrap_or_default().replace(',', " ");
    let hostname =
        if contact.announced_hostname.is_empty() { String::new() } else { format!(",{}", contact.announced_hostname) };
    let address = format!("{}:{}@{}{hostname}", contact.client_host(), contact.client_port(), contact.bus_port);
    let link = if is_up { "connected" } else { "disconnected" };
    format!("{} {address} {flags} {} 0 {heard} {epoch} {link} {slots}", node.id, node.follows().unwrap_or("-"))
        .trim_end()
        .into()
}

fn nodes(cx: &mut Engine, _: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let lines: String = cluster.members.records().map(|node| node_line(cx, cluster, node) + "\n").collect();
    Ok(cx.reply.text(lines))
}

fn replicas(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let primary =
        cluster.members.record(&text(args[2])).ok_or_else(|| error!("ERR Unknown node {}", excerpt(args[2])))?;
    require!(primary.follows().is_none(), "ERR The specified node is not a master");
    let lines: Vec<_> = cluster.members.replicas_of(&primary.id).map(|node| node_line(cx, cluster, node)).collect();
    Ok(cx.reply.bulks(lines))
}

fn slots(cx: &mut Engine, _: &Args) -> Outcome {
    describe(cx, |reply, Cluster { members, ownership, .. }, now| {
        let mut ranges: Vec<_> =
            ownership.iter().flat_map(|(id, slots)| slots.ranges().into_iter().map(move |range| (range, id))).collect();
        ranges.sort_by_key(|(range, _)| *range.start());
        reply.array(ranges.len());
        for (range, id) in ranges {
            let usable = members
                .replicas_of(id)
                .filter(|node| members.is_up(&node.id, now) && members.status_of(&node.id).has_data);
            let nodes: Vec<_> = members.record(id).into_iter().chain(usable).collect();
            reply.array(2 + nodes.len());
            [range.start(), range.end()].into_iter().for_each(|slot| reply.integer((*slot).into()));
            for node in nodes {
                reply.array(4);
                reply.field(node.contact.client_host()).integer(node.contact.client_port().into());
                reply.field(&node.id).map(0);
            }
        }
    })
}

fn shards(cx: &mut Engine, _: &Args) -> Outcome {
    describe(cx, |reply, Cluster { members, ownership, .. }, now| {
        reply.array(ownership.len());
        for (id, slots) in ownership {
            let (ranges, nodes): (_, Vec<_>) =
                (slots.ranges(), members.record(id).into_iter().chain(members.replicas_of(id)).collect());
            reply.map(2);
            reply.field("slots").array(ranges.len() * 2);
            ranges.iter().flat_map(|range| [range.start(), range.end()]).for_each(|slot| reply.integer((*slot).into()));
            reply.field("nodes").array(nodes.len());
            for Record { id: node, contact, .. } in nodes {
                let status = members.status_of(node);
                reply.map(7);
                reply.field("id").bulk(node);
                reply.field("port").integer(contact.client_port().into());
                reply.field("ip").bulk(if contact.announced_ip.is_empty() {
                    &contact.host
                } else {
                    &contact.announced_ip
                });
                reply.field("endpoint").bulk(contact.client_host());
                reply.field("role").bulk(if node == id { "master" } else { "replica" });
                reply.field("replication-offset").integer(status.offset as i64);
                reply.field("health").bulk(if !members.is_up(node, now) {
                    "fail"
                } else if status.has_data {
                    "online"
                } else {
                    "loading"
                });
            }
        }
    })
}

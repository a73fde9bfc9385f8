//! The CLUSTER subcommands that describe the cluster.

use super::guards::{cluster, node};
use crate::node::{
    cluster::{Cluster, derived_id},
    parts::{Handler, Parts},
};
use russet_commands::{Outcome, args::Args, commands, require};
use russet_quorum::cluster::{Mark, Membership, Record};
use russet_resp::{Reply, SlotSet};

commands! {
    Handler:
    "cluster|count-failure-reports", 3, [ADMIN STALE], [] => failure_reports;
    "cluster|info", 2, [LOADING STALE], [] => info;
    "cluster|links", 2, [LOADING STALE], [] => links;
    "cluster|myid", 2, [LOADING STALE], [] => |cx, _| Ok(cx.core.reply.bulk(cluster(cx)?.members.me.id.clone()));
    "cluster|myshardid", 2, [LOADING STALE], [] => shard_id;
    "cluster|nodes", 2, [LOADING STALE], [] => nodes;
    "cluster|replicas", 3, [ADMIN LOADING STALE], [] => replicas;
    "cluster|shards", 2, [LOADING STALE], [] => shards;
    "cluster|slaves", 3, [ADMIN LOADING STALE], [] => replicas;
    "cluster|slots", 2, [LOADING STALE], [] => slots;
}

/// Builds a reply from the cluster's state, and whether the client uses TLS.
fn describe(cx: &mut Parts, write: impl FnOnce(&mut Reply, &Cluster, bool)) -> Outcome {
    let tls = cluster(cx).map(|_| cx.client().uses_tls())?;
    if let Some(cluster) = &cx.node.cluster {
        write(&mut cx.core.reply, cluster, tls);
    }
    Ok(())
}

fn failure_reports(cx: &mut Parts, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    Ok(cx.core.reply.count(cluster.members.failure_reports(&node(cluster, args[2])?.id)))
}

fn info(cx: &mut Parts, _: &Args) -> Outcome {
    let is_cut_off = cx.lacks_lease();
    describe(cx, |reply, Cluster { members, routes, bus, .. }, _| {
        let count = |test: &dyn Fn(&str) -> bool| {
            members.ownership.iter().filter(|(id, _)| test(id)).map(|(_, slots)| slots.len() as u64).sum::<u64>()
        };
        let assigned = count(&|_| true);
        let silent = count(&|id| members.is_suspect(id));
        let failed = count(&|id| members.has_failed(id));
        let fields = [
            ("slots_assigned", assigned),
            ("slots_ok", assigned - silent),
            ("slots_pfail", silent - failed),
            ("slots_fail", failed),
            ("known_nodes", members.records().filter(|node| !node.witness).count() as u64),
            ("size", members.ownership.values().filter(|slots| !slots.is_empty()).count() as u64),
            ("current_epoch", members.current_epoch()),
            ("my_epoch", members.leader().unwrap_or(&members.me).epoch()),
            ("stats_messages_sent", bus.counts().sent),
            ("stats_messages_received", bus.counts().received),
            ("stats_bytes_sent", bus.bytes_sent()),
            ("stats_publications_dropped", bus.counts().dropped_publications),
        ];
        let state = if routes.is_down() || is_cut_off || assigned == 0 { "fail" } else { "ok" };
        reply.text(fields.iter().fold(format!("cluster_state:{state}\r\n"), |text, (name, value)| {
            format!("{text}cluster_{name}:{value}\r\n")
        }));
    })
}

fn links(cx: &mut Parts, _: &Args) -> Outcome {
    describe(cx, |reply, Cluster { members, bus, .. }, _| {
        let links: Vec<_> = members.peers.keys().flat_map(|id| bus.links_to(id).map(move |link| (id, link))).collect();
        reply.array(links.len());
        for (id, link) in links {
            reply.map(6);
            reply.field("direction").bulk(if link.dialled.is_some() { "to" } else { "from" });
            reply.field("node").bulk(id);
            reply.field("create-time").integer(link.opened as i64);
            reply.field("events").bulk(if link.queued_bytes() > 0 { "rw" } else { "r" });
            reply.field("send-buffer-allocated").count(link.queued_bytes());
            reply.field("send-buffer-used").count(link.queued_bytes());
        }
    })
}

fn shard_id(cx: &mut Parts, _: &Args) -> Outcome {
    let id = derived_id(&cx.core.settings.deployment_id, &format!("shard/{}", cluster(cx)?.members.me.shard));
    Ok(cx.core.reply.bulk(id))
}

/// Its slots, and for this node itself those that are moving key by key.
fn slot_words(members: &Membership, node: &Record) -> String {
    let owned = members.ownership.get(&node.id).map(SlotSet::to_string).unwrap_or_default().replace(',', " ");
    if node.id != members.me.id {
        return owned;
    }
    let marks = node.claim.iter().flat_map(|claim| &claim.marks);
    let word = |(slot, mark): (&u16, &Mark)| match mark {
        Mark::Migrating(shard) => Some(format!(" [{slot}->-{}]", members.leader_of(shard)?.id)),
        Mark::Importing(shard) => Some(format!(" [{slot}-<-{}]", members.leader_of(shard)?.id)),
        Mark::Stranded => None,
    };
    (owned + &marks.filter_map(word).collect::<String>()).trim_start().into()
}

fn node_line(cx: &Parts, Cluster { members, bus, .. }: &Cluster, node: &Record) -> String {
    let contact = &node.contact;
    let is_me = node.id == members.me.id;
    // A node that has no role yet, or has been deposed without knowing it, will follow its shard's primary.
    let leader = members.leader_of(&node.shard).unwrap_or(node);
    let primary = if leader.id == node.id || node.is_primary() { node.follows() } else { Some(&*leader.id) };
    let health = match (members.has_failed(&node.id), members.is_suspect(&node.id)) {
        (true, _) => ",fail",
        (_, true) => ",fail?",
        _ => "",
    };
    let flags = format!("{}{}{health}", if is_me { "myself," } else { "" }, primary.map_or("master", |_| "slave"));
    let heard = members.peers.get(&node.id).and_then(|peer| peer.heard_at);
    let heard = heard.map_or(0, |time| cx.core.clock.unix_millis() - cx.core.clock.millis().saturating_sub(time));
    let epoch = if primary.is_some() { leader } else { node }.epoch();
    let hostname =
        if contact.announced_hostname.is_empty() { String::new() } else { format!(",{}", contact.announced_hostname) };
    let port = contact.client_port(cx.client().uses_tls());
    let address = format!("{}:{port}@{}{hostname}", contact.client_host(), contact.bus_port);
    let link = if is_me || bus.is_connected(&node.id) { "connected" } else { "disconnected" };
    let primary = primary.unwrap_or("-");
    let slots = slot_words(members, node);
    format!("{} {address} {flags} {primary} 0 {heard} {epoch} {link} {slots}", node.id).trim_end().into()
}

fn nodes(cx: &mut Parts, _: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let with_data = cluster.members.records().filter(|node| !node.witness);
    let lines: String = with_data.map(|node| node_line(cx, cluster, node) + "\n").collect();
    Ok(cx.core.reply.text(lines))
}

fn replicas(cx: &mut Parts, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let primary = node(cluster, args[2])?;
    require!(primary.follows().is_none(), "ERR The specified node is not a master");
    let lines: Vec<_> = cluster.members.replicas_of(primary).map(|node| node_line(cx, cluster, node)).collect();
    Ok(cx.core.reply.bulks(lines))
}

fn slots(cx: &mut Parts, _: &Args) -> Outcome {
    describe(cx, |reply, Cluster { members, bus, .. }, tls| {
        let owners = members.ownership.iter().filter_map(|(id, slots)| Some((members.record(id)?, slots.ranges())));
        let mut ranges: Vec<_> = owners.flat_map(|(owner, all)| all.into_iter().map(move |it| (it, owner))).collect();
        ranges.sort_by_key(|(range, _)| *range.start());
        let is_there = |id: &str| id == members.me.id || bus.is_connected(id);
        reply.array(ranges.len());
        for (range, owner) in ranges {
            let usable = members.replicas_of(owner).filter(|it| is_there(&it.id) && members.status_of(&it.id).has_data);
            let mut nodes: Vec<_> = [owner].into_iter().chain(usable).collect();
            // Every node gives the same answer.
            nodes[1..].sort_by_key(|node| &node.id);
            reply.array(2 + nodes.len());
            [range.start(), range.end()].into_iter().for_each(|slot| reply.integer((*slot).into()));
            for node in nodes {
                reply.array(4);
                reply.field(node.contact.client_host()).integer(node.contact.client_port(tls).into());
                reply.field(&node.id).map(0);
            }
        }
    })
}

fn shards(cx: &mut Parts, _: &Args) -> Outcome {
    describe(cx, |reply, Cluster { members, .. }, tls| {
        reply.array(members.ownership.len());
        for (id, slots) in &members.ownership {
            let primary = members.record(id);
            let ranges = slots.ranges();
            let nodes: Vec<_> =
                primary.into_iter().chain(primary.into_iter().flat_map(|it| members.replicas_of(it))).collect();
            reply.map(2);
            reply.field("slots").array(ranges.len() * 2);
            ranges.iter().flat_map(|range| [range.start(), range.end()]).for_each(|slot| reply.integer((*slot).into()));
            reply.field("nodes").array(nodes.len());
            for Record { id: node, contact, .. } in nodes {
                let status = members.status_of(node);
                reply.map(7);
                reply.field("id").bulk(node);
                reply.field(if tls { "tls-port" } else { "port" }).integer(contact.client_port(tls).into());
                reply.field("ip").bulk(if contact.announced_ip.is_empty() {
                    &contact.host
                } else {
                    &contact.announced_ip
                });
                reply.field("endpoint").bulk(contact.client_host());
                reply.field("role").bulk(if node == id { "master" } else { "replica" });
                reply.field("replication-offset").integer(status.offset as i64);
                reply.field("health").bulk(match (members.is_up(node), status.has_data) {
                    (false, _) => "fail",
                    (true, true) => "online",
                    (true, false) => "loading",
                });
            }
        }
    })
}

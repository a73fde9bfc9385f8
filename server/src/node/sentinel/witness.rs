//! A managed Sentinel's view, which is the bus's.

use super::listing::{Listing, Member, flags};
use crate::node::cluster::Cluster;
use russet_quorum::{cluster::Record, sentinel::Address};
use std::collections::BTreeMap;

/// What subscribers were last told: the primary, and each member's events that have not been taken back.
#[derive(Default)]
pub struct Shown {
    primary: Option<Address>,
    states: BTreeMap<String, Vec<&'static str>>,
}

pub fn witnessed(cluster: &Cluster, name: &str, tls: bool) -> Option<Listing> {
    let members = &cluster.members;
    let primary = cluster.primary()?;
    let member = |node: &Record, role| {
        let contact = &node.contact;
        let status = members.status_of(&node.id);
        let is_down = members.is_suspect(&node.id);
        // Clients pass over a replica that is disconnected, as they should one that has no data yet.
        let is_unusable = !cluster.bus.is_connected(&node.id) || (role == "slave" && !status.has_data);
        let has_failed = role == "master" && members.has_failed(&node.id);
        let mut details = vec![("down-after-milliseconds", members.rules.timeout.to_string())];
        match role {
            "master" => details.extend([("role-reported", role.into()), ("config-epoch", node.epoch().to_string())]),
            "slave" => details.extend([
                ("role-reported", role.into()),
                ("master-link-status", if status.linked { "ok" } else { "err" }.into()),
                ("master-host", primary.contact.client_host().into()),
                ("master-port", primary.contact.client_port(tls).to_string()),
                ("slave-repl-offset", status.offset.to_string()),
            ]),
            _ => {}
        }
        Member {
            address: Address { host: contact.client_host().into(), port: contact.client_port(tls) },
            run_id: node.id.clone(),
            flags: flags(role, &[("s_down", is_down), ("o_down", has_failed), ("disconnected", is_unusable)]),
            details,
        }
    };
    let majority = members.voters().count() / 2 + 1;
    Some(Listing {
        name: name.into(),
        primary: member(primary, "master"),
        replicas: members.replicas_of(primary).map(|node| member(node, "slave")).collect(),
        sentinels: members.records().skip(1).filter(|it| it.witness).map(|node| member(node, "sentinel")).collect(),
        quorum: majority,
        majority,
        usable: members.voters().filter(|id| members.is_up(id)).count(),
    })
}

impl Shown {
    /// What has changed since the last call, as channels and messages.
    pub fn take_events(&mut self, listing: &Listing) -> Vec<(String, String)> {
        let name = &listing.name;
        let primary = &listing.primary.address;
        let mut events = Vec::new();
        if let Some(old) = self.primary.replace(primary.clone()).filter(|old| old != primary) {
            events.push(("+switch-master".into(), format!("{name} {} {}", old.words(), primary.words())));
        }
        let group = format!("{name} {}", primary.words());
        let before = std::mem::take(&mut self.states);
        for member in [&listing.primary].into_iter().chain(&listing.replicas).chain(&listing.sentinels) {
            let role = member.flags[0];
            let address = &member.address;
            let subject = match role {
                "master" => format!("master {group}"),
                "slave" => format!("slave {address} {} @ {group}", address.words()),
                _ => format!("sentinel {} {} @ {group}", member.run_id, address.words()),
            };
            let states = flags(role, &[("sdown", member.has("s_down")), ("odown", member.has("o_down"))]);
            let old = before.get(&member.run_id).cloned().unwrap_or_default();
            let begun =
                states.iter().filter(|it| !old.contains(it) && **it != "master").map(|state| format!("+{state}"));
            let ended = old.iter().skip(1).filter(|it| !states.contains(it)).map(|state| format!("-{state}"));
            events.extend(begun.chain(ended).map(|channel| (channel, subject.clone())));
            self.states.insert(member.run_id.clone(), states);
        }
        events
    }
}

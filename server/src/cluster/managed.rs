//! RUSSET, with which the operator shapes its nodes, and what INFO tells it.

use super::{
    Cluster, Phase, PhaseEvent,
    commands::{change, store},
};
use crate::{
    args::{Args, excerpt, text},
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    table::{bad_subcommand, commands, container, help},
};
use russet_quorum::cluster::{Record, Urgency};
use russet_resp::SlotSet;

commands! {
    "russet", -2, [], [] => container;
    "russet|accept-loss", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => accept_loss;
    "russet|bootstrap", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => bootstrap;
    "russet|forget", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => forget;
    "russet|handover", -2, [ADMIN NOSCRIPT NO_MULTI STALE], [] => hand_over;
    "russet|help", 2, [LOADING STALE], [] => help;
    "russet|takeover", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => take_over;
}

pub(super) fn managed(cx: &Engine) -> Outcome<&Cluster> {
    require!(cx.persistence.loading.is_none(), "LOADING Redis is loading the dataset in memory");
    cx.cluster
        .as_ref()
        .filter(|_| cx.settings.is_managed())
        .ok_or(Error::fixed("ERR This node is not managed: it has no deployment-id"))
}

fn bootstrap(cx: &mut Engine, args: &Args) -> Outcome {
    let members = &managed(cx)?.members;
    require!(!members.me.witness, "ERR A Sentinel holds no data");
    let slots: SlotSet = match (&args[2..], cx.settings.cluster_enabled) {
        ([], false) => SlotSet::default(),
        ([slots], true) => text(slots).parse().map_err(|fault| error!("ERR {fault}"))?,
        _ => fail!("ERR RUSSET BOOTSTRAP takes the slots, as one argument, in cluster mode and only there"),
    };
    cx.lifecycle.check_bootstrap(members, &slots)?;
    cx.change_phase(PhaseEvent::BootstrapOrdered(slots));
    Ok(cx.reply.ok())
}

fn accept_loss(cx: &mut Engine, _: &Args) -> Outcome {
    let members = &managed(cx)?.members;
    cx.lifecycle.check_accept_loss(members)?;
    if members.me.follows().is_some() {
        cx.check_election_is_possible()?;
    }
    let mut has_heir = false;
    store(cx, |members| has_heir = members.accept_loss())?;
    if !has_heir && cx.lifecycle.phase() == Phase::Lost {
        log::warn!("Serving shard {} empty, as asked", cx.settings.shard_name);
        cx.change_phase(PhaseEvent::LossAccepted);
    }
    Ok(cx.reply.ok())
}

fn forget(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = managed(cx)?;
    let (members, Some(node)) = (&cluster.members, cluster.named(&text(args[2]))) else { return Ok(cx.reply.ok()) };
    require!(node.id != members.me.id, "ERR A node cannot forget itself");
    let is_needed =
        |slots: &SlotSet| !slots.is_empty() || !cx.settings.cluster_enabled || node.shard == members.me.shard;
    require!(!members.ownership.get(&node.id).is_some_and(is_needed), "ERR {} is a primary that is in use", node.name);
    let id = node.id.clone();
    change(cx, |members| members.forget(&id))
}

fn hand_over(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = managed(cx)?;
    let wanted = match args[2..] {
        [] => None,
        [name] => {
            Some(cluster.named(&text(name)).ok_or_else(|| error!("ERR Unknown node {}", excerpt(name)))?.id.clone())
        }
        _ => return Err(bad_subcommand(args)),
    };
    require!(cluster.members.me.is_primary(), "ERR This node is not its shard's primary");
    cx.check_not_held()?;
    cx.check_election_is_possible()?;
    let mut has_heir = false;
    store(cx, |members| has_heir = members.hand_over(wanted.as_deref()).is_some())?;
    require!(has_heir, "ERR No such replica is linked and holds the data");
    Ok(cx.reply.ok())
}

/// Makes a replica its shard's primary without votes. Either kind of node then takes writes without a majority.
fn take_over(cx: &mut Engine, _: &Args) -> Outcome {
    let members = &managed(cx)?.members;
    cx.lifecycle.check_takeover(members)?;
    if members.me.is_primary() {
        change(cx, |members| members.serve_without_majority())
    } else {
        change(cx, |members| members.order_failover(Urgency::Takeover))
    }
}

impl Cluster {
    /// The primary of this node's shard. A Sentinel has no shard, and watches the only one.
    pub fn primary(&self) -> Option<&Record> {
        let members = &self.members;
        if members.me.witness { members.record(members.ownership.keys().next()?) } else { members.leader() }
    }

    /// Fields of `INFO russet`.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let names = |nodes: Vec<&Record>| {
            let mut names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
            names.sort_unstable();
            names.join(",")
        };
        let mut fields = vec![
            ("known_nodes", names(self.members.records().collect())),
            ("shard_primary", names(self.primary().into_iter().collect())),
            ("shard_epoch", self.primary().map_or(0, Record::epoch).to_string()),
            ("is_primary", u8::from(self.members.me.is_primary()).to_string()),
            ("has_majority", u8::from(self.members.has_majority()).to_string()),
            ("awaiting", names(self.members.awaited())),
            ("slots", self.routes.shard.to_string()),
        ];
        let (state, slots, peer, error) = match self.moves.report(&self.members) {
            Some(report) => (report.state.name(), report.slots.to_string(), report.peer, report.error),
            None => ("none", String::new(), String::new(), String::new()),
        };
        fields.extend([
            ("move_state", state.into()),
            ("move_slots", slots),
            ("move_peer", peer),
            ("move_error", error),
        ]);
        fields
    }
}

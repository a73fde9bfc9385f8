//! Loading the data, and taking up the role in the settings or the state file.

use super::{
    membership,
    parts::{Host, Parts},
    replication::Protection,
    role::RoleEvent,
    snapshots,
    target::Target,
    transitions::{carry_out, follow},
};
use crate::{
    base::{allocator::used_memory, random_id},
    log::Position,
    persistence::load_at_start,
};
use anyhow::Context;
use russet_quorum::lifecycle::PhaseEvent;
use russet_resp::SLOT_COUNT;

pub fn start(host: &mut dyn Host) -> anyhow::Result<()> {
    host.core().stats.startup_memory = used_memory();
    if !host.core().settings.sentinel_mode {
        let has_data = load_at_start(host)?;
        take_role(&mut host.parts(), has_data)?;
    }
    join_bus(&mut host.parts())
}

fn take_role(cx: &mut Parts, has_data: bool) -> anyhow::Result<()> {
    let is_managed = cx.core.settings.is_managed();
    let me = cx.node.cluster.as_ref().map(|cluster| &cluster.members.me);
    let actions = cx.node.role.on(RoleEvent::Phase(PhaseEvent::Loaded { me, is_managed, has_data }));
    carry_out(cx, actions);
    let target = cx.core.settings.replica_of.clone().map(Target::at);
    let is_lone_primary = !cx.node.has_bus() && target.is_none();
    if cx.node.role.lifecycle().has_data() {
        resume_persistence(cx, is_lone_primary)?;
    }
    if is_lone_primary {
        cx.node.protection = Protection::armed(cx.core.clock.tick() / 1000);
    }
    follow(cx, target);
    if is_managed {
        cx.core.log.activate();
    } else {
        claim_slots_of_loaded_keys(cx);
    }
    Ok(())
}

/// Starts to keep the data that was loaded, or the lack of any.
///
/// A primary goes on under a new id, because its followers may have more of the old one's log than it recovered. One
/// among peers does so only once it is sure to stay a primary.
fn resume_persistence(cx: &mut Parts, is_lone_primary: bool) -> anyhow::Result<()> {
    let log = &mut cx.core.log;
    if !log.is_active() {
        log.restart_at(Position::fresh(0));
    } else if is_lone_primary {
        log.fork(random_id());
    }
    if cx.core.settings.append_only && !cx.persistence.continue_aof(cx.core).context("cannot append to the AOF")? {
        snapshots::write_now(cx, false, true)?;
    }
    Ok(())
}

/// As in Redis, a new cluster node that is given a data file owns the slots of its keys.
fn claim_slots_of_loaded_keys(cx: &mut Parts) {
    let Some(cluster) = &mut cx.node.cluster else { return };
    let members = &mut cluster.members;
    if members.peers.is_empty() && members.me.is_primary() && cx.core.db.key_count() > 0 {
        let is_stray = |slot: &u16| cx.core.db.slot_size(*slot) > 0 && members.owner_of(*slot).is_none();
        members.take_slots(&(0..SLOT_COUNT as u16).filter(is_stray).collect());
    }
}

fn join_bus(cx: &mut Parts) -> anyhow::Result<()> {
    let Some(cluster) = &mut cx.node.cluster else { return Ok(()) };
    cluster.join(cx.core, &cx.sessions.acl)?;
    membership::settle(cx);
    if let Some(fault) = cx.node.cluster.as_ref().and_then(|cluster| cluster.fault()) {
        tracing::warn!("This node cannot join its peers yet: {fault}");
    }
    Ok(())
}

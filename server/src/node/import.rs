//! Carrying out the target's side of a slot move.

use super::{
    cluster::{Cluster, Inbound, wants_from_source},
    membership::change_members,
    memory::make_room,
    parts::{Host, Parts},
};
use crate::{
    log::Unit,
    persistence::{Applier, applying_log},
    session::{as_client, clients::ClientKey},
    settings::Fsync,
};
use russet_commands::{Outcome, error};
use russet_protocol::{MoveNote, MoveState, replconf};
use russet_quorum::moves::{ImportAction, ImportFacts, Move};
use russet_resp::encode_command;

/// After a failure the rest is read and dropped, as closing the connection could lose the reason on its way.
pub fn receive_slots(host: &mut dyn Host, key: ClientKey, bytes: &[u8]) {
    let cx = host.parts();
    let Some(cluster) = &mut cx.node.cluster else { return };
    if !cluster.inbound.is_from(cx.sessions.clients[key].id)
        || !cluster.moves.takes_writes()
        || cx.node.role.is_replica()
    {
        return;
    }
    let is_new_shard = cluster.routes.shard().is_empty();
    let mut inbound = std::mem::take(&mut cluster.inbound);
    inbound.reader.feed(bytes);
    cx.core.update_data_time();
    let mut db = inbound.db;
    let applied =
        as_client(host, key, |host| applying_log(host, &mut db, |host| apply_units(host, &mut inbound, is_new_shard)));

    let cx = &mut host.parts();
    let limit = cx.core.settings.max_memory;
    if limit > 0 && !make_room(cx) {
        cx.node.abort_move(&format!("the slots do not fit the target's maxmemory of {limit}"));
    } else if let Err(error) = applied {
        cx.node.abort_move(error.cause());
    }
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.inbound = inbound;
    }
}

fn apply_units(host: &mut dyn Host, inbound: &mut Inbound, is_new_shard: bool) -> Outcome {
    let mut applier = Applier::default();
    while let Some(unit) = inbound.reader.next_unit().map_err(|fault| error!("{fault}"))? {
        let cx = host.parts();
        match unit {
            Unit::Commands(commands) => {
                if !wants_from_source(cx.core.table, cx.sessions.libraries.by_name(), is_new_shard, commands)? {
                    continue;
                }
                applier.apply_unit(host, commands, |host, row, args| {
                    let outcome = host.call(row, args);
                    outcome.map_err(|fault| {
                        error!("'{}' failed: {}", row.name, host.core().settings.loggable_error(&fault))
                    })
                })?;
                let core = host.core();
                if core.db.selected() != inbound.db {
                    // It was a SELECT, and the log makes its own.
                    inbound.db = core.db.selected();
                    continue;
                }
                core.log.append_own_writes(core.clock.unix_millis(), inbound.db, commands);
                inbound.end = core.log.end();
            }
            Unit::Note(line) => {
                let note = MoveNote::parse(line).ok_or_else(|| error!("the source sent an unknown note"))?;
                if let Some(cluster) = &mut cx.node.cluster {
                    cluster.moves.receive_note(note, inbound.end, cx.core.clock.millis());
                }
                cx.node.followers.want_acknowledgements();
            }
        }
    }
    Ok(())
}

/// Returns the move if it has ended.
pub fn advance(cx: &mut Parts) -> Option<Move> {
    let Cluster { moves, members, bus, inbound, .. } = cx.node.cluster.as_mut()?;
    let settings = &cx.core.settings;
    let offset = moves.awaited_offset().unwrap_or(0);
    let needs_disk = settings.append_only && settings.fsync != Fsync::No;
    let source = inbound.source(&cx.sessions.clients);
    let facts = ImportFacts {
        is_connected: source.is_some(),
        disk_fault: cx.persistence.check_disk(settings).err().map(|error| error.to_string()),
        is_on_disk: !needs_disk || cx.persistence.fsynced() >= Some(offset),
        is_committed: cx.core.committed.offset() >= offset,
        replica_copies: cx.node.followers.copies_of(&cx.sessions.clients, offset, false),
        is_on_bus: &|id| bus.is_connected(id),
        timeout_seconds: settings.replication_timeout,
    };
    let mut ended = None;
    for action in moves.poll_import(members, &facts, cx.core.clock.millis()) {
        match action {
            ImportAction::Acknowledge { round } => tell_source(cx, source, "ACK", &round.to_string()),
            ImportAction::Accept { from, id, slots, epoch } => {
                change_members(cx, |members| members.accept(&from, id, &slots, epoch));
            }
            ImportAction::Ended(finished) => end(cx, ended.insert(finished), source),
        }
    }
    ended
}

fn end(cx: &mut Parts, ended: &Move, source: Option<ClientKey>) {
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.inbound = Inbound::default();
        cluster.leftovers.look_again();
        cluster.hurry();
    }
    if ended.state() == MoveState::Failed {
        tell_source(cx, source, replconf::MOVE_ERROR, ended.error());
    }
}

fn tell_source(cx: &mut Parts, source: Option<ClientKey>, option: &str, value: &str) {
    if let Some(key) = source {
        let command = ["REPLCONF", option, value];
        cx.sessions.clients.push_to(cx.core, key, |reply| encode_command(&mut reply.bytes, &command));
    }
}

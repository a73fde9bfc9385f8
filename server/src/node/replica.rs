//! Being a replica: syncing with the primary, and applying its log.

use super::{
    failover,
    parts::{Host, Parts},
    replication::{Progress, Start, SyncTerms, Synced},
    transitions::{change_phase, discard_data, fork_log},
};
use crate::{
    log::{LogReader, Position, Unit},
    persistence::{Applier, apply_write, applying_log, check_unit, load_files},
    session::{
        as_client,
        clients::{ClientKey, State},
    },
};
use russet_commands::{Outcome, error, fail};
use russet_protocol::replconf::read_committed_line;
use russet_quorum::lifecycle::PhaseEvent;
use std::io::Write;
use tempfile::TempPath;

/// Starts a sync that is due, or takes over one that has finished.
pub fn poll_upstream(host: &mut dyn Host) {
    let cx = &mut host.parts();
    let Some(upstream) = &mut cx.node.upstream else { return };
    let is_failover = cx.node.failover.is_some();
    let is_paused = cx.sessions.pause.holds_writes() && !is_failover;
    let (outcome, has_cost_a_snapshot) = match upstream.poll(cx.core.clock.millis(), is_paused) {
        Progress::Nothing => (Ok(()), false),
        Progress::SyncIsDue => {
            let members = cx.node.cluster.as_ref().map(|cluster| &cluster.members);
            let member = members.filter(|it| it.rules.managed).map(|it| format!("{}:{}", it.me.id, it.run()));
            let claim = members.filter(|_| cx.core.settings.cluster_enabled).map(|it| it.me.claim.as_ref());
            let slots = claim.map(|claim| claim.map(|claim| claim.slots.slots().to_string()).unwrap_or_default());
            let is_serving = cx.node.role.is_serving();
            let terms = SyncTerms { is_failover, is_serving, has_bus: members.is_some(), member, slots };
            (upstream.start_sync(cx.core, &cx.sessions.acl, terms), false)
        }
        Progress::SyncEnded { outcome, has_cost_a_snapshot } => {
            (outcome.and_then(|synced| finish_sync(host, synced)), has_cost_a_snapshot)
        }
    };

    let cx = &mut host.parts();
    if let Err(error) = outcome
        && let Some(upstream) = &mut cx.node.upstream
    {
        upstream.note_failed_sync(&error, has_cost_a_snapshot, cx.core.clock.millis());
        if cx.node.failover.is_some() {
            let fault = upstream.last_fault().to_owned();
            failover::abort(cx, &fault);
        }
    }
}

fn finish_sync(host: &mut dyn Host, Synced { mut stream, unread, start }: Synced) -> anyhow::Result<()> {
    let by_snapshot = matches!(start, Start::Snapshot(..));
    match start {
        Start::Log(id) => {
            let cx = &mut host.parts();
            tracing::info!("Partial sync: the log goes on from offset {}", cx.core.log.end());
            if let Some(id) = id.filter(|id| *id != cx.core.log.position().id) {
                fork_log(cx, id);
            }
        }
        Start::Snapshot(position, file) => {
            tracing::info!("Full sync: loading a snapshot at offset {}", position.offset);
            // A primary takes blank lines as signs of life.
            adopt_snapshot(host, file, position, &mut || _ = stream.write(b"\n"))?;
        }
    }

    let cx = &mut host.parts();
    let key = cx.sessions.add_client(cx.core, stream.into_socket()?)?;
    cx.sessions.clients[key].state.insert(State::PRIMARY | State::AUTHENTICATED | State::READABLE);
    cx.sessions.clients.queue(key);
    if let Some(upstream) = &mut cx.node.upstream {
        upstream.note_link(cx.core, key, by_snapshot);
    }
    failover::end(cx);
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.hurry();
    }
    receive_from_primary(host, key, &unread);
    Ok(())
}

/// Replaces the data with a primary's snapshot, and keeps that file as this node's own.
fn adopt_snapshot(
    host: &mut dyn Host,
    file: TempPath,
    position: Position,
    keep_alive: &mut dyn FnMut(),
) -> anyhow::Result<()> {
    let cx = &mut host.parts();
    discard_data(cx);
    // A failure must not leave an empty node that passes for a copy.
    change_phase(cx, PhaseEvent::SyncBegan);
    cx.core.log.forget_time();
    load_files(host, &[file.to_path_buf()], false, keep_alive).inspect_err(|_| discard_data(&mut host.parts()))?;

    let cx = &mut host.parts();
    cx.core.log.restart_at(position);
    cx.core.log.activate();
    change_phase(cx, PhaseEvent::SyncFinished);
    cx.persistence.keep_snapshot(cx.core, file);
    Ok(())
}

/// What came of applying the bytes of one read.
#[derive(Default)]
struct Applied {
    applier: Applier,
    /// Where the last write ends in the log.
    last_write: Option<u64>,
    /// It stopped in the middle of a transaction.
    is_torn: bool,
}

pub fn receive_from_primary(host: &mut dyn Host, key: ClientKey, bytes: &[u8]) {
    let cx = host.parts();
    let Some(upstream) = cx.node.upstream.as_mut().filter(|upstream| upstream.client() == Some(key)) else { return };
    let mut reader = upstream.lend_reader();
    reader.feed(bytes);
    cx.core.update_data_time();
    let mut db = cx.core.log.applied_db();
    let mut applied = Applied::default();
    let outcome =
        as_client(host, key, |host| applying_log(host, &mut db, |host| apply_units(host, &mut reader, &mut applied)));

    let cx = &mut host.parts();
    cx.core.log.set_applied_db(db);
    if let Some(upstream) = &mut cx.node.upstream {
        upstream.return_reader(reader, applied.last_write, applied.applier.has_met_getack());
        if let Err(fault) = &outcome {
            upstream.stop(fault.cause(), cx.core.clock.millis());
            // A feeder's next copy is from after that command.
            if upstream.is_fed(cx.core) {
                upstream.start_over_if_stuck();
            }
        }
    }
    if outcome.is_err() {
        cx.sessions.clients.close(key);
    }
    if applied.is_torn {
        leave_history(cx);
    }
}

fn apply_units(host: &mut dyn Host, reader: &mut LogReader, applied: &mut Applied) -> Outcome {
    while let Some(unit) = reader.look_ahead(&host.core().db).next_unit().map_err(|fault| error!("{fault}"))? {
        let commands = match unit {
            Unit::Commands(commands) => commands,
            Unit::Note(line) => {
                let Some(offset) = read_committed_line(line) else { fail!("a comment is no part of a log") };
                host.core().committed.raise_to(offset);
                continue;
            }
        };
        if starts_with_command(commands, b"$5\r\nMULTI\r\n") {
            // None of a transaction is applied unless all of it is known.
            check_unit(host, commands)?;
        }
        let changes = host.core().db.dirty;
        let outcome = applied.applier.apply_unit(host, commands, apply_write);
        let core = host.core();
        outcome.inspect_err(|_| applied.is_torn = core.db.dirty != changes)?;
        if starts_with_command(commands, b"$4\r\nPING\r\n") {
            core.log.append_signals(commands);
        } else {
            core.log.append_writes(commands);
            applied.last_write = Some(core.log.end());
        }
    }
    Ok(())
}

/// For a command of fewer than ten words. `name` is encoded.
#[inline]
fn starts_with_command(commands: &[u8], name: &[u8]) -> bool {
    commands.get(4..4 + name.len()).is_some_and(|first| first.eq_ignore_ascii_case(name))
}

/// After half of a transaction, the data is that of no place in the log, so nothing may go on from there.
fn leave_history(cx: &mut Parts) {
    let end = cx.core.log.end();
    cx.persistence.leave_history(cx.core, end);
    cx.node.followers.drop_all(&mut cx.sessions.clients);
}

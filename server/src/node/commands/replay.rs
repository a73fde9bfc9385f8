//! REPLAY, with which a restore rebuilds data. `docs/managed-nodes.md` has the protocol.

use super::guards::unreadable;
use crate::{
    base::allocator::used_memory,
    node::{
        parts::{Host, HostHandler, Parts},
        transitions::{abandon_replay, change_phase, discard_data},
    },
    persistence::{Replay, reply_with_key, reply_with_keys},
};
use russet_commands::{Error, Outcome, args::Args, commands, error, require};
use russet_protocol::ReplayCommand;
use russet_quorum::lifecycle::{Phase, PhaseEvent};

commands! {
    HostHandler:
    "replay", -2, [], [];
    "replay|begin", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |host, _| begin(&mut host.parts());
    "replay|end", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|help", 2, [LOADING STALE], [];
    "replay|keep", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|log", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => step;
    "replay|droptail", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|only", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|peek", -3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|rdb", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => step;
    "replay|resume", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |host, args| resume(&mut host.parts(), args[2]);
    "replay|scan", 4, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|skip", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
    "replay|source", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => step;
}

fn begin(cx: &mut Parts) -> Outcome {
    let is_busy = cx.core.request.is_interleaved();
    cx.node.role.lifecycle().check_replay(cx.core.settings.replay_only, is_busy).map_err(Error::new)?;
    discard_data(cx);
    cx.core.freeze_data_time(None);
    cx.node.replay = Some(Replay::new(cx.sessions.clients.current_key()));
    change_phase(cx, PhaseEvent::ReplayBegan);
    Ok(cx.core.reply.ok())
}

fn resume(cx: &mut Parts, label: &[u8]) -> Outcome {
    let client = cx.sessions.clients.current_key();
    let is_resumed = cx.node.replay.as_mut().is_some_and(|replay| replay.resume(client, label));
    cx.core.reply.count(usize::from(is_resumed));
    Ok(())
}

/// Runs one step of the current client's replay. A failure drops the data.
fn step(host: &mut dyn Host, args: &Args) -> Outcome {
    let cx = host.parts();
    let current = cx.sessions.clients.current_key();
    let replay = cx.node.replay.take_if(|replay| replay.client() == Some(current));
    let mut replay = replay.ok_or_else(|| error!("ERR REPLAY BEGIN must come first, on this connection"))?;
    let outcome = run(host, &mut replay, args);

    let cx = &mut host.parts();
    outcome.and_then(|()| check_memory(cx)).inspect_err(|_| abandon_replay(cx))?;
    if cx.node.role.phase() == Phase::Replaying {
        cx.node.replay = Some(replay);
    }
    Ok(())
}

fn run(host: &mut dyn Host, replay: &mut Replay, args: &Args) -> Outcome {
    // Any step may change the data.
    replay.set_label(None);
    match ReplayCommand::parse(args).map_err(|fault| unreadable(args, fault))? {
        ReplayCommand::Begin | ReplayCommand::Resume(_) | ReplayCommand::Asked | ReplayCommand::Answer { .. } => {
            return Err(Error::SYNTAX);
        }
        ReplayCommand::DropTail => {
            let dropped = replay.source()?.drop_tail();
            return Ok(host.core().reply.count(dropped));
        }
        ReplayCommand::Only(key) => replay.source()?.load_only(key),
        ReplayCommand::Peek { key, db } => return Ok(reply_with_key(host.core(), key, db)),
        ReplayCommand::Scan { db, cursor } => return Ok(reply_with_keys(host.core(), db, cursor)),
        ReplayCommand::Keep(label) => replay.set_label(Some(label)),
        ReplayCommand::Source(filter) => replay.start_source(host, filter)?,
        ReplayCommand::Snapshot(piece) => replay.source()?.feed_snapshot(host, piece)?,
        ReplayCommand::Log(piece) => replay.source()?.feed_log(host, piece)?,
        ReplayCommand::Skip { side, may_evict } => replay.source()?.skip_next(side, may_evict)?,
        ReplayCommand::End(end) => {
            let may_freeze = host.core().settings.replay_only;
            require!(may_freeze || end.frozen_at.is_none(), "ERR AT is for a replay-only server");
            let summary = replay.end(host, &end)?;
            let cx = &mut host.parts();
            cx.core.freeze_data_time(end.frozen_at);
            change_phase(cx, PhaseEvent::ReplayFinished { is_replay_only: cx.core.settings.replay_only });
            return Ok(summary.write(&mut cx.core.reply));
        }
    }
    Ok(host.core().reply.ok())
}

/// Data that does not fit would be evicted once the node serves, or would end the process before that. On the way,
/// it may pass the limit a little, as a log removes keys too.
fn check_memory(cx: &Parts) -> Outcome {
    let limit = cx.core.settings.max_memory;
    let allowed = if cx.node.role.phase() == Phase::Replaying { limit.saturating_add(limit / 8) } else { limit };
    let mebibytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
    require!(
        limit == 0 || used_memory() <= allowed,
        "OOM the data has reached {:.1} MiB, and maxmemory is {:.1} MiB",
        mebibytes(used_memory()),
        mebibytes(limit)
    );
    Ok(())
}

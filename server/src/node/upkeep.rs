//! The work that the clock calls for.

use super::{
    memory::{make_room, prepare_to_evict},
    parts::Parts,
    snapshots,
};

/// Once a turn.
pub fn do_chores(cx: &mut Parts) {
    cx.core.clock.tick();
    cx.core.update_data_time();
    let now = cx.core.clock.millis();
    if now >= cx.node.chores.next_tick {
        cx.node.chores.next_tick = now + 1000 / cx.core.settings.ticks_per_second.clamp(1, 500);
        if !cx.node.chores.is_paused {
            tick(cx);
        }
    }
    if cx.node.chores.is_sweeping {
        sweep_expired(cx);
    }
    if cx.node.chores.is_indexing {
        cx.node.chores.is_indexing = prepare_to_evict(cx.core);
    }
    if cx.node.chores.is_evicting {
        make_room(cx);
    }
    cx.node.chores.compaction.advance(cx.core);
}

fn tick(cx: &mut Parts) {
    cx.node.chores.is_sweeping = !cx.node.chores.is_sweep_disabled;
    cx.node.chores.is_indexing = true;
    cx.core.stats.sample(cx.core.clock.millis());
    cx.sessions.tick(cx.core);
    snapshots::want_what_is_due(cx);
    cx.node.chores.compaction.tick(&cx.core.settings);
    let may_append = cx.writes_log() && !cx.sessions.pause.stops_log();
    cx.node.followers.tick(&mut cx.sessions.clients, cx.core, may_append);
    if let Some(upstream) = &cx.node.upstream {
        upstream.close_if_silent(&mut cx.sessions.clients, cx.core);
    }
}

fn sweep_expired(cx: &mut Parts) {
    let began = cx.core.clock.micros();
    cx.core.enter_mode(cx.mode(cx.sessions.pause.holds_writes()));
    cx.sessions.observe_changes(cx.core);
    while cx.node.chores.is_sweeping && cx.core.clock.micros() - began < cx.core.settings.sweep_micros() {
        cx.node.chores.is_sweeping = !snapshots::is_congested(cx) && cx.core.db.expire_some();
        cx.core.commit_removals();
        cx.sessions.report_changes(cx.core);
        cx.core.clock.tick();
    }
    let spent = cx.core.clock.micros() - began;
    cx.core.stats.sweep_micros += spent;
    cx.core.note_latency("expire-cycle", spent);
}

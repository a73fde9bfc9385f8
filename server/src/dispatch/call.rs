//! Running a command that has been admitted.

use super::{
    data,
    table::{Handler, handler},
};
use crate::{
    node::{Host, Parts},
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::Args,
    error,
    table::{Flags, Row},
};

/// A reply that is taken back keeps no more room than this.
const KEPT_CAPACITY: usize = 64 * 1024;

/// How things stood before a command.
struct Before {
    reply_length: usize,
    reply_ceiling: Option<usize>,
    dirty: u64,
    micros: u64,
    is_monitored: bool,
}

/// On an error, the command's reply is taken back.
pub fn call(host: &mut impl Host, row: &'static Row, args: &Args) -> Outcome {
    let before = begin(&mut host.parts(), row, args);
    let outcome = match handler(row) {
        Handler::Data(run) => {
            let (sessions, core) = host.sessions();
            data::run(run, sessions, core, row, args)
        }
        Handler::Session(run) => {
            let (sessions, core) = host.sessions();
            run(sessions, core, args)
        }
        Handler::SessionHost(run) => run(host, args),
        Handler::Node(run) => run(&mut host.parts(), args),
        Handler::NodeHost(run) => run(host, args),
        Handler::Help => {
            let core = host.core();
            core.table.reply_with_help(row, &mut core.reply)
        }
    };
    finish(&mut host.parts(), row, args, before, outcome)
}

#[inline]
fn begin(cx: &mut Parts, row: &Row, args: &Args) -> Before {
    let is_applying = cx.core.request.is_applying();
    let is_from_file = is_applying && cx.persistence.is_loading();
    let is_monitored = !cx.sessions.monitors.is_empty() && !is_from_file;
    // A script is shown before the commands that it runs.
    if is_monitored && row.flags.contains(Flags::SKIP_MONITOR | Flags::SCRIPTING) {
        cx.sessions.show_to_monitors(cx.core, row, args);
    }
    if cx.core.request.is_idle() && !cx.core.request.is_interleaved() {
        cx.core.begin_request(cx.sessions.pause.holds_writes() && !is_write_of_holder(cx, row));
    }
    if !is_applying {
        cx.core.enter_mode(cx.mode(cx.core.request.is_paused()));
    }
    cx.core.db.reading = row.is(Flags::READ);
    cx.sessions.observe_changes(cx.core);
    cx.core.request.enter_command();
    Before {
        reply_length: cx.core.reply.bytes.len(),
        // What a command takes out of the data is in its reply alone, and makes room for that.
        reply_ceiling: cx.core.reply.ceiling.take_if(|_| row.takes_from_keys()),
        dirty: cx.core.db.dirty,
        micros: cx.core.clock.micros(),
        is_monitored,
    }
}

/// Nothing expires under a hold. But a write that meets an expired key must remove it, or replicas would build on it.
#[cold]
fn is_write_of_holder(cx: &Parts, row: &Row) -> bool {
    let may_write = row.is(Flags::WRITE | Flags::MAY_REPLICATE) || row.name == "exec";
    may_write && !cx.sessions.pause.holds_writes_of(cx.client().id)
}

#[inline]
fn finish(cx: &mut Parts, row: &Row, args: &Args, before: Before, mut outcome: Outcome) -> Outcome {
    let Parts { core, sessions, node, .. } = cx;
    let has_changed_data = core.db.dirty != before.dirty;
    core.request.leave_command();
    core.db.reading = false;
    core.reply.ceiling = core.reply.ceiling.or(before.reply_ceiling);
    if std::mem::take(&mut core.reply.is_cut) {
        outcome = outcome.and(Err(reply_too_long(has_changed_data)));
    }
    if outcome.is_err() {
        core.reply.bytes.truncate(before.reply_length);
        core.reply.bytes.shrink_to(2 * before.reply_length + KEPT_CAPACITY);
    }

    if core.collect_effects(row, args, row.is(Flags::WRITE) && has_changed_data) {
        let client = sessions.clients.current();
        if let Some(user) = &client.user {
            core.log.name_writer(&user.borrow().name, &client.name);
        }
    }
    sessions.report_changes(core);
    if row.is(Flags::READ) && sessions.clients.current().tracking.is_some() {
        sessions.tracking.remember_reads(&mut sessions.clients, core, row, args);
    }
    if before.is_monitored && !row.is(Flags::SKIP_MONITOR) && !sessions.blocking.is_retrying() {
        sessions.show_to_monitors(core, row, args);
    }
    let has_just_blocked = sessions.blocking.take_just_blocked();
    if !core.request.is_applying() || sessions.clients.current().is(State::PRIMARY) {
        let micros = core.clock.tick() - before.micros;
        node.chores_mut().note_command(micros);
        if !has_just_blocked {
            sessions.record_call(core, row, args, micros, outcome.is_err());
        }
        if sessions.hot_keys.is_some() {
            let reply_length = core.reply.bytes.len().saturating_sub(before.reply_length);
            sessions.record_hot_keys(core, row, args, micros, reply_length);
        }
    }
    outcome
}

#[cold]
fn reply_too_long(has_written: bool) -> Error {
    let what = if has_written { "The command has run, but its reply" } else { "The reply" };
    error!("OOM {what} does not fit the memory that clients may use. Ask for less at once, or raise maxmemory-clients.")
}

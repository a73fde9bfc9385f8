//! Stopping without losing a write.

use super::{
    cluster::Cluster,
    connections::{request_acknowledgements, send_output},
    membership::change_members,
    parts::{Host, Parts},
    snapshots::write_final_files,
};
use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Shutdown {
    /// Whether to write an RDB file. By default, the `save` rules decide.
    pub save: Option<bool>,
    /// Does not wait for replicas.
    pub now: bool,
    /// Stops even if the data cannot be written.
    pub force: bool,
}

/// A primary among peers first hands over to its fullest replica, and serves on until that is done.
pub fn stop_if_signalled(host: &mut dyn Host) {
    let cx = &mut host.parts();
    if cx.core.background.take_termination() && !cx.node.is_stopping() {
        tracing::warn!("Received a signal to stop");
        let has_successor = change_members(cx, |members| members.hand_over(None).is_some()) == Some(true);
        let patience = if has_successor { cx.core.settings.shutdown_timeout * 1000 } else { 0 };
        cx.node.stop_deadline = Some(cx.core.clock.millis() + patience);
    }
    let Some(deadline) = cx.node.stop_deadline else { return };
    if cx.core.clock.millis() >= deadline || !cx.node.cluster.as_ref().is_some_and(Cluster::is_handing_over) {
        cx.node.stop_deadline = None;
        shut_down(host, Shutdown::default());
    }
}

/// A load has nothing to save, and may take long.
pub fn stop_if_signalled_while_loading(cx: &mut Parts) {
    if cx.persistence.is_loading() && cx.core.background.take_termination() {
        tracing::warn!("Received a signal to stop while loading");
        exit(cx);
    }
}

/// Returns only if the data could not be written.
pub(super) fn shut_down(host: &mut dyn Host, how: Shutdown) {
    let cx = &mut host.parts();
    if cx.unready_reason().is_some() || cx.core.settings.sentinel_mode {
        exit(cx);
    }
    if !how.now && !cx.core.request.is_interleaved() {
        let_followers_catch_up(host);
    }
    let cx = &mut host.parts();
    let saves = how.save.unwrap_or(!cx.core.settings.save_rules.is_empty());
    match write_final_files(cx, saves) {
        Err(error) if !how.force => tracing::warn!("Not stopping, because data would be lost: {error:#}"),
        _ => exit(cx),
    }
}

fn let_followers_catch_up(host: &mut dyn Host) {
    let cx = &mut host.parts();
    let deadline = cx.core.clock.millis() + cx.core.settings.shutdown_timeout * 1000;
    cx.sessions.pause.set_for_shutdown(true);
    cx.node.followers.want_acknowledgements();
    request_acknowledgements(cx);
    cx.node.followers.hand_out_copies(&mut cx.sessions.clients, &mut cx.core.log);
    while !followers_have_everything(&host.parts()) && host.core().clock.millis() < deadline {
        host.serve_others(Duration::from_millis(10));
    }
    let (sessions, _) = host.sessions();
    sessions.pause.set_for_shutdown(false);
    sessions.clients.release_postponed();
}

fn followers_have_everything(cx: &Parts) -> bool {
    cx.node.followers.have_everything(&cx.sessions.clients, &cx.core.log, cx.writes_log())
}

fn exit(cx: &mut Parts) -> ! {
    cx.persistence.cancel_snapshot(cx.core);
    send_output(cx);
    for path in [&cx.core.settings.pid_file, &cx.core.settings.unix_socket] {
        _ = std::fs::remove_file(path);
    }
    tracing::warn!("Stopped");
    std::process::exit(0)
}

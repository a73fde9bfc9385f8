//! Stopping without losing a write.

use super::{
    cluster::Cluster,
    commit,
    connections::{request_acknowledgements, send_output},
    membership::change_members,
    parts::{Host, Parts},
    snapshots::write_final_files,
};
use crate::session::clients::State;
use sd_notify::NotifyState;
use std::time::Duration;

/// How long a replica waits to be let out of the in-sync set.
const LEAVING_MILLIS: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Shutdown {
    /// Whether to write an RDB file. By default, the `save` rules decide.
    pub save: Option<bool>,
    /// Does not wait for replicas.
    pub now: bool,
    /// Stops even if the data cannot be written.
    pub force: bool,
}

/// A primary among peers first hands over to its fullest replica, and serves on until that is done. A replica first
/// leaves the in-sync set, so that no write waits for it.
pub fn stop_if_signalled(host: &mut dyn Host) {
    let cx = &mut host.parts();
    if cx.core.background.take_termination() && !cx.node.is_stopping() {
        tracing::warn!("Received a signal to stop");
        let now = cx.core.clock.millis();
        cx.node.stop_deadline = Some(now + LEAVING_MILLIS);
        if change_members(cx, |members| members.hand_over(None).is_some()) == Some(true) {
            cx.node.stop_deadline = Some(now + cx.core.settings.shutdown_timeout * 1000);
        }
    }
    let Some(deadline) = cx.node.stop_deadline else { return };
    let is_needed = |cluster: &Cluster| cluster.is_handing_over() || cluster.is_waited_for();
    if cx.core.clock.millis() >= deadline
        || !(cx.node.cluster.as_ref().is_some_and(is_needed) || has_clients_to_send_on(cx))
    {
        shut_down(host, Shutdown::default());
        host.parts().node.stop_deadline = None;
    }
}

/// A proxy cannot tell what became of a request whose connection closes. It leaves once it knows of the new primary.
fn has_clients_to_send_on(cx: &Parts) -> bool {
    let clients = &cx.sessions.clients;
    cx.node.has_bus()
        && cx.node.is_replica()
        && clients.connected().into_iter().any(|key| clients[key].is(State::REDIRECTS))
}

/// A load has nothing to save, and may take long.
pub fn stop_if_signalled_while_loading(cx: &mut Parts) {
    if cx.persistence.is_loading() && cx.core.background.take_termination() {
        tracing::warn!("Received a signal to stop while loading");
        exit(cx);
    }
}

/// Half of a script cannot be taken back in memory. But it is in no log, so a replica or the next start is without it.
pub fn stop_if_script_is_overdue(cx: &mut Parts) {
    let has_other_copy = cx.persistence.aof().is_some() || cx.node.followers.has_replicas(&cx.sessions.clients);
    if cx.sessions.has_overdue_writer() && has_other_copy {
        tracing::warn!("Stopping, as a script that has written is past script-time-limit; its writes are dropped");
        _ = cx.persistence.sync_aof(cx.core);
        exit_with(cx, 1);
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
        Err(_) => exit(cx),
        Ok(()) => {
            if let Some(cluster) = cx.node.cluster.as_mut().filter(|_| cx.core.settings.append_only || saves) {
                cluster.note_clean_stop(cx.core);
            }
            exit(cx)
        }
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
    exit_with(cx, 0)
}

fn exit_with(cx: &mut Parts, code: i32) -> ! {
    cx.core.settings.tell_supervisor(NotifyState::Stopping);
    cx.persistence.cancel_snapshot(cx.core);
    commit::advance(cx);
    cx.node.followers.end_batch();
    send_output(cx);
    for path in [&cx.core.settings.pid_file, &cx.core.settings.unix_socket] {
        _ = std::fs::remove_file(path);
    }
    tracing::warn!("Stopped");
    std::process::exit(code)
}

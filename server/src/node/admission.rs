//! Whether a request may run, in the order in which Redis asks.

use super::{
    cluster::{Route, Router},
    memory::make_room,
    parts::Parts,
    sentinel, snapshots,
};
use crate::{persistence::Aof, session::clients::State};
use russet_commands::{
    Error, Outcome,
    args::Args,
    fail, require,
    table::{Flags, Row, unknown_command},
};

pub enum Admission {
    Now,
    /// Inside MULTI.
    Queue,
    /// Once a pause is over, or a snapshot has caught up.
    Later,
}

/// What a request may do. For EXEC and scripts, this is more than their own flags say.
#[derive(Clone, Copy)]
struct Demands {
    any: Flags,
    all: Flags,
}

#[inline]
pub fn admit(cx: &mut Parts, row: &'static Row, args: &Args) -> Outcome<Admission> {
    if cx.node.sentinel.is_some() && !sentinel::serves(row) {
        return Err(unknown_command(args));
    }
    row.check_arity(args)?;
    let client = cx.client();
    let is_queued = client.transaction.is_some() && !row.is(Flags::UNQUEUED);
    if !row.is(Flags::NO_AUTH) && !cx.sessions.is_authenticated(client) {
        return Err(Error::fixed("NOAUTH Authentication required."));
    }
    require!(!(is_queued && row.is(Flags::NO_MULTI)), "ERR Command not allowed inside a transaction");
    cx.sessions.check_permissions(cx.core, row, args, "toplevel")?;

    let demands = demands(cx, row, args);
    cx.node.role.check_has_data(cx.persistence.is_loading(), row, demands.all)?;
    if route(cx, row, args, demands.any)? == Route::Wait {
        return Ok(Admission::Later);
    }
    if cx.node.is_replica() {
        check_not_redirected(cx, demands.any)?;
    }
    let may_write = demands.any.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
    if may_write {
        check_hold_stands(cx)?;
    }
    if cx.core.settings.max_memory > 0 && !cx.core.request.is_interleaved() {
        cx.core.stats.out_of_memory = !make_room(cx);
        // A queued command takes memory whatever it does.
        if cx.core.stats.out_of_memory && (is_queued || demands.any.contains(Flags::DENYOOM)) {
            return Err(Error::OUT_OF_MEMORY);
        }
    }
    if demands.any.contains(Flags::WRITE) {
        check_writable(cx)?;
    }
    check_connection(cx, row, demands)?;
    if cx.sessions.is_running_script() && !row.is(Flags::ALLOW_BUSY) {
        cx.sessions.check_not_busy()?;
    }
    if must_wait(cx, row, args, may_write) {
        return Ok(Admission::Later);
    }
    Ok(if is_queued { Admission::Queue } else { Admission::Now })
}

#[inline]
fn demands(cx: &Parts, row: &Row, args: &Args) -> Demands {
    match &cx.client().transaction {
        Some(queued) if row.name == "exec" => Demands { any: queued.any_flags, all: queued.all_flags },
        _ => {
            let flags = cx.sessions.flags_of(row, args);
            Demands { any: flags, all: flags }
        }
    }
}

#[inline]
fn router<'a>(cx: &'a Parts) -> Option<Router<'a>> {
    let cluster = cx.node.cluster.as_ref()?;
    Some(Router { cluster, core: cx.core, client: cx.client(), lacks_lease: cx.lacks_lease() })
}

#[inline]
fn route(cx: &mut Parts, row: &Row, args: &Args, flags: Flags) -> Outcome<Route> {
    let Some(router) = router(cx) else { return Ok(Route::Here) };
    let route = router.route(row, args, flags)?;
    if route == Route::Wait
        && let Some(cluster) = &mut cx.node.cluster
    {
        cluster.routes.hold_requests();
    }
    Ok(route)
}

/// Outside a cluster, sends to the primary a client that has asked for that.
fn check_not_redirected(cx: &Parts, flags: Flags) -> Outcome {
    let client = cx.client();
    let needs_primary =
        flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) || (flags.may_read() && !client.is(State::READ_ONLY));
    let applies =
        needs_primary && client.is(State::REDIRECTS) && !cx.core.settings.cluster_enabled && cx.node.failover.is_none();
    match cx.node.upstream().map(|upstream| upstream.target()).filter(|target| applies && !target.is_outside) {
        Some(primary) => fail!("REDIRECT {}:{}", primary.host, primary.port),
        None => Ok(()),
    }
}

/// For a key that a script names only as it runs.
pub fn check_slot(cx: &Parts, slot: u16, flags: Flags) -> Outcome {
    router(cx).map_or(Ok(()), |router| router.check_script_slot(slot, flags, cx.node.is_replica()))
}

/// Refuses the write of a connection that counts on a hold which it no longer has.
#[inline]
fn check_hold_stands(cx: &Parts) -> Outcome {
    require!(
        !cx.client().is(State::HOLDER) || cx.sessions.current_is_holder(),
        "ERR This connection's hold on writes has lapsed; take or release one with CLIENT HOLD-WRITES"
    );
    Ok(())
}

#[inline]
pub fn check_writable(cx: &Parts) -> Outcome {
    let settings = &cx.core.settings;
    require!(!cx.core.is_frozen(), "READONLY This server shows a past moment, which cannot be changed.");
    require!(!settings.read_only, "READONLY This server is set to refuse writes.");
    cx.persistence.check_disk(settings)?;
    cx.node.protection.check_no_replica_is_fuller(cx.core)?;
    if cx.lacks_lease()
        && let Some(router) = router(cx)
    {
        return Err(router.lease_error());
    }
    let lacks_copies = cx.node.cluster.as_ref().is_some_and(|cluster| cluster.members.lacks_copies());
    require!(!lacks_copies, "NOREPLICAS Fewer nodes are in sync than min-copies asks for.");
    if cx.node.is_replica() {
        // During FAILOVER the write waits, in case that is called off.
        let is_writable = !settings.replica_read_only || cx.node.failover.is_some();
        require!(is_writable, "READONLY You can't write against a read only replica.");
    } else if settings.min_replicas > 0 && settings.min_replicas_lag > 0 {
        let good = cx.node.followers.good_replicas(&cx.sessions.clients, cx.core);
        require!(good >= settings.min_replicas, "NOREPLICAS Not enough good replicas to write.");
    }
    Ok(())
}

#[inline]
fn check_connection(cx: &Parts, row: &Row, demands: Demands) -> Outcome {
    let client = cx.client();
    if client.is(State::SUBSCRIBED) && !cx.core.reply.is_resp3() && !row.is(Flags::SUBSCRIBER) {
        let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
        fail!("ERR Can't execute '{}': {allowed}", row.name);
    }
    if refuses_stale_reads(cx) && !demands.all.contains(Flags::STALE) {
        fail!("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    }
    if cx.core.has_writes_in_flight() && cx.node.cluster.as_ref().is_some_and(|it| it.commits.has_given_up()) {
        let reads = demands.any.may_read();
        require!(!reads, "MASTERDOWN This replica has no primary, and cannot tell that its last writes are committed.");
    }
    if client.is(State::MONITOR | State::FOLLOWER) {
        let touches_data = demands.any.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE);
        require!(!touches_data, "ERR Replica can't interact with the keyspace");
    }
    Ok(())
}

#[inline]
pub fn refuses_stale_reads(cx: &Parts) -> bool {
    !cx.core.settings.serve_stale_data && cx.node.upstream().is_some_and(|link| !link.is_up())
}

/// Whether a stream of writes from a primary or a move's source must wait.
pub fn streams_must_wait(cx: &Parts) -> bool {
    cx.core.request.is_interleaved() || cx.sessions.pause.is_held() || all_writes_must_wait(cx)
}

fn all_writes_must_wait(cx: &Parts) -> bool {
    cx.sessions.pause.stops_log() || snapshots::is_congested(cx) || cx.persistence.aof().is_some_and(Aof::is_stalled)
}

#[inline]
fn must_wait(cx: &Parts, row: &Row, args: &Args, may_write: bool) -> bool {
    let client = cx.client();
    let pause = &cx.sessions.pause;
    if client.is(State::FOLLOWER) {
        return false;
    }
    if !may_write {
        return pause.holds_all();
    }
    pause.holds_writes_of(client.id) || (snapshots::is_congested(cx) && would_add_to_snapshot(cx, row, args))
}

fn would_add_to_snapshot(cx: &Parts, row: &Row, args: &Args) -> bool {
    let keys = row.find_keys(args);
    keys.is_empty() || keys.iter().any(|(index, _)| cx.core.db.write_would_save(args[*index]))
}

/// Lets the requests that had to wait try again, if the cause may be gone.
pub fn release_postponed(cx: &mut Parts) {
    let routes_hold = cx.node.cluster.as_ref().is_some_and(|cluster| cluster.routes.holds_requests());
    if cx.sessions.clients.postponed_count() == 0 || routes_hold || all_writes_must_wait(cx) {
        return;
    }
    let clients = &mut cx.sessions.clients;
    match cx.sessions.pause.holder() {
        None => clients.release_postponed(),
        Some(holder) => {
            if let Some(key) = clients.by_id(holder) {
                clients.release(key);
            }
        }
    }
}

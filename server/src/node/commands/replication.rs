//! The commands that set up replication, and ROLE.

use crate::{
    node::{
        failover::set_primary,
        parts::{Handler, Parts},
        replication::{Upstream, replica_address},
    },
    session::clients::{Follower, Handshake, Stage, State},
    settings::kinds::{Kind, NAME},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, excerpt, integer, integer_between, is, text},
    commands, error, fail, require,
};
use russet_protocol::replconf;

commands! {
    Handler:
    "psync", -3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => psync;
    "sync", 1, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => psync;
    "replconf", -1, [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY], [] => replconf;
    "replicaof", 3, [ADMIN NOSCRIPT STALE], [] => replica_of;
    "slaveof", 3, [ADMIN NOSCRIPT STALE], [] => replica_of;
    "role", 1, [NOSCRIPT LOADING STALE FAST ADMIN], [] => role;
}

fn psync(cx: &mut Parts, args: &Args) -> Outcome {
    if cx.client().is(State::FOLLOWER) {
        return Ok(());
    }
    if let Some(reason) = cx.unready_reason() {
        fail!("NOMASTERLINK Can't SYNC while this node has no data to serve: {reason}");
    }
    let args = match args {
        [rest @ .., option] if args.len() == 4 && is(option, "failover") => step_up(cx, rest[1]).map(|()| rest)?,
        _ => args,
    };
    require!(cx.node.failover.is_none(), "NOMASTERLINK Can't SYNC while failing over");
    require!(
        cx.node.upstream().is_none_or(Upstream::is_up),
        "NOMASTERLINK Can't SYNC while not connected with my master"
    );
    let is_plain = cx.can_wait() && !cx.client().is(State::MONITOR | State::SUBSCRIBED);
    require!(is_plain, "ERR SYNC and PSYNC need a plain connection");
    let from = match args[1..] {
        [] => None,
        [id, next] => u64::try_from(integer(next)?.saturating_sub(1)).ok().map(|offset| (text(id), offset)),
        _ => return Err(Error::SYNTAX),
    };

    let handshake = *cx.client_mut().handshake.take().unwrap_or_default();
    let (stage, offset) = choose_start(cx, &handshake, from.as_ref().map(|(id, offset)| (&**id, *offset)))?;
    let copy = (args.len() == 1).then(Vec::new);
    let follower = Follower::new(handshake, stage, offset, copy, cx.core.clock.millis());
    let key = cx.sessions.clients.current_key();
    cx.node.followers.add(&mut cx.sessions.clients, key, follower);
    cx.core.log.activate();
    Ok(())
}

/// Goes on `from` a log's id and an offset where it can, and otherwise from a snapshot.
fn choose_start(cx: &mut Parts, handshake: &Handshake, from: Option<(&str, u64)>) -> Outcome<(Stage, u64)> {
    let address = cx.client().far_address(&cx.core.settings);
    if let Some((id, offset)) = from {
        cx.node.protection.check_sync(cx.core, address.clone(), handshake, (id, offset))?;
        if cx.core.log.can_continue(id, offset) && !handshake.wants_no_log {
            tracing::info!("{address} asks for the log: partial sync");
            let answer = if handshake.takes_new_id {
                format!("CONTINUE {}", cx.core.log.position().id)
            } else {
                "CONTINUE".into()
            };
            let key = cx.sessions.clients.current_key();
            // Its answer must not wait for a commit, as that may be waiting for this replica.
            cx.sessions.clients[key].state.insert(State::FOLLOWER);
            cx.sessions.clients.push_to(cx.core, key, |reply| reply.status(answer));
            cx.core.stats.partial_syncs += 1;
            return Ok((Stage::Streaming, offset));
        }
        cx.core.stats.refused_partial_syncs += 1;
    }
    tracing::info!("{address} asks for the log: full sync");
    cx.core.stats.full_syncs += 1;
    Ok((Stage::Waiting, 0))
}

/// The last step of its primary's FAILOVER.
fn step_up(cx: &mut Parts, id: &[u8]) -> Outcome {
    require!(cx.node.cluster.is_none(), "ERR PSYNC FAILOVER is not allowed on a managed or cluster node");
    require!(cx.node.is_replica(), "ERR PSYNC FAILOVER can't be sent to a master.");
    require!(id == cx.core.log.position().id.as_bytes(), "ERR PSYNC FAILOVER replid must match my replid.");
    Ok(set_primary(cx, None))
}

fn replconf(cx: &mut Parts, args: &Args) -> Outcome {
    require!(args.len() % 2 == 1, "{}", Error::SYNTAX);
    let mut options = Options(&args[1..]);
    while let Some(name) = options.word() {
        let value = options.value()?;
        let handshake = cx.sessions.clients.current_mut().handshake.get_or_insert_default();
        match &*text(&name) {
            "ack" => return Ok(acknowledge(cx, args)),
            "getack" => return Ok(()),
            replconf::AWAITS => return note_awaited(cx, value),
            replconf::MEMBER => handshake.member = Some(read_member(value).ok_or(Error::SYNTAX)?),
            "listening-port" => handshake.port = integer_between(value, 0, 65535)? as u16,
            "ip-address" => NAME
                .read(value, handshake.host.insert(String::new()))
                .map_err(|fault| error!("ERR REPLCONF ip-address: {fault}"))?,
            "capa" => {
                handshake.takes_eof_mark |= is(value, "eof");
                handshake.takes_new_id |= is(value, "psync2");
                handshake.is_archiver |= is(value, replconf::ARCHIVER);
            }
            "rdb-only" => handshake.wants_no_log = integer_between(value, 0, 1)? == 1,
            replconf::LAST_WRITE => handshake.last_write = Some(integer_between(value, 0, i64::MAX)? as u64),
            replconf::MOVE_ERROR if cx.client().follower.as_ref().is_some_and(|it| it.handshake.takes_slots) => {
                cx.node.abort_move(&text(value));
            }
            // Valkey's replicas say this. Every snapshot is in the oldest format that can hold it.
            "version" => {}
            replconf::DEPLOYMENT => {
                require!(
                    value == cx.core.settings.deployment_id.as_bytes(),
                    "ERR this server belongs to another deployment"
                )
            }
            replconf::NODE => require!(
                cx.node.cluster.as_ref().is_some_and(|cluster| cluster.members.me.id.as_bytes() == value),
                "ERR this server is another node"
            ),
            _ => fail!("ERR Unrecognized REPLCONF option: {}", excerpt(&name)),
        }
    }
    Ok(cx.core.reply.ok())
}

fn read_member(value: &[u8]) -> Option<(String, u64)> {
    let (id, run) = str::from_utf8(value).ok()?.split_once(':').filter(|(id, _)| id.len() == 40)?;
    Some((id.into(), run.parse().ok()?))
}

fn note_awaited(cx: &mut Parts, offset: &[u8]) -> Outcome {
    let Some(follower) = &mut cx.sessions.clients.current_mut().follower else {
        fail!("ERR REPLCONF AWAITS is for a replica")
    };
    follower.awaits = integer_between(offset, 0, i64::MAX)? as u64;
    Ok(())
}

/// `REPLCONF ACK offset [FACK offset]`, which has no reply.
fn acknowledge(cx: &mut Parts, args: &Args) {
    let offset = |index: usize| args.get(index).and_then(|arg| u64::try_from(integer(arg).ok()?).ok());
    let Some(follower) = &mut cx.sessions.clients.current_mut().follower else { return };
    follower.acknowledged = offset(2).unwrap_or(0).max(follower.acknowledged);
    follower.fsynced = offset(4);
    follower.last_ack = cx.core.clock.millis();
    if matches!(follower.stage, Stage::AwaitingAck) {
        follower.stage = Stage::Streaming;
    }
}

fn replica_of(cx: &mut Parts, args: &Args) -> Outcome {
    require!(!cx.core.settings.cluster_enabled, "ERR REPLICAOF not allowed in cluster mode.");
    require!(
        !cx.core.settings.is_managed() && !cx.core.settings.replay_only,
        "ERR REPLICAOF is not allowed on a managed node"
    );
    require!(!cx.client().is(State::FOLLOWER), "ERR Command is not valid when client is a replica.");
    require!(cx.node.failover.is_none(), "ERR REPLICAOF not allowed while failing over.");
    let mut primary = None;
    if !(is(args[1], "no") && is(args[2], "one")) {
        let port = integer_between(args[2], 0, 65535).map_err(|_| error!("ERR Invalid master port"))?;
        let (host, _) = primary.insert((String::new(), port as u16));
        NAME.read(args[1], host).map_err(|fault| error!("ERR Invalid master host: {fault}"))?;
        if primary == cx.core.settings.replica_of {
            let is_stuck = cx.node.upstream.as_mut().is_some_and(Upstream::start_over_if_stuck);
            return Ok(cx.core.reply.status(if is_stuck { "OK" } else { "OK Already connected to specified master" }));
        }
    }
    set_primary(cx, primary);
    Ok(cx.core.reply.ok())
}

fn role(cx: &mut Parts, _: &Args) -> Outcome {
    if cx.node.sentinel.is_some() {
        let names: Vec<_> = cx.sentinel_listings().into_iter().map(|listing| listing.name).collect();
        cx.core.reply.array(2);
        return Ok(cx.core.reply.field("sentinel").bulks(names));
    }
    let end = cx.core.log.end() as i64;
    let reply = &mut cx.core.reply;
    if let Some(upstream) = cx.node.upstream() {
        reply.array(5);
        reply.field("slave").bulk(&upstream.target().host);
        reply.integer(upstream.target().port.into());
        reply.field(upstream.state()).integer(if upstream.is_up() { end } else { -1 });
        return Ok(());
    }
    let replicas: Vec<_> = cx.node.followers.streaming_replicas(&cx.sessions.clients).collect();
    reply.array(3);
    reply.field("master").integer(end);
    reply.array(replicas.len());
    for (client, follower) in replicas {
        let (host, port) = replica_address(client, follower);
        reply.bulks([host, port.to_string(), follower.acknowledged.to_string()]);
    }
    Ok(())
}

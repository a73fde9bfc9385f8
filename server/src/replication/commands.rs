//! The commands that set up replication, and ROLE.

use super::{Follower, Target, follower::Stage};
use crate::{
    args::{Args, Options, excerpt, integer, integer_between, is, text},
    clients::State,
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    settings::kinds::{Kind, NAME},
    table::commands,
};

commands! {
    "psync", -3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => psync;
    "sync", 1, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => psync;
    "replconf", -1, [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY], [] => replconf;
    "replicaof", 3, [ADMIN NOSCRIPT STALE], [] => replica_of;
    "slaveof", 3, [ADMIN NOSCRIPT STALE], [] => replica_of;
    "role", 1, [NOSCRIPT LOADING STALE FAST ADMIN], [] => role;
}

fn psync(cx: &mut Engine, args: &Args) -> Outcome {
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
    require!(cx.replication.failover.is_none(), "NOMASTERLINK Can't SYNC while failing over");
    let linked = cx.replication.upstream.as_ref().is_none_or(|upstream| upstream.is_up());
    require!(linked, "NOMASTERLINK Can't SYNC while not connected with my master");
    require!(
        cx.can_block() && !cx.client().is(State::MONITOR | State::SUBSCRIBED),
        "ERR SYNC and PSYNC need a plain connection"
    );
    let from = match args[1..] {
        [] => None,
        [id, next] => u64::try_from(integer(next)?.saturating_sub(1)).ok().map(|offset| (text(id), offset)),
        _ => return Err(Error::SYNTAX),
    };
    let handshake = *cx.client_mut().handshake.take().unwrap_or_default();
    from.iter().try_for_each(|(id, offset)| cx.protect_replica(&handshake, id, *offset))?;
    let resumed = from.as_ref().filter(|(id, offset)| cx.log.can_continue(id, *offset) && !handshake.wants_no_log);
    let (stage, offset) = if let Some((_, offset)) = resumed {
        let id = if handshake.takes_new_id { format!(" {}", cx.log.position.id) } else { String::new() };
        cx.push_to(cx.current, |reply| reply.status(format!("CONTINUE{id}")));
        cx.stats.partial_syncs += 1;
        (Stage::Streaming, *offset)
    } else {
        cx.stats.refused_partial_syncs += u64::from(from.is_some());
        cx.stats.full_syncs += 1;
        (Stage::Waiting, 0)
    };
    log::info!(
        "{} asks for the log: {} sync",
        cx.addresses_of(cx.client())[0],
        if resumed.is_some() { "partial" } else { "full" }
    );
    let (last_ack, copy) = (cx.clock.millis(), (args.len() == 1).then(Vec::new));
    cx.client_mut().follower =
        Some(Box::new(Follower { handshake, stage, offset, acknowledged: 0, fsynced: None, last_ack, copy }));
    // A reply to anything that it sends would corrupt its stream.
    cx.client_mut().state.insert(State::FOLLOWER | State::REPLY_OFF);
    cx.replication.followers.push(cx.current);
    cx.activate_log();
    Ok(())
}

/// The last step of its primary's FAILOVER.
fn step_up(cx: &mut Engine, id: &[u8]) -> Outcome {
    require!(cx.cluster.is_none(), "ERR PSYNC FAILOVER is not allowed on a managed or cluster node");
    require!(cx.replication.upstream.is_some(), "ERR PSYNC FAILOVER can't be sent to a master.");
    require!(id == cx.log.position.id.as_bytes(), "ERR PSYNC FAILOVER replid must match my replid.");
    cx.settings.replica_of = None;
    Ok(cx.follow(None))
}

fn replconf(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args.len() % 2 == 1, "{}", Error::SYNTAX);
    let mut options = Options(&args[1..]);
    while let Some(name) = options.word() {
        let value = options.value()?;
        let handshake = cx.clients[cx.current].handshake.get_or_insert_default();
        match &name[..] {
            b"ack" => return Ok(acknowledge(cx, args)),
            b"getack" => return Ok(()),
            b"listening-port" => handshake.port = integer_between(value, 0, 65535)? as u16,
            b"ip-address" => NAME
                .read(value, handshake.host.insert(String::new()))
                .map_err(|fault| error!("ERR REPLCONF ip-address: {fault}"))?,
            b"capa" => {
                handshake.takes_eof_mark |= is(value, "eof");
                handshake.takes_new_id |= is(value, "psync2");
                handshake.is_archiver |= is(value, "archiver");
            }
            b"rdb-only" => handshake.wants_no_log = integer_between(value, 0, 1)? == 1,
            b"last-write" => handshake.last_write = Some(integer_between(value, 0, i64::MAX)? as u64),
            b"move-error" if cx.client().follower.as_ref().is_some_and(|it| it.handshake.takes_slots) => {
                cx.spoil_moves(&text(value));
            }
            // Valkey's replicas say this. Every snapshot is in the oldest format that can hold it.
            b"version" => {}
            b"deployment" => {
                require!(value == cx.settings.deployment_id.as_bytes(), "ERR this server belongs to another deployment")
            }
            b"node" => require!(
                cx.cluster.as_ref().is_some_and(|cluster| cluster.members.me.id.as_bytes() == value),
                "ERR this server is another node"
            ),
            _ => fail!("ERR Unrecognized REPLCONF option: {}", excerpt(&name)),
        }
    }
    Ok(cx.reply.ok())
}

/// `REPLCONF ACK offset [FACK offset]`, which has no reply.
fn acknowledge(cx: &mut Engine, args: &Args) {
    let offset = |index: usize| args.get(index).and_then(|arg| u64::try_from(integer(arg).ok()?).ok());
    let Some(follower) = &mut cx.clients[cx.current].follower else { return };
    follower.acknowledged = offset(2).unwrap_or(0).max(follower.acknowledged);
    (follower.fsynced, follower.last_ack) = (offset(4), cx.clock.millis());
    if matches!(follower.stage, Stage::AwaitingAck) {
        follower.stage = Stage::Streaming;
    }
}

fn replica_of(cx: &mut Engine, args: &Args) -> Outcome {
    require!(!cx.settings.cluster_enabled, "ERR REPLICAOF not allowed in cluster mode.");
    require!(!cx.settings.is_managed() && !cx.settings.replay_only, "ERR REPLICAOF is not allowed on a managed node");
    require!(!cx.client().is(State::FOLLOWER), "ERR Command is not valid when client is a replica.");
    require!(cx.replication.failover.is_none(), "ERR REPLICAOF not allowed while failing over.");
    let mut primary = None;
    if !(is(args[1], "no") && is(args[2], "one")) {
        let port = integer_between(args[2], 0, 65535).map_err(|_| error!("ERR Invalid master port"))?;
        let (host, _) = primary.insert((String::new(), port as u16));
        NAME.read(args[1], host).map_err(|fault| error!("ERR Invalid master host: {fault}"))?;
        if primary == cx.settings.replica_of {
            let is_stuck = cx.start_over_if_stuck();
            return Ok(cx.reply.status(if is_stuck { "OK" } else { "OK Already connected to specified master" }));
        }
    }
    cx.settings.replica_of = primary.clone();
    cx.follow(primary.map(Target::at));
    Ok(cx.reply.ok())
}

fn role(cx: &mut Engine, _: &Args) -> Outcome {
    if cx.sentinel.is_some() {
        let names: Vec<_> = cx.sentinel_listings().into_iter().map(|listing| listing.name).collect();
        cx.reply.array(2);
        return Ok(cx.reply.field("sentinel").bulks(names));
    }
    if let Some(upstream) = &cx.replication.upstream {
        cx.reply.array(5);
        cx.reply.field("slave").bulk(&upstream.target.host);
        cx.reply.integer(upstream.target.port.into());
        cx.reply.field(upstream.state()).integer(if upstream.is_up() { cx.log.end() as i64 } else { -1 });
        return Ok(());
    }
    let streaming = cx.replicas().filter(|(_, follower)| follower.is_streaming());
    let replicas: Vec<_> =
        streaming.map(|(key, follower)| (cx.replica_address(key, follower), follower.acknowledged)).collect();
    cx.reply.array(3);
    cx.reply.field("master").integer(cx.log.end() as i64);
    cx.reply.array(replicas.len());
    replicas
        .into_iter()
        .for_each(|((host, port), offset)| cx.reply.bulks([host, port.to_string(), offset.to_string()]));
    Ok(())
}

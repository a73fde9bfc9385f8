//! FAILOVER: swapping roles with a replica, where no bus decides them.

use crate::node::{
    failover,
    parts::{Handler, Parts},
    replication::{Failover, replica_address},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, integer_between, text},
    commands, error, require,
};

commands! {
    Handler:
    "failover", -1, [ADMIN NOSCRIPT STALE], [] => run;
}

fn run(cx: &mut Parts, args: &Args) -> Outcome {
    require!(
        !cx.core.settings.cluster_enabled,
        "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead."
    );
    require!(!cx.core.settings.is_managed(), "ERR FAILOVER is not allowed on a managed node; use RUSSET HANDOVER");
    let mut successor = None;
    let mut deadline = None;
    let mut is_forced = false;
    let mut options = Options(&args[1..]);
    while let Some(word) = options.word() {
        match &word[..] {
            b"abort" if args.len() == 2 => {
                require!(cx.node.failover.is_some(), "ERR No failover in progress.");
                failover::abort(cx, "it was aborted by FAILOVER ABORT");
                return Ok(cx.core.reply.ok());
            }
            b"to" if successor.is_none() => {
                successor = Some((text(options.value()?).into(), integer_between(options.value()?, 0, 65535)? as u16));
            }
            b"timeout" if deadline.is_none() => {
                let millis = u64::try_from(options.integer()?).ok().filter(|millis| *millis > 0);
                let millis = millis.ok_or_else(|| error!("ERR FAILOVER timeout must be greater than 0"))?;
                deadline = Some(cx.core.clock.millis().saturating_add(millis));
            }
            b"force" if !is_forced => is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    require!(cx.node.failover.is_none(), "ERR FAILOVER already in progress.");
    require!(!cx.node.is_replica(), "ERR FAILOVER is not valid when server is a replica.");
    cx.sessions.pause.check_not_held()?;
    require!(cx.node.followers.has_replicas(&cx.sessions.clients), "ERR FAILOVER requires connected replicas.");
    require!(
        !is_forced || (successor.is_some() && deadline.is_some()),
        "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
    );
    if let Some(address) = &successor {
        let found = cx
            .node
            .followers()
            .replicas(&cx.sessions.clients)
            .find(|(client, follower)| replica_address(client, follower) == *address);
        let (_, follower) = found.ok_or_else(|| error!("ERR FAILOVER target HOST and PORT is not a replica."))?;
        require!(follower.is_streaming(), "ERR FAILOVER target replica is not online.");
    }
    failover::begin(cx, Failover::new(successor, deadline, is_forced));
    Ok(cx.core.reply.ok())
}

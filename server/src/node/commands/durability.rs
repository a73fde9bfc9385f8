//! WAIT and WAITAOF: how many copies a write has reached.

use crate::{
    node::{
        parts::{Handler, Parts},
        waits::{is_durable, reply_durability},
    },
    session::clients::Wait,
};
use russet_commands::{
    Outcome,
    args::{Args, count, integer, integer_between, owned, timeout_in_millis},
    commands, require,
};

commands! {
    Handler:
    "wait", 3, [BLOCKING CONNECTION], [], "all_shards >agg_min" => wait;
    "waitaof", 4, [BLOCKING CONNECTION], [], "all_shards >agg_min" => wait_aof;
}

fn wait(cx: &mut Parts, args: &Args) -> Outcome {
    require!(
        !cx.node.is_replica(),
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
    );
    wait_for(cx, integer(args[1])?.max(0) as usize, None, args)
}

fn wait_aof(cx: &mut Parts, args: &Args) -> Outcome {
    let local = integer_between(args[1], 0, 1)? == 1;
    let replicas = count(args[2])?;
    require!(
        !cx.node.is_replica(),
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated."
    );
    require!(
        !local || cx.core.settings.append_only,
        "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."
    );
    wait_for(cx, replicas, Some(local), args)
}

fn wait_for(cx: &mut Parts, replicas: usize, local: Option<bool>, args: &Args) -> Outcome {
    let timeout = timeout_in_millis(cx.core.db.now, args[args.len() - 1])?;
    if is_durable(cx, cx.client().write_offset, replicas, local) || !cx.can_wait() {
        reply_durability(cx, local.is_some());
    } else {
        cx.node.followers.want_acknowledgements();
        cx.sessions.block(cx.core, Wait::Durable { replicas, local }, timeout, owned(args));
    }
    Ok(())
}

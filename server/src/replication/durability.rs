//! WAIT and WAITAOF: how many copies a write has reached.

use super::Follower;
use crate::{
    args::{Args, count, integer, integer_between},
    clients::Wait,
    engine::Engine,
    error::{Outcome, require},
    table::commands,
};

commands! {
    "wait", 3, [BLOCKING CONNECTION], [], "all_shards >agg_min" => wait;
    "waitaof", 4, [BLOCKING CONNECTION], [], "all_shards >agg_min" => wait_aof;
}

fn wait(cx: &mut Engine, args: &Args) -> Outcome {
    require!(
        cx.replication.upstream.is_none(),
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
    );
    wait_for(cx, integer(args[1])?.max(0) as usize, None, args)
}

fn wait_aof(cx: &mut Engine, args: &Args) -> Outcome {
    let (local, replicas) = (integer_between(args[1], 0, 1)? == 1, count(args[2])?);
    require!(
        cx.replication.upstream.is_none(),
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated."
    );
    require!(
        !local || cx.settings.append_only,
        "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."
    );
    wait_for(cx, replicas, Some(local), args)
}

fn wait_for(cx: &mut Engine, replicas: usize, local: Option<bool>, args: &Args) -> Outcome {
    let timeout = cx.timeout_in_millis(args[args.len() - 1])?;
    if cx.is_durable(cx.client().write_offset, replicas, local) || !cx.can_block() {
        cx.reply_durability(local.is_some());
    } else {
        cx.replication.wants_acknowledgements = true;
        cx.block(Wait::Durable { replicas, local }, timeout, args);
    }
    Ok(())
}

impl Engine {
    /// Whether this node's AOF has the log up to `offset`, and how many replicas do: applied, or with `on_disk` synced.
    pub fn durability(&self, offset: u64, on_disk: bool) -> (bool, usize) {
        let reached =
            |follower: &Follower| if on_disk { follower.fsynced } else { Some(follower.acknowledged) } >= Some(offset);
        let local = self.persistence.aof.as_ref().and_then(|aof| aof.fsynced()) >= Some(offset);
        (local, self.replicas().filter(|(_, follower)| follower.is_streaming() && reached(follower)).count())
    }

    pub fn is_durable(&self, offset: u64, replicas: usize, local: Option<bool>) -> bool {
        let (is_local, count) = self.durability(offset, local.is_some());
        count >= replicas && (is_local || local != Some(true))
    }

    pub fn reply_durability(&mut self, on_disk: bool) {
        let (is_local, count) = self.durability(self.client().write_offset, on_disk);
        if on_disk {
            self.reply.array(2);
            self.reply.flag(is_local);
        }
        self.reply.count(count);
    }
}

//! Whether a request may run, in the order in which Redis asks.

use super::Engine;
use crate::{
    args::Args,
    clients::State,
    cluster::Phase,
    error::{Error, Outcome, fail, require},
    table::{Flags, Row},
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

impl Engine {
    #[inline]
    pub(super) fn admit(&mut self, row: &'static Row, args: &Args) -> Outcome<Admission> {
        if self.sentinel.is_some() && !crate::sentinel::serves(row) {
            return Err(crate::table::unknown_command(args));
        }
        row.check_arity(args)?;
        let client = self.client();
        let queued = client.transaction.is_some() && !row.is(Flags::UNQUEUED);
        if !row.is(Flags::NO_AUTH) && !self.is_authenticated(client) {
            return Err(Error::fixed("NOAUTH Authentication required."));
        }
        require!(!(queued && row.is(Flags::NO_MULTI)), "ERR Command not allowed inside a transaction");
        self.check_permissions(row, args, "toplevel")?;
        let demands = self.demands(row, args);
        if self.lifecycle.phase() != Phase::Serving || self.persistence.loading.is_some() {
            self.check_has_data(row, demands.all)?;
        }
        if !self.check_route(row, args, demands.any)? {
            return Ok(Admission::Later);
        }
        if demands.any.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            self.check_hold_stands()?;
        }
        if self.settings.max_memory > 0 && !self.reentered {
            self.stats.out_of_memory = !self.make_room();
            // A queued command takes memory whatever it does.
            if self.stats.out_of_memory && (queued || demands.any.contains(Flags::DENYOOM)) {
                return Err(Error::OUT_OF_MEMORY);
            }
        }
        if demands.any.contains(Flags::WRITE) {
            self.check_writable()?;
        }
        self.check_connection(row, demands)?;
        if let Some(script) = self.scripting.running.as_ref().filter(|_| !row.is(Flags::ALLOW_BUSY)) {
            return Err(script.busy_error());
        }
        if self.must_wait(row, args, demands.any) {
            return Ok(Admission::Later);
        }
        Ok(if queued { Admission::Queue } else { Admission::Now })
    }

    #[inline]
    fn demands(&self, row: &Row, args: &Args) -> Demands {
        match &self.client().transaction {
            Some(queued) if row.name == "exec" => Demands { any: queued.any_flags, all: queued.all_flags },
            _ => {
                let flags = self.flags_of(row, args);
                Demands { any: flags, all: flags }
            }
        }
    }

    fn check_has_data(&self, row: &Row, flags: Flags) -> Outcome {
        match &self.persistence.loading {
            _ if flags.contains(Flags::LOADING) => Ok(()),
            Some(_) => fail!("LOADING Redis is loading the dataset in memory"),
            None if row.name == "ping" => Ok(()),
            None => fail!("LOADING This node has no data to serve: {}", self.lifecycle.phase().unready_reason()),
        }
    }

    #[inline]
    pub fn check_writable(&self) -> Outcome {
        self.check_disk()?;
        self.check_no_replica_is_fuller()?;
        if self.lacks_lease() {
            return Err(self.lease_error());
        } else if self.replication.upstream.is_some() {
            // During FAILOVER the write waits, in case that is called off.
            let is_writable = !self.settings.replica_read_only || self.replication.failover.is_some();
            require!(is_writable, "READONLY You can't write against a read only replica.");
        } else if self.settings.min_replicas > 0 && self.settings.min_replicas_lag > 0 {
            require!(
                self.good_replicas() >= self.settings.min_replicas,
                "NOREPLICAS Not enough good replicas to write."
            );
        }
        Ok(())
    }

    #[inline]
    fn check_connection(&self, row: &Row, demands: Demands) -> Outcome {
        let client = self.client();
        if client.is(State::SUBSCRIBED) && !self.reply.is_resp3() && !row.is(Flags::SUBSCRIBER) {
            let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            fail!("ERR Can't execute '{}': {allowed}", row.name);
        }
        if self.refuses_stale_reads() && !demands.all.contains(Flags::STALE) {
            fail!("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
        }
        if client.is(State::MONITOR | State::FOLLOWER) {
            let touches_data = demands.any.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE);
            require!(!touches_data, "ERR Replica can't interact with the keyspace");
        }
        Ok(())
    }

    #[inline]
    pub fn refuses_stale_reads(&self) -> bool {
        !self.settings.serve_stale_data && self.replication.upstream.as_ref().is_some_and(|link| !link.is_up())
    }

    pub fn writes_must_wait(&self) -> bool {
        self.pause.is_held() || self.even_holder_must_wait()
    }

    pub(super) fn even_holder_must_wait(&self) -> bool {
        self.pause.stops_log() || self.snapshot_is_congested() || self.aof_is_stalled()
    }

    #[inline]
    fn must_wait(&self, row: &Row, args: &Args, flags: Flags) -> bool {
        if self.client().is(State::FOLLOWER) {
            return false;
        }
        let writes = flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        let is_kept_out = self.pause.stops_log() || (self.pause.is_held() && !self.is_holder());
        if self.pause.holds_all() || (writes && is_kept_out) {
            return true;
        }
        writes && self.snapshot_is_congested() && {
            let keys = row.find_keys(args);
            keys.is_empty() || keys.iter().any(|(index, _)| self.db.write_would_save(args[*index]))
        }
    }
}

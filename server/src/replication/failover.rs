//! FAILOVER: swapping roles with a replica, where no bus decides them.

use super::{Follower, Target};
use crate::{
    args::{Args, Options, integer_between, text},
    engine::Engine,
    error::{Error, Outcome, error, require},
    table::commands,
};

commands! {
    "failover", -1, [ADMIN NOSCRIPT STALE], [] => failover;
}

pub struct Failover {
    /// `None` takes the first replica that has everything.
    heir: Option<(String, u16)>,
    deadline: Option<u64>,
    is_forced: bool,
    /// Whether this node has stepped down, and asks the heir to step up.
    pub is_swapping: bool,
}

fn failover(cx: &mut Engine, args: &Args) -> Outcome {
    require!(
        !cx.settings.cluster_enabled,
        "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead."
    );
    require!(!cx.settings.is_managed(), "ERR FAILOVER is not allowed on a managed node; use RUSSET HANDOVER");
    let mut failover = Failover { heir: None, deadline: None, is_forced: false, is_swapping: false };
    let mut options = Options(&args[1..]);
    while let Some(word) = options.word() {
        match &word[..] {
            b"abort" if args.len() == 2 => {
                require!(cx.replication.failover.is_some(), "ERR No failover in progress.");
                cx.abort_failover("it was aborted by FAILOVER ABORT");
                return Ok(cx.reply.ok());
            }
            b"to" if failover.heir.is_none() => {
                failover.heir =
                    Some((text(options.value()?).into(), integer_between(options.value()?, 0, 65535)? as u16));
            }
            b"timeout" if failover.deadline.is_none() => {
                let millis = u64::try_from(options.integer()?).ok().filter(|millis| *millis > 0);
                let millis = millis.ok_or_else(|| error!("ERR FAILOVER timeout must be greater than 0"))?;
                failover.deadline = Some(cx.clock.millis().saturating_add(millis));
            }
            b"force" if !failover.is_forced => failover.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    require!(cx.replication.failover.is_none(), "ERR FAILOVER already in progress.");
    require!(cx.replication.upstream.is_none(), "ERR FAILOVER is not valid when server is a replica.");
    cx.check_not_held()?;
    require!(cx.replicas().next().is_some(), "ERR FAILOVER requires connected replicas.");
    require!(
        !failover.is_forced || (failover.heir.is_some() && failover.deadline.is_some()),
        "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
    );
    if let Some(heir) = &failover.heir {
        let found = cx.replicas().find(|(key, follower)| cx.replica_address(*key, follower) == *heir);
        let (_, follower) = found.ok_or_else(|| error!("ERR FAILOVER target HOST and PORT is not a replica."))?;
        require!(follower.is_streaming(), "ERR FAILOVER target replica is not online.");
    }
    cx.commit_effects();
    cx.replication.wants_acknowledgements = true;
    cx.request_acknowledgements();
    (cx.replication.failover, cx.pause.for_handover) = (Some(failover), true);
    cx.refresh_modes();
    Ok(cx.reply.ok())
}

impl Engine {
    pub fn failover_state(&self) -> &'static str {
        match &self.replication.failover {
            None => "no-failover",
            Some(Failover { is_swapping: false, .. }) => "waiting-for-sync",
            Some(_) => "failover-in-progress",
        }
    }

    pub fn advance_failover(&mut self) {
        let Some(failover) = self.replication.failover.as_ref().filter(|it| !it.is_swapping) else { return };
        let has_all = |follower: &Follower| follower.is_streaming() && follower.acknowledged >= self.log.end();
        let mut ready = self.replicas().filter(|(_, it)| has_all(it)).map(|(key, it)| self.replica_address(key, it));
        let is_late = failover.deadline.is_some_and(|deadline| deadline <= self.clock.millis());
        let heir = ready.find(|address| failover.heir.as_ref().is_none_or(|heir| heir == address));
        drop(ready);
        match heir.or(failover.heir.clone().filter(|_| is_late && failover.is_forced)) {
            Some(heir) => {
                self.replication.failover.iter_mut().for_each(|failover| failover.is_swapping = true);
                self.settings.replica_of = Some(heir.clone());
                self.follow(Some(Target::at(heir)));
            }
            None if is_late => self.abort_failover("no replica caught up in time"),
            None => {}
        }
    }

    pub(super) fn abort_failover(&mut self, reason: &str) {
        log::warn!("The failover is off: {reason}");
        self.settings.replica_of = None;
        self.follow(None);
        self.end_failover();
    }

    pub(super) fn end_failover(&mut self) {
        if self.replication.failover.take().is_some() {
            self.pause.for_handover = false;
            self.refresh_modes();
            self.clients.release_postponed();
        }
    }
}

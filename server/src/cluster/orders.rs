//! CLUSTER FAILOVER and SENTINEL FAILOVER reply once the primary has changed, or with the reason why it has not.

use crate::{
    args::Args,
    clients::Wait,
    engine::Engine,
    error::{Error, Outcome, error, require},
};

/// Past the time for which any order stands, and the handover that it may have begun.
const PATIENCE_MILLIS: u64 = 15_000;
const NO_MAJORITY: Error = Error::fixed(
    "NOQUORUM No election can be won, as half of the voters or more cannot be reached. To go on without them, \
     use russet failover --force, or CLUSTER FAILOVER TAKEOVER in a cluster.",
);

/// The primary that a client has asked to have replaced.
pub enum Order {
    /// On the bus, by its epoch.
    Epoch(u64),
    /// Watched by a Sentinel, by its group's name and epoch.
    Watched(String, u64),
}

impl Engine {
    pub fn check_election_is_possible(&self) -> Outcome {
        let can_elect = |cluster: &super::Cluster| cluster.primary().is_none_or(|it| cluster.members.can_elect(it));
        if self.cluster.as_ref().is_none_or(can_elect) { Ok(()) } else { Err(NO_MAJORITY) }
    }

    /// The order to replace the present primary on the bus.
    pub fn order_on_bus(&self) -> Order {
        Order::Epoch(self.cluster.as_ref().and_then(|cluster| cluster.primary()).map_or(0, |primary| primary.epoch()))
    }

    pub fn check_can_await_order(&self) -> Outcome {
        require!(
            self.can_block(),
            "ERR A failover cannot be ordered in a transaction or a script, which cannot wait for it"
        );
        Ok(())
    }

    pub fn await_order(&mut self, order: Order, request: &Args) -> Outcome {
        match self.outcome_of(&order) {
            Some(outcome) => outcome.map(|()| self.reply.ok()),
            None => Ok(self.block(Wait::Failover(order), PATIENCE_MILLIS, request)),
        }
    }

    /// `None` while it may still happen.
    pub fn outcome_of(&self, order: &Order) -> Option<Outcome> {
        let (has_happened, is_open) = match order {
            Order::Watched(name, epoch) => self.progress_of_watched_failover(name, *epoch),
            Order::Epoch(epoch) => {
                let cluster = self.cluster.as_ref()?;
                let (members, primary) = (&cluster.members, cluster.primary()?);
                let is_chosen = members.me.witness || members.me.is_primary();
                (primary.epoch() > *epoch && is_chosen, members.is_order_open(primary))
            }
        };
        if has_happened { Some(Ok(())) } else { (!is_open).then(|| Err(self.order_failure())) }
    }

    pub fn order_failure(&self) -> Error {
        self.check_election_is_possible().err().unwrap_or_else(|| {
            error!(
                "ERR The failover has not happened. The primary did not hand over in time, as while it runs a script \
                 or holds writes for a restore, or too few voters answered. Try again when that is over."
            )
        })
    }
}

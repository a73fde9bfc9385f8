//! Keeping a primary that restarted with less from overwriting its replicas, where no bus decides roles.

use super::Handshake;
use crate::{
    engine::Engine,
    error::{Outcome, fail},
};

/// Replicas ask again every second or sooner. One that first asks later than this finds a primary that has taken
/// writes of its own, so that one is refused and the primary goes on.
const PATIENCE_MILLIS: u64 = 5000;
pub const REFUSAL: &str = "this primary restarted with less data than";

#[derive(Default)]
pub struct Protection {
    /// Whether the log is the one that this primary started with, which may lack writes of its last run.
    pub is_armed: bool,
    /// Until when a fuller replica takes this primary out of service.
    watches_until: u64,
    fuller_replica: Option<String>,
}

impl Protection {
    pub fn armed(now: u64) -> Self {
        Self { is_armed: true, watches_until: now + PATIENCE_MILLIS, fuller_replica: None }
    }
}

impl Engine {
    /// Refuses a full sync that would drop writes which this primary once had.
    pub(super) fn protect_replica(&mut self, handshake: &Handshake, id: &str, offset: u64) -> Outcome {
        let (position, now) = (&self.log.position, self.clock.millis());
        let was_ours = handshake.last_write.is_some() || position.ancestors.first().is_some_and(|(old, _)| old == id);
        let is_fuller = was_ours && !position.descends_from(id, handshake.last_write.unwrap_or(offset));
        let is_armed = self.replication.protection.is_armed && self.settings.protect_replicas;
        if !is_fuller || !is_armed || handshake.is_archiver {
            return Ok(());
        }
        let replica = self.addresses_of(self.client())[0].clone();
        let protection = &mut self.replication.protection;
        if now < protection.watches_until {
            if protection.fuller_replica.replace(replica.clone()).is_none() {
                log::warn!("Refusing writes: {REFUSAL} its replica at {replica}");
            }
            protection.watches_until = now + PATIENCE_MILLIS;
        }
        fail!("ERR {REFUSAL} you have. Keep yours with REPLICAOF NO ONE, or drop it by repeating REPLICAOF")
    }

    /// PING fails too, so that a Sentinel promotes the replica.
    #[inline]
    pub fn check_no_replica_is_fuller(&self) -> Outcome {
        let Protection { is_armed, watches_until, fuller_replica } = &self.replication.protection;
        match fuller_replica {
            Some(replica) if *is_armed && self.settings.protect_replicas && self.clock.millis() < *watches_until => {
                fail!(
                    "MISCONF Writes are refused: {REFUSAL} its replica at {replica}. Promote that one, or set repl-protect-replicas to no."
                )
            }
            _ => Ok(()),
        }
    }
}

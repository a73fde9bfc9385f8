//! Keeping a primary that restarted with less from overwriting its replicas, where no bus decides roles.

use crate::{core::Core, session::clients::Handshake};
use russet_commands::{Outcome, fail};

/// Replicas ask again every second or sooner. One that first asks later than this finds a primary that has taken
/// writes of its own, so that one is refused and the primary goes on.
const PATIENCE_MILLIS: u64 = 5000;
pub const REFUSAL: &str = "this primary restarted with less data than";

#[derive(Default)]
pub struct Protection {
    /// Whether the log is the one that this primary started with, which may lack writes of its last run.
    is_armed: bool,
    /// Until when a fuller replica takes this primary out of service.
    watches_until: u64,
    fuller_replica: Option<String>,
}

impl Protection {
    pub fn armed(now: u64) -> Self {
        Self { is_armed: true, watches_until: now + PATIENCE_MILLIS, fuller_replica: None }
    }

    pub fn disarm(&mut self) {
        self.is_armed = false;
    }

    /// Refuses a full sync that would drop writes which this primary once had. The replica is at `address`, and asks
    /// to go on from `offset` in the log `id`.
    pub fn check_sync(
        &mut self,
        core: &Core,
        address: String,
        handshake: &Handshake,
        (id, offset): (&str, u64),
    ) -> Outcome {
        let position = core.log.position();
        let was_ours = handshake.last_write.is_some() || position.ancestors.first().is_some_and(|(old, _)| old == id);
        let is_fuller = was_ours && !position.descends_from(id, handshake.last_write.unwrap_or(offset));
        if !is_fuller || !self.is_armed || !core.settings.protect_replicas || handshake.is_archiver {
            return Ok(());
        }
        let now = core.clock.millis();
        if now < self.watches_until {
            if self.fuller_replica.is_none() {
                tracing::warn!("Refusing writes: {REFUSAL} its replica at {address}");
            }
            self.fuller_replica = Some(address);
            self.watches_until = now + PATIENCE_MILLIS;
        }
        fail!("ERR {REFUSAL} you have. Keep yours with REPLICAOF NO ONE, or drop it by repeating REPLICAOF")
    }

    /// PING fails too, so that a Sentinel promotes the replica.
    #[inline]
    pub fn check_no_replica_is_fuller(&self, core: &Core) -> Outcome {
        let Some(replica) = &self.fuller_replica else { return Ok(()) };
        if self.is_armed && core.settings.protect_replicas && core.clock.millis() < self.watches_until {
            fail!(
                "MISCONF Writes are refused: {REFUSAL} its replica at {replica}. Promote that one, or set \
                 repl-protect-replicas to no."
            );
        }
        Ok(())
    }
}

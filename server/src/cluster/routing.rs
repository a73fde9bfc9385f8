//! Sending a request to the node that owns its slot.

use crate::{
    args::{Args, borrowed},
    clients::State,
    engine::Engine,
    error::{Outcome, fail, require},
    table::{Flags, Row},
};
use russet_resp::key_slot;

impl Engine {
    #[inline]
    pub fn check_route(&self, row: &Row, args: &Args, flags: Flags) -> Outcome {
        let mut slot = None;
        match &self.client().transaction {
            Some(queued) if row.name == "exec" => {
                queued.commands.iter().try_for_each(|(row, args)| add_slots(&mut slot, row, &borrowed(args)))?
            }
            _ => add_slots(&mut slot, row, args)?,
        }
        slot.map_or(Ok(()), |slot| self.check_slot(slot, flags))
    }

    #[inline]
    pub fn check_slot(&self, slot: u16, flags: Flags) -> Outcome {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let is_up = cluster.is_covered || !self.settings.require_full_coverage;
        let replica_serves =
            || flags.contains(Flags::PUBSUB) || (self.client().is(State::READ_ONLY) && !flags.contains(Flags::WRITE));
        if is_up && cluster.shard_slots.contains(slot) && (self.replication.upstream.is_none() || replica_serves()) {
            return Ok(());
        }
        let owner = cluster.ownership.iter().find(|(_, slots)| slots.contains(slot));
        let Some(owner) = owner.and_then(|(id, _)| cluster.members.record(id)) else {
            fail!("CLUSTERDOWN Hash slot not served")
        };
        require!(is_up, "CLUSTERDOWN The cluster is down");
        fail!("MOVED {slot} {}:{}", owner.contact.client_host(), owner.contact.client_port())
    }
}

#[inline]
fn add_slots(slot: &mut Option<u16>, row: &Row, args: &Args) -> Outcome {
    for (index, _) in row.find_keys(args) {
        let next = key_slot(args[index]);
        require!(*slot.get_or_insert(next) == next, "CROSSSLOT Keys in request don't hash to the same slot");
    }
    Ok(())
}

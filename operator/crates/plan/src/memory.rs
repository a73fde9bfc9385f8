//! Whether the data fits the memory that a spec gives it.

use russet_api::{Deployment, format_bytes};

use crate::{World, budget::Budget, obstacle::Obstacle, reason};

/// Refuses to lower `maxmemory` below the data, unless the policy lets a server make room.
pub(crate) fn overfull(deployment: &Deployment, world: &World, budget: &Budget) -> Option<Obstacle> {
    let wanted = budget.max_memory;
    if wanted == 0 || deployment.spec.memory.policy.evicts_any_key() {
        return None;
    }
    let lowered = world.servers().map(|(id, it)| (id, it.memory)).filter(|(_, it)| it.max == 0 || it.max > wanted);
    let (id, memory) = lowered.filter(|(_, memory)| memory.used > wanted).max_by_key(|(_, memory)| memory.used)?;
    let (name, used, wanted) = (id.name(deployment), format_bytes(memory.used), format_bytes(wanted));
    let message = format!("{name} uses {used}, and the new maxmemory would be {wanted}");
    Some(Obstacle::new(reason::DATA_WOULD_NOT_FIT, message))
}

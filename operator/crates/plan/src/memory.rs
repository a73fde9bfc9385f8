//! How a server's memory limit is shared out.

use russet_api::{CommonSpec, Deployment, Invalid, Size, format_bytes};

use crate::{Obstacle, World, backlog, reason};

const MIB: u64 = 1 << 20;
/// For the program itself, clients' buffers and a snapshot's, where a tenth of the limit would be too little.
const MIN_BUFFERS: u64 = 32 * MIB;
const BACKLOG_CAP_WITHOUT_LIMIT: u64 = 256 * MIB;

#[derive(Debug)]
pub(crate) struct Budget {
    /// Zero for no bound.
    pub max_memory: u64,
    /// All of it is set aside, so that a backlog that grows never takes memory from the data.
    pub backlog_cap: u64,
    /// How far a replica may fall behind before it is dropped.
    pub replica_output: u64,
}

impl Budget {
    pub fn new(spec: &CommonSpec) -> Result<Self, Invalid> {
        let fixed_backlog = spec.replication.backlog.bytes();
        let asked = spec.memory.max.as_ref().and_then(Size::bytes);
        let Some(limit) = spec.resources.limits.as_ref().and_then(|limits| limits.memory.as_ref()?.bytes()) else {
            let backlog_cap = fixed_backlog.unwrap_or(BACKLOG_CAP_WITHOUT_LIMIT);
            let replica_output = backlog_cap.saturating_add(BACKLOG_CAP_WITHOUT_LIMIT);
            return Ok(Self { max_memory: asked.unwrap_or(0), backlog_cap, replica_output });
        };
        let backlog_cap = fixed_backlog.unwrap_or((limit / 10).max(backlog::FLOOR));
        let buffers = (limit / 10).max(MIN_BUFFERS);
        let room = limit.saturating_sub(backlog_cap).saturating_sub(buffers);
        if room < asked.unwrap_or(MIB) {
            let [limit, backlog, buffers, room] = [limit, backlog_cap, buffers, room].map(format_bytes);
            return Err(Invalid::new(
                if asked.is_some() { "spec.memory.max" } else { "spec.replication.backlog" },
                format!(
                    "a limit of {limit}, less {backlog} of backlog and {buffers} of buffers, leaves {room} for data"
                ),
            ));
        }
        Ok(Self { max_memory: asked.unwrap_or(room), backlog_cap, replica_output: backlog_cap + buffers / 2 })
    }
}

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

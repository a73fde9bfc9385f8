//! How a server's memory limit is shared out.

use russet_api::{CommonSpec, Invalid, Size, format_bytes};

const MIB: u64 = 1 << 20;
/// For the program itself, clients' buffers and a snapshot's, where a tenth of the limit would be too little.
const MIN_BUFFERS: u64 = 32 * MIB;
pub(crate) const MIN_BACKLOG: u64 = 4 * MIB;
const BACKLOG_CAP_WITHOUT_LIMIT: u64 = 256 * MIB;

#[derive(Debug)]
pub struct Budget {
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
        let backlog_cap = fixed_backlog.unwrap_or((limit / 10).max(MIN_BACKLOG));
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

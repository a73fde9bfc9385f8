//! The Kubernetes objects that a deployment needs. Nothing here does I/O.

mod binding;
mod job;
mod metadata;
mod names;
mod network;
mod placement;
mod pod;
mod proxy;
mod server_pod;
mod storage;
#[cfg(test)]
mod tests;
mod workload;

pub use binding::binding;
pub use job::{backup_job, dry_run_job, in_place_job, relay_job, restore_job, verify_job};
pub use metadata::{CONFIG, CREDENTIALS, DUE, REVISION, TASK};
pub use names::*;
pub use network::{network_policy, outside_address, services};
pub use placement::due_now;
pub use proxy::{proxy, proxy_budget};
pub use server_pod::{has_agent_for, revision};
pub use storage::{claims, manifest, secret, storage_request};
pub use workload::{disruption_budget, stateful_set};

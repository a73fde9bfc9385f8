mod agent;
mod archive;
mod clock;
mod relay;
mod server;
mod store;
mod workload;
mod writer;

pub use agent::agent_status;
pub use archive::{Archive, files_under};
pub use clock::{Clock, MONTH};
pub use relay::{Fault, Relay};
pub use server::{Contents, Server, contents};
pub use store::Store;
pub use workload::Workload;
pub use writer::{busy_keys, while_writing};

pub const RUSSET: &str = env!("CARGO_BIN_EXE_russet");

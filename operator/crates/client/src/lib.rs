//! One connection to a Redis-compatible server. It knows no pool, retry or redirection: callers address each node.

mod address;
mod connection;
mod nodes;
mod password;
mod tls;

pub use address::{Address, Endpoint, UrlError};
pub use connection::{Connection, Error, Socket, Timeouts};
pub use nodes::ClusterNode;
pub use password::read_password;
pub use russet_protocol::{Info, Phase as NodeState, Role};
pub use tls::{Pem, Tls};

//! A server to follow, or to move slots to.

use russet_quorum::cluster::Record;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// Its node id. A name can lead to another node for a while after pods restart.
    pub node: Option<String>,
    /// It is `outside-primary`, which has credentials of its own.
    pub is_outside: bool,
}

impl Target {
    pub fn at((host, port): (String, u16)) -> Self {
        Self { host, port, ..Self::default() }
    }

    pub fn of_peer(node: &Record, uses_tls: bool) -> Self {
        Self { node: Some(node.id.clone()), ..Self::at((node.contact.host.clone(), node.contact.port_for(uses_tls))) }
    }
}

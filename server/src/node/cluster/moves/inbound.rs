//! The target's end of a move.

use crate::{
    log::LogReader,
    session::clients::{ClientKey, Clients},
};

#[derive(Default)]
pub struct Inbound {
    /// The id of the source's connection.
    client: u64,
    pub reader: LogReader,
    /// The database that the source has selected.
    pub db: usize,
    /// Where the imported writes end in this node's log.
    pub end: u64,
}

impl Inbound {
    pub fn from_client(client: u64) -> Self {
        Self { client, ..Self::default() }
    }

    pub fn is_from(&self, client: u64) -> bool {
        self.client == client
    }

    pub fn source(&self, clients: &Clients) -> Option<ClientKey> {
        clients.by_id(self.client)
    }
}

//! What a client has said of itself, and what each connection on its behalf must say again.

use russet_client::{Connection, Error};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    /// The arguments of AUTH.
    pub credentials: Vec<Vec<u8>>,
    pub is_resp3: bool,
    pub db: Vec<u8>,
    pub name: Vec<u8>,
    /// Its connections only check passwords, and so are logged in as whoever came last.
    pub is_for_checks: bool,
}

impl Login {
    pub async fn perform(&self, connection: &mut Connection) -> Result<(), Error> {
        if !self.credentials.is_empty() {
            connection.call(&[&[b"AUTH".to_vec()], &self.credentials[..]].concat()).await?;
        }
        // A server that has this sends a client on when it steps down, in place of closing its connection.
        connection.pipeline([["CLIENT", "CAPA", "redirect"]]).await?;
        if self.is_resp3 {
            connection.call(&["HELLO", "3"]).await?;
        }
        if !self.db.is_empty() {
            connection.call(&[&b"SELECT"[..], &self.db]).await?;
        }
        if !self.name.is_empty() {
            // Unlike CLIENT SETNAME, this needs no permission, which the client may have had no need of.
            let version: &[u8] = if self.is_resp3 { b"3" } else { b"2" };
            connection.call(&[&b"HELLO"[..], version, b"SETNAME", &self.name]).await?;
        }
        Ok(())
    }
}

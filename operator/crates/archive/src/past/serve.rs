//! A server that shows the data of one moment, and can be moved to another.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use russet_client::{Address, Connection};
use russet_protocol::ReplayCommand;

use super::Past;
use crate::{Plan, Result, Source, restore::ChildServer};

const POLL: Duration = Duration::from_millis(50);

/// Dropping it ends the server.
pub struct ShownMoment {
    past: Past,
    server: ChildServer,
    control: Connection,
}

impl Past {
    /// Starts a server on a port of the loopback address, with the data of this plan.
    pub async fn serve(&self, plan: &Plan, port: u16) -> Result<(ShownMoment, u64)> {
        let mut server = self.restorer(plan.sources.clone()).spawn_child(Some(port))?;
        let mut shown = ShownMoment { past: self.clone(), control: server.connect().await?, server };
        shown.show(plan).await.map(|keys| (shown, keys))
    }
}

impl ShownMoment {
    pub fn address(&self) -> &Address {
        &self.server.endpoint().address
    }

    /// Replaces the data, and returns its count of keys. Clients stay connected, and get -LOADING meanwhile.
    pub async fn show(&mut self, plan: &Plan) -> Result<u64> {
        self.past.read_bytes.store(0, Relaxed);
        self.past.planned_bytes.store(plan.sources.iter().map(Source::bytes).sum(), Relaxed);
        let mut restorer = self.past.restorer(plan.sources.clone());
        restorer.freezes = true;
        Ok(restorer.fill_nodes(&[(self.server.endpoint().clone(), None)]).await?.keys)
    }

    /// Waits for a client to send RUSSET TIME. Returns its id, and the words after those two.
    pub async fn next_question(&mut self) -> Result<(u64, String)> {
        loop {
            let reply = self.control.call(&ReplayCommand::Asked.words()).await?;
            if let Some([client, words]) = reply.as_items() {
                let words = String::from_utf8_lossy(words.as_bytes().unwrap_or_default());
                return Ok((client.as_integer().unwrap_or_default() as u64, words.into()));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn answer(&mut self, client: u64, reply: std::result::Result<&str, &str>) -> Result<()> {
        let reply = reply.map(str::as_bytes).map_err(str::as_bytes);
        self.control.call(&ReplayCommand::Answer { client, reply }.words()).await?;
        Ok(())
    }
}

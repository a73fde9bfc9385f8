//! The feeder of a standby: it reads an archive as that grows, or a live cluster, and is a primary to one shard of the standby.
//!
//! The shard gets the writes of its own slots from whichever of the source's shards has each at the time. So it sees
//! nothing of the source's failovers and moves. What cannot be followed that way is mended by a new copy.

mod cursor;
mod feed;
mod live;
mod route;
mod session;
mod start;
mod translate;

use std::{path::PathBuf, sync::Arc};

use tokio::{net::TcpListener, sync::Notify};

use crate::{Error, Knowledge, Result, ServerCommand};

pub struct Feeder {
    /// With none, the server names a cluster.
    pub archive: Option<String>,
    /// With none, the archive must have only one.
    pub history: Option<String>,
    /// Holds the password with which the server logs in.
    pub password_file: PathBuf,
    pub server_command: ServerCommand,
    pub knowledge: Knowledge,
}

impl Feeder {
    /// Runs until it is dropped.
    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let feeder = Arc::new(self);
        let is_replaced = Arc::new(Notify::new());
        let mut sessions = tokio::task::JoinSet::new();
        loop {
            let (socket, _) =
                listener.accept().await.map_err(|cause| Error::Usage(format!("cannot listen: {cause}")))?;
            while sessions.try_join_next().is_some() {}
            let (feeder, is_replaced) = (feeder.clone(), is_replaced.clone());
            sessions.spawn(async move {
                if let Err(error) = session::run(&feeder, socket, &is_replaced).await {
                    tracing::warn!("{error}");
                }
            });
        }
    }
}

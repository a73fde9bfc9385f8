//! The servers to archive, and the history that they belong to.

use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use russet_client::{Address, Connection, Endpoint, Timeouts};

use crate::{
    Archive, Error, Result,
    format::layout,
    source::{Link, Server},
};

#[derive(Clone)]
pub struct Origin {
    endpoint: Endpoint,
    password_file: Option<PathBuf>,
    deployment: Option<String>,
    /// A server with no identity is then a stranger.
    managed: bool,
    /// The user or the server named the history.
    is_named: bool,
}

/// The endpoint with the password that is in `file` now.
pub async fn with_password(endpoint: &Endpoint, file: Option<&Path>) -> Result<Endpoint> {
    let Some(file) = file else { return Ok(endpoint.clone()) };
    Ok(Endpoint { password: Some(read_password(file).await?), ..endpoint.clone() })
}

pub(crate) async fn read_password(file: &Path) -> Result<String> {
    russet_client::read_password(file).await.map_err(Error::file(file))
}

impl Origin {
    /// `deployment` names the history of servers that have no identity, and must match that of those that have one.
    pub fn new(endpoint: Endpoint, password_file: Option<PathBuf>, deployment: Option<String>) -> Self {
        Self { endpoint, password_file, is_named: deployment.is_some(), deployment, managed: false }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.endpoint.address
    }

    pub(crate) fn at(&self, address: Address) -> Self {
        Self { endpoint: self.endpoint.at(address), ..self.clone() }
    }

    pub(crate) async fn connect(&self) -> Result<(Server, Connection)> {
        let (server, connection) = Server::connect(&self.login().await?).await?;
        match (&self.deployment, &server.deployment) {
            (Some(wanted), found) if found.as_ref().map_or(self.managed, |found| found != wanted) => {
                let found = found.as_ref().map_or("no deployment".into(), |found| format!("the deployment '{found}'"));
                Err(Error::at(self.address(), format!("belongs to {found}, not to '{wanted}'")))
            }
            _ => Ok((server, connection)),
        }
    }

    pub(crate) async fn link(&self, server: &Server) -> Result<Link> {
        let connection = Connection::open(&self.login().await?, Timeouts::default()).await?;
        Link::open(connection, server.deployment.as_deref()).await
    }

    async fn login(&self) -> Result<Endpoint> {
        with_password(&self.endpoint, self.password_file.as_deref()).await
    }

    /// The name of the server's history. By default, two addresses never share one.
    pub(crate) fn history(&self, server: &Server) -> String {
        let Address { host, port } = self.address();
        server.deployment.clone().or(self.deployment.clone()).unwrap_or_else(|| format!("{host}-{port}"))
    }

    /// Nothing but its replication ids tells its data from another server's at the same address.
    pub(crate) fn is_known_by_address_alone(&self, server: &Server) -> bool {
        !self.is_named && server.deployment.is_none() && server.cluster.is_none()
    }

    /// One server for each shard, and an origin that accepts only their deployment.
    pub(crate) async fn survey(&self, archive: &Archive) -> Result<(Self, Vec<Server>)> {
        let (seed, _) = self.connect().await?;
        seed.require_data()?;
        let history = self.history(&seed);
        let origin = Self { deployment: Some(history.clone()), managed: seed.deployment.is_some(), ..self.clone() };
        let members: Vec<Self> = seed.shard_addresses().into_iter().map(|address| origin.at(address)).collect();
        let connected = try_join_all(members.iter().map(Self::connect)).await?;
        let servers: Vec<Server> = connected.into_iter().map(|(server, _)| server).collect();
        servers.iter().try_for_each(Server::require_data)?;

        // The epochs of two clusters cannot be compared, so the older one could win every slot of a restore.
        let known = archive.folders(&layout::shards(&history)).await?;
        let is_current = |shard: &String| {
            servers.iter().any(|server| server.shard == *shard) || seed.nodes.iter().any(|node| node.id == *shard)
        };
        if !origin.managed
            && !origin.is_known_by_address_alone(&seed)
            && !known.is_empty()
            && !known.iter().any(is_current)
        {
            return Err(Error::Usage(format!(
                "{} shares no shard with the history '{history}' in {}\n\
                 help: start a new history with --deployment-id NAME",
                self.address(),
                archive.location()
            )));
        }
        Ok((origin, servers))
    }
}

//! Finding which primary of a live cluster has which slots.

use std::{net::IpAddr, path::Path};

use russet_client::{Address, Connection, Endpoint, Pem, Timeouts, Tls};
use russet_protocol::LiveSource;
use russet_resp::SlotSet;

use crate::{Error, Result, backup::read_password, source::Server};

#[derive(Clone)]
pub struct Cluster {
    source: LiveSource,
    /// Those that were last heard of, as the one that was named may be gone.
    nodes: Vec<Address>,
}

impl Cluster {
    pub fn new(source: LiveSource) -> Self {
        Self { source, nodes: Vec::new() }
    }

    fn named(&self) -> Address {
        Address::new(&self.source.host, self.source.port)
    }

    pub async fn connect(&self, address: &Address) -> Result<Connection> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let password = match given(&self.source.password_file) {
            Some(path) => Some(read_password(Path::new(&path)).await?),
            None => None,
        };
        let tls = self.source.tls.as_ref().map(|files| {
            let [authority, certificate, key] = files.each_ref().map(|path| given(path).map(|it| Pem::File(it.into())));
            // Nodes that know each other by address seldom have it in their certificates. A private authority is proof.
            let any_name = authority.is_some() && address.host.parse::<IpAddr>().is_ok();
            Tls { authority, certificate, key, any_name }
        });
        let endpoint = Endpoint { address: address.clone(), user: given(&self.source.user), password, tls };
        Ok(Connection::open(&endpoint, Timeouts::default()).await?)
    }

    async fn ask(&self, address: &Address) -> Result<Server> {
        Server::ask(&mut self.connect(address).await?).await
    }

    /// Each primary with its slots, as the first node that answers has them.
    async fn primaries(&mut self) -> Result<Vec<(Address, SlotSet)>> {
        let mut answer = self.ask(&self.named()).await;
        for node in &self.nodes {
            if answer.is_err() {
                answer = self.ask(node).await.or(answer);
            }
        }
        let server = answer?;
        if server.has_data && server.cluster.is_none() {
            let problem =
                "is no cluster, so its writes may span shards; follow it with shards: 1, and add shards later";
            return Err(Error::at(&server.address, problem));
        }
        // A node that has met no other does not know its own address.
        let address = |node: &russet_client::ClusterNode| match node.address() {
            unknown if unknown.host.is_empty() => server.address.clone(),
            known => known,
        };
        self.nodes = server.nodes.iter().map(address).collect();
        Ok(server.nodes.iter().filter(|node| node.is_primary()).map(|it| (address(it), it.slots.clone())).collect())
    }

    /// Splits slots by the primaries that have them.
    pub async fn share_out(&mut self, slots: &SlotSet) -> Result<Vec<SlotSet>> {
        let shares = self.primaries().await?.into_iter().map(|(_, owned)| owned.intersection(slots));
        let shares: Vec<_> = shares.filter(|share| !share.is_empty()).collect();
        let unowned = shares.iter().fold(slots.clone(), |left, share| left.difference(share));
        if unowned.is_empty() {
            Ok(shares)
        } else {
            Err(Error::at(&self.named(), format!("serves no slots {unowned}")))
        }
    }

    /// A connection to the primary that has all of these slots.
    pub async fn owner_of(&mut self, slots: &SlotSet) -> Result<Connection> {
        let primaries = self.primaries().await?;
        let owner = primaries.iter().find(|(_, owned)| !owned.intersection(slots).is_empty());
        let (address, _) = owner.ok_or_else(|| Error::at(&self.named(), format!("serves no slots {slots}")))?;
        let mut connection = self.connect(address).await?;
        check_owns(&Server::ask(&mut connection).await?, slots)?;
        Ok(connection)
    }
}

/// Fails unless the server's log has every write to these slots. A key that moves shows in it as deleted.
pub fn check_owns(server: &Server, slots: &SlotSet) -> Result<()> {
    let ownership = server.cluster.as_ref().filter(|_| server.is_primary);
    let ownership = ownership.ok_or_else(|| Error::at(&server.address, "is not serving as a primary"))?;
    if ownership.moving || !slots.difference(&ownership.slots).is_empty() {
        return Err(Error::Diverged(format!(
            "{} is moving slots; they are copied once that has ended",
            server.address
        )));
    }
    Ok(())
}

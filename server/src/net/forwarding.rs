//! Passes connections on to the shard's primary, byte for byte, on a thread of its own.

use std::{io, net::SocketAddr, sync::Arc, thread, time::Duration};
use tokio::sync::watch;
use tokio::{io::copy_bidirectional, net::TcpStream, runtime, time::timeout};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Forwarding {
    /// The node that leads. `None` while this one does.
    primary: watch::Sender<Option<String>>,
    /// Where it is, while this node has a link to it.
    address: Option<SocketAddr>,
    runtime: Option<runtime::Handle>,
    /// Each connection has a clone.
    tally: Arc<()>,
}

impl Forwarding {
    /// Another primary ends the connections to the last, so that their clients connect again.
    pub fn aim_at(&mut self, primary: Option<&str>, address: Option<SocketAddr>) {
        if self.primary.borrow().as_deref() != primary {
            self.primary.send_replace(primary.map(Into::into));
        }
        self.address = address;
    }

    pub fn is_on(&self) -> bool {
        self.primary.borrow().is_some()
    }

    /// With no way to the primary, or no room, it closes the connection, and the client tries another node.
    pub fn pass_on(&mut self, client: std::net::TcpStream, most: usize) -> io::Result<()> {
        let Some(address) = self.address.filter(|_| Arc::strong_count(&self.tally) <= most) else { return Ok(()) };
        let (mut primary, counted) = (self.primary.subscribe(), self.tally.clone());
        self.runtime()?.spawn(async move {
            tokio::select! {
                _ = join(client, address) => {}
                _ = primary.changed() => {}
            }
            drop(counted);
        });
        Ok(())
    }

    /// Not the side thread's, where heavy traffic would hold up heartbeats.
    fn runtime(&mut self) -> io::Result<runtime::Handle> {
        if let Some(handle) = &self.runtime {
            return Ok(handle.clone());
        }
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new().name("forward".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(self.runtime.insert(handle).clone())
    }
}

async fn join(client: std::net::TcpStream, primary: SocketAddr) -> io::Result<()> {
    let mut client = TcpStream::from_std(client)?;
    let mut server = timeout(CONNECT_LIMIT, TcpStream::connect(primary)).await??;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    socket2::SockRef::from(&client).set_keepalive(true)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

//! The connections between nodes. Each node dials every other, sends a heartbeat and gets one back. It all runs on
//! the side thread, from the view that the engine last gave it.

use super::{
    PeerAddress,
    membership::Membership,
    record::{Heartbeat, Record},
    wire::Wire,
};
use crate::engine::Wake;
use std::{collections::HashMap, io, net::IpAddr, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Handle,
    sync::{Semaphore, broadcast, mpsc, watch},
    task::JoinHandle,
    time::{Instant, sleep, sleep_until, timeout},
};

const BEAT: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_INCOMING: usize = 4096;
/// Messages that may wait in each direction. A peer that falls further behind misses publications.
const QUEUE: usize = 16 * 1024;
/// A payload's first byte.
const HEARTBEAT: u8 = b'H';
const PUBLICATION: u8 = b'P';

pub enum Arrival {
    /// With the addresses of both ends, and the address that was dialled if this is an answer.
    Heartbeat {
        heartbeat: Box<Heartbeat>,
        far: IpAddr,
        near: IpAddr,
        dialled: Option<PeerAddress>,
    },
    Publication {
        from: String,
        payload: Vec<u8>,
    },
}

#[derive(Clone)]
struct Shared {
    secret: watch::Sender<Vec<u8>>,
    view: watch::Receiver<Arc<Membership>>,
    arrivals: mpsc::Sender<Arrival>,
    publications: broadcast::WeakSender<Arc<[u8]>>,
    wake: Wake,
}

pub struct Bus {
    shared: Shared,
    runtime: Handle,
    listeners: Vec<std::net::TcpListener>,
    view: watch::Sender<Arc<Membership>>,
    pub arrivals: mpsc::Receiver<Arrival>,
    publications: broadcast::Sender<Arc<[u8]>>,
    /// By address, and whether the node is being met.
    dialers: HashMap<(PeerAddress, bool), JoinHandle<()>>,
}

impl Bus {
    pub fn new(runtime: &Handle, wake: Wake, listeners: Vec<std::net::TcpListener>, view: Membership) -> Self {
        let ((view, watcher), (sender, arrivals)) = (watch::channel(Arc::new(view)), mpsc::channel(QUEUE));
        let publications = broadcast::Sender::new(QUEUE);
        let shared = Shared {
            secret: watch::Sender::default(),
            view: watcher,
            arrivals: sender,
            publications: publications.downgrade(),
            wake,
        };
        Self { shared, runtime: runtime.clone(), listeners, view, arrivals, publications, dialers: HashMap::new() }
    }

    pub fn listen(&mut self) -> io::Result<()> {
        let _context = self.runtime.enter();
        for listener in self.listeners.drain(..) {
            self.runtime.spawn(self.shared.clone().listen(TcpListener::from_std(listener)?));
        }
        Ok(())
    }

    /// The key for new connections. It must be set before the first.
    pub fn set_secret(&self, secret: Vec<u8>) {
        self.shared.secret.send_replace(secret);
    }

    /// `urgent` sends heartbeats now rather than at their next time.
    pub fn show(&self, members: &Membership, urgent: bool) {
        self.view.send_if_modified(|view| {
            *view = Arc::new(members.clone());
            urgent
        });
    }

    /// Keeps a connection to each of these addresses, and to no other.
    pub fn dial(&mut self, wanted: impl Iterator<Item = (PeerAddress, bool)>) {
        let mut old = std::mem::take(&mut self.dialers);
        for key in wanted {
            let start = |key: &(PeerAddress, bool)| {
                old.remove(key).unwrap_or_else(|| self.runtime.spawn(self.shared.clone().dial(key.0.clone(), key.1)))
            };
            self.dialers.entry(key).or_insert_with_key(start);
        }
        old.values().for_each(JoinHandle::abort);
    }

    pub fn publish(&self, payload: &[u8]) {
        _ = self.publications.send([&[PUBLICATION], payload].concat().into());
    }
}

impl Shared {
    async fn listen(self, listener: TcpListener) {
        let room = Arc::new(Semaphore::new(MAX_INCOMING));
        while let Ok(permit) = room.clone().acquire_owned().await {
            let Ok((stream, address)) = listener.accept().await else {
                sleep(BEAT).await;
                continue;
            };
            let shared = self.clone();
            tokio::spawn(async move {
                let Err(error) = shared.answer(stream).await;
                log::debug!("The bus connection from {address} ended: {error}");
                drop(permit);
            });
        }
    }

    async fn open(&self, stream: TcpStream) -> io::Result<Wire> {
        let secret = self.secret.borrow().clone();
        Wire::open(stream, &secret).await
    }

    async fn answer(&self, stream: TcpStream) -> io::Result<std::convert::Infallible> {
        let (mut wire, mut peer) = (timeout(PATIENCE, self.open(stream)).await??, None::<Record>);
        loop {
            let payload = timeout(PATIENCE * 3, wire.receive()).await??;
            if let (Some(PUBLICATION), Some(peer)) = (payload.first().copied(), &peer) {
                self.deliver(Arrival::Publication { from: peer.id.clone(), payload: payload[1..].to_vec() }).await;
            } else {
                peer = Some(self.take_heartbeat(&wire, &payload, None).await?);
                timeout(PATIENCE, wire.send(&self.heartbeat(peer.as_ref(), false)?)).await??;
            }
        }
    }

    async fn dial(mut self, address: PeerAddress, meet: bool) {
        let mut last_fault = String::new();
        loop {
            let Err(error) = self.talk(&address, meet).await;
            if error.to_string() != last_fault {
                last_fault = error.to_string();
                log::info!("No bus connection to {address}: {error}");
            }
            sleep(BEAT / 2).await;
        }
    }

    async fn talk(&mut self, address: &PeerAddress, meet: bool) -> io::Result<std::convert::Infallible> {
        let connect = async { self.open(TcpStream::connect((address.host.as_str(), address.bus_port)).await?).await };
        let (mut wire, mut peer) = (timeout(PATIENCE / 2, connect).await??, None);
        let mut publications = self.publications.upgrade().ok_or(io::ErrorKind::BrokenPipe)?.subscribe();
        loop {
            self.view.mark_unchanged();
            timeout(PATIENCE, wire.send(&self.heartbeat(peer.as_ref(), meet)?)).await??;
            let answer = timeout(PATIENCE, wire.receive()).await??;
            peer = Some(self.take_heartbeat(&wire, &answer, Some(address.clone())).await?);
            let next_beat = Instant::now() + BEAT;
            loop {
                tokio::select! {
                    biased;
                    () = sleep_until(next_beat) => break,
                    Ok(()) = self.view.changed() => break,
                    Ok(publication) = publications.recv() => timeout(PATIENCE, wire.send(&publication)).await??,
                }
            }
        }
    }

    fn heartbeat(&self, recipient: Option<&Record>, meet: bool) -> io::Result<Vec<u8>> {
        let mut payload = vec![HEARTBEAT];
        serde_json::to_writer(&mut payload, &self.view.borrow().heartbeat(recipient, meet, &mut fastrand::Rng::new()))?;
        Ok(payload)
    }

    /// Passes a heartbeat to the engine, and returns its sender.
    async fn take_heartbeat(&self, wire: &Wire, payload: &[u8], dialled: Option<PeerAddress>) -> io::Result<Record> {
        let json =
            payload.strip_prefix(&[HEARTBEAT]).ok_or_else(|| io::Error::other("it sent an unknown kind of message"))?;
        let heartbeat: Box<Heartbeat> = serde_json::from_slice(json)?;
        let (sender, far, near) =
            (heartbeat.sender.clone(), wire.stream.peer_addr()?.ip(), wire.stream.local_addr()?.ip());
        self.deliver(Arrival::Heartbeat { heartbeat, far, near, dialled }).await;
        Ok(sender)
    }

    async fn deliver(&self, arrival: Arrival) {
        _ = self.arrivals.send(arrival).await;
        self.wake.wake();
    }
}

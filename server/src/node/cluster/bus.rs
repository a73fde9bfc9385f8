//! The engine's side of the bus: which connections there are, and which to open.

use super::{
    link::{Arrival, Link, Mailbox, PUBLICATION, Place, QUEUE_BYTES, Terms},
    pulse,
};
use crate::base::Background;
use russet_quorum::cluster::Heartbeat;
use std::{
    collections::HashMap,
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use tokio::{
    net::TcpListener,
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    task::JoinHandle,
};

const MAX_INCOMING: usize = 4096;
const REDIAL_MILLIS: u64 = 200;

pub struct Bus {
    mailbox: Mailbox,
    runtime: Handle,
    terms: watch::Sender<Terms>,
    turns: watch::Sender<bool>,
    /// Bound at the start, and served once the node has loaded its data.
    listeners: Option<Vec<std::net::TcpListener>>,
    arrivals: mpsc::UnboundedReceiver<(Arrival, OwnedSemaphorePermit)>,
    /// By node id, the newest last. Two nodes that dial each other at once keep both.
    links: HashMap<String, Vec<Link>>,
    dialers: HashMap<Place, Dialer>,
    /// The longest queue of publications when they were last looked at. The queues share their payloads.
    queued_bytes: usize,
    counts: Counts,
}

/// Of messages.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sent: u64,
    pub received: u64,
    pub dropped_publications: u64,
}

#[derive(Default)]
struct Dialer {
    task: Option<JoinHandle<()>>,
    next_try: u64,
    last_fault: watch::Sender<String>,
}

impl Bus {
    pub fn new(background: &Background, listeners: Vec<std::net::TcpListener>) -> Self {
        let (terms, watcher) = watch::channel(Terms::default());
        let (sender, arrivals) = mpsc::unbounded_channel();
        let [room, reading_room] = [(); 2].map(|()| Arc::new(Semaphore::new(QUEUE_BYTES)));
        let pulses = watch::Sender::new(());
        let turns = watch::Sender::new(false);
        let runtime = background.runtime().clone();
        runtime.spawn(pulse::stand_in(turns.subscribe(), pulses.clone()));
        let mailbox = Mailbox {
            terms: watcher,
            arrivals: sender,
            room,
            reading_room,
            pulses,
            bytes_sent: Arc::default(),
            wake: background.waker(),
        };
        let listeners = Some(listeners);

        Self {
            mailbox,
            runtime,
            terms,
            turns,
            listeners,
            arrivals,
            links: HashMap::new(),
            dialers: HashMap::new(),
            queued_bytes: 0,
            counts: Counts::default(),
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn bytes_sent(&self) -> u64 {
        self.mailbox.bytes_sent.load(Ordering::Relaxed)
    }

    pub fn is_started(&self) -> bool {
        self.listeners.is_none()
    }

    pub fn start(&mut self, terms: Terms) -> io::Result<()> {
        self.set_terms(terms);
        let _context = self.runtime.enter();
        for listener in self.listeners.take().unwrap_or_default() {
            tokio::spawn(listen(self.mailbox.clone(), TcpListener::from_std(listener)?));
        }
        Ok(())
    }

    pub fn set_terms(&self, terms: Terms) {
        self.terms.send_replace(terms);
    }

    /// The engine has got this far. If it then stalls, and `wants_pulses`, peers hear that the node lives.
    pub fn note_turn(&self, wants_pulses: bool) {
        self.turns.send_replace(wants_pulses);
    }

    pub fn next_arrival(&mut self) -> Option<Arrival> {
        self.arrivals.try_recv().ok().map(|(arrival, _)| arrival).inspect(|_| self.counts.received += 1)
    }

    pub fn add(&mut self, id: String, link: Link) {
        self.links.entry(id).or_default().push(link);
    }

    pub fn links_to(&self, id: &str) -> impl DoubleEndedIterator<Item = &Link> {
        self.links.get(id).into_iter().flatten().filter(|link| link.is_open())
    }

    pub fn is_connected(&self, id: &str) -> bool {
        self.links_to(id).next().is_some()
    }

    pub fn disconnect(&mut self) {
        self.links.clear();
    }

    /// Keeps trying these addresses. A connection that is open stays so, whether or not it is still listed.
    pub fn dial(&mut self, wanted: Vec<Place>, now: u64) {
        self.links.retain(|_, links| {
            links.retain(Link::is_open);
            !links.is_empty()
        });
        self.measure_queues();
        let is_busy = |dialer: &Dialer| dialer.task.as_ref().is_some_and(|task| !task.is_finished());
        self.dialers.retain(|place, dialer| is_busy(dialer) || wanted.contains(place));
        for place in wanted {
            let dialer = self.dialers.entry(place.clone()).or_default();
            if is_busy(dialer) || now < dialer.next_try {
                continue;
            }
            let mailbox = self.mailbox.clone();
            let last_fault = dialer.last_fault.clone();
            dialer.next_try = now + REDIAL_MILLIS;
            dialer.task = Some(self.runtime.spawn(async move {
                let Err(error) = mailbox.dial(place.clone()).await;
                if last_fault.send_replace(error.to_string()) != error.to_string() {
                    tracing::info!("No bus connection to {}:{}: {error:#}", place.0, place.1);
                }
            }));
        }
    }

    pub fn beat(&mut self, id: &str, heartbeat: &Heartbeat) {
        if self.is_connected(id)
            && let Ok(json) = serde_json::to_vec(heartbeat)
        {
            let json = json.into();
            self.links_to(id).for_each(|link| link.beat(&json));
            self.counts.sent += 1;
        }
    }

    pub fn publish<'a>(&mut self, recipients: impl Iterator<Item = &'a String>, channel: &[u8], message: &[u8]) {
        let length = u32::try_from(channel.len()).unwrap_or(u32::MAX).to_be_bytes();
        let payload = [&[PUBLICATION], &length[..], channel, message].concat().into();
        for id in recipients {
            match self.links_to(id).last().map(|link| link.publish(&payload)) {
                Some(true) => self.counts.sent += 1,
                _ => self.counts.dropped_publications += 1,
            }
        }
        self.measure_queues();
    }

    fn measure_queues(&mut self) {
        self.queued_bytes = self.links.values().flatten().map(Link::queued_bytes).max().unwrap_or(0);
    }

    /// What publications take on their way out and in, with what the allocator may add to each.
    pub fn memory(&self) -> usize {
        (self.queued_bytes + QUEUE_BYTES - self.mailbox.room.available_permits()) / 4 * 5
    }
}

/// The channel and the message.
pub fn read_publication(payload: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = payload.get(1..)?.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

async fn listen(mailbox: Mailbox, listener: TcpListener) {
    let room = Arc::new(Semaphore::new(MAX_INCOMING));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let Ok((stream, address)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(REDIAL_MILLIS)).await;
            continue;
        };
        let mailbox = mailbox.clone();
        tokio::spawn(async move {
            let Err(error) = mailbox.serve(stream, None).await;
            tracing::debug!("The bus connection from {address} ended: {error:#}");
            drop(permit);
        });
    }
}

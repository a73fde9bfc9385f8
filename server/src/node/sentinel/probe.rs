//! A Sentinel's connections to one server or fellow Sentinel, on the side thread.

use super::config::Login;
use crate::{
    base::{Background, Wake},
    net::{AsyncStream, TlsFiles},
};
use anyhow::{Context, bail, ensure};
use russet_quorum::sentinel::{Address, Hello, Report, Request, Response};
use russet_resp::{Frame, encode_command};
use std::{
    convert::Infallible,
    sync::mpsc::SyncSender,
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    task::JoinHandle,
    time::{sleep, timeout},
};

pub const HELLO_CHANNEL: &str = "__sentinel__:hello";
const QUEUE: usize = 64;
/// A request that has waited longer may no longer be right, and is dropped.
const FRESH: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
/// Every Sentinel says hello each two seconds or sooner.
const HELLO_SILENCE: Duration = Duration::from_secs(6);
const MAX_REPLY: usize = 1 << 20;
const HANDOVER_MILLIS: &str = "5000";

pub enum Arrival {
    Response { group: String, from: Address, response: Response },
    Hello(Hello),
}

#[derive(Clone, PartialEq)]
pub struct Terms {
    pub group: String,
    pub address: Address,
    pub login: Login,
    pub tls: Option<TlsFiles>,
    pub is_server: bool,
    pub timeout: Duration,
    /// What hellos say of this Sentinel. An empty host stands for the connection's own address.
    pub own: Address,
}

pub struct Probe {
    pub terms: Terms,
    requests: mpsc::Sender<(Instant, Request)>,
    task: JoinHandle<()>,
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Probe {
    pub fn start(terms: Terms, background: &Background, arrivals: SyncSender<Arrival>) -> Self {
        let (requests, mut queue) = mpsc::channel(QUEUE);
        let agent = Agent { terms: terms.clone(), arrivals, wake: background.waker() };
        let task = background.runtime().spawn(async move {
            let asking = async {
                let mut last_fault = String::new();
                loop {
                    let Err(error) = agent.ask(&mut queue).await;
                    if std::mem::replace(&mut last_fault, error.to_string()) != last_fault {
                        tracing::debug!("No connection to {}: {error:#}", agent.terms.address);
                    }
                    sleep(RETRY).await;
                }
            };
            let listening = async {
                while agent.terms.is_server && agent.listen().await.is_err() {
                    sleep(RETRY).await;
                }
            };
            let ((), ()) = tokio::join!(asking, listening);
        });
        Self { terms, requests, task }
    }

    pub fn send(&self, request: Request) {
        _ = self.requests.try_send((Instant::now(), request));
    }
}

struct Agent {
    terms: Terms,
    arrivals: SyncSender<Arrival>,
    wake: Wake,
}

impl Agent {
    fn deliver(&self, arrival: Arrival) {
        _ = self.arrivals.try_send(arrival);
        self.wake.wake();
    }

    async fn ask(&self, queue: &mut mpsc::Receiver<(Instant, Request)>) -> anyhow::Result<Infallible> {
        let mut link = timeout(self.terms.timeout, Link::open(&self.terms)).await??;
        loop {
            let (time, request) = queue.recv().await.context("it is no longer watched")?;
            if time.elapsed() < FRESH
                && let Some(response) = timeout(self.terms.timeout, link.perform(request, &self.terms)).await??
            {
                self.deliver(Arrival::Response {
                    group: self.terms.group.clone(),
                    from: self.terms.address.clone(),
                    response,
                });
            }
        }
    }

    async fn listen(&self) -> anyhow::Result<Infallible> {
        let mut link = timeout(self.terms.timeout, Link::open(&self.terms)).await??;
        timeout(self.terms.timeout, link.call(&["SUBSCRIBE", HELLO_CHANNEL])).await??;
        loop {
            let message = timeout(HELLO_SILENCE, link.receive()).await??;
            let text = message.as_items().and_then(|parts| parts.get(2)?.as_str());
            text.and_then(|text| text.parse().ok()).into_iter().for_each(|hello| self.deliver(Arrival::Hello(hello)));
        }
    }
}

struct Link {
    stream: Box<dyn AsyncStream>,
    near: String,
    input: Vec<u8>,
}

impl Link {
    async fn open(Terms { address, login, tls, .. }: &Terms) -> anyhow::Result<Self> {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        let near = stream.local_addr()?.ip().to_canonical().to_string();
        stream.set_nodelay(true)?;
        let stream = match tls {
            Some(tls) => tls.connect(&address.host, stream).await?,
            None => Box::new(stream),
        };
        let mut link = Self { stream, near, input: Vec::new() };
        if !login.password.is_empty() {
            // A server that needs no password refuses this, and then answers all the same.
            let words = [&b"AUTH"[..], &login.user, &login.password];
            link.call(&words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>()).await?;
        }
        Ok(link)
    }

    async fn call(&mut self, command: &[impl AsRef<[u8]>]) -> anyhow::Result<Frame> {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        self.stream.write_all(&bytes).await?;
        self.stream.flush().await?;
        self.receive().await
    }

    async fn receive(&mut self) -> anyhow::Result<Frame> {
        loop {
            if let Some((frame, length)) = Frame::parse(&self.input)? {
                self.input.drain(..length);
                return Ok(frame);
            }
            ensure!(self.input.len() < MAX_REPLY, "its reply is too long");
            self.input.reserve(4096);
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "it closed the connection");
        }
    }

    async fn perform(&mut self, request: Request, terms: &Terms) -> anyhow::Result<Option<Response>> {
        Ok(match request {
            Request::Ping => match self.call(&["PING"]).await? {
                Frame::Error(error) if error.starts_with("NOAUTH") => bail!("it refused the password"),
                Frame::Error(error) if !error.starts_with("LOADING") && !error.starts_with("MASTERDOWN") => None,
                _ => Some(Response::Pong),
            },
            Request::Info => self.call(&["INFO"]).await?.as_str().and_then(Report::parse).map(Response::Info),
            Request::Hello(hello) => {
                let host = if terms.own.host.is_empty() { &self.near } else { &terms.own.host }.clone();
                let hello = Hello { sender: Address { host, port: terms.own.port }, ..hello };
                self.call(&["PUBLISH", HELLO_CHANNEL, &hello.to_string()]).await.map(|_| None)?
            }
            Request::Opinion { primary, epoch, candidate } => {
                let port = primary.port.to_string();
                let epoch = epoch.to_string();
                let candidate = candidate.unwrap_or("*".into());
                read_opinion(
                    &self
                        .call(&["SENTINEL", "IS-MASTER-DOWN-BY-ADDR", &primary.host, &port, &epoch, &candidate])
                        .await?,
                )
            }
            Request::Follow(primary) => {
                let [host, port] = primary.map_or(["NO".into(), "ONE".into()], |it| [it.host, it.port.to_string()]);
                if let Frame::Error(error) = self.call(&["REPLICAOF", &host, &port]).await? {
                    tracing::warn!("{} refused REPLICAOF: {error}", terms.address);
                    return Ok(None);
                }
                self.call(&["CONFIG", "REWRITE"]).await?;
                self.call(&["CLIENT", "KILL", "TYPE", "normal"]).await?;
                self.call(&["CLIENT", "KILL", "TYPE", "pubsub"]).await.map(|_| None)?
            }
            Request::HandOver(heir) => {
                let command = ["FAILOVER", "TO", &heir.host, &heir.port.to_string(), "TIMEOUT", HANDOVER_MILLIS];
                matches!(self.call(&command).await?, Frame::Error(_)).then_some(Response::HandOverRefused)
            }
        })
    }
}

fn read_opinion(reply: &Frame) -> Option<Response> {
    let [is_down, leader, epoch] = reply.as_items()? else { return None };
    let leader = leader.as_str()?;
    let epoch = u64::try_from(epoch.as_integer()?).ok()?;
    Some(Response::Opinion {
        is_down: is_down.as_integer()? == 1,
        vote: (leader != "*").then(|| (leader.into(), epoch)),
    })
}

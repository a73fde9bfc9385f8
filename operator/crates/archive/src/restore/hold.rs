//! Keeps every other writer out of a primary, while one connection writes.
//!
//! Russet has a command for that. A stock server has only CLIENT PAUSE, which stops all writers alike. So each batch
//! is sent behind a WAIT that never ends, between an UNPAUSE and a PAUSE. Once the server has all of it, the WAIT is
//! ended, and the server runs the whole batch before it turns to another client.
//!
//! Either way the hold is a lease, so that writers go on if this process dies.

use std::time::Duration;

use russet_client::{Connection, Endpoint, Error as ClientError, Timeouts};
use russet_protocol::HoldWrites;
use russet_resp::{Frame, encode_command};
use tokio::time::{Instant, sleep};

use super::replay::REPLY_LIMIT;
use crate::{Error, Result};

const LEASE_MILLIS: u64 = 30_000;
const LEASE: Duration = Duration::from_millis(LEASE_MILLIS);
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);
/// A lease with less than this left is not counted on.
const LEASE_MARGIN: Duration = Duration::from_secs(2);
const ARRIVAL_LIMIT: Duration = Duration::from_secs(20);
/// No server has this many replicas.
const ENDLESS_WAIT: [&str; 3] = ["WAIT", "1000000", "0"];

/// The commands with which a stock server's writers are held.
pub const STOCK_COMMANDS: [&[&str]; 5] = [
    &["CLIENT", "PAUSE", "1", "WRITE"],
    &["CLIENT", "UNPAUSE"],
    &["CLIENT", "LIST"],
    &["CLIENT", "UNBLOCK", "0"],
    &ENDLESS_WAIT,
];

/// A connection that writes to a primary.
pub struct Writer {
    pub connection: Connection,
    hold: Option<Hold>,
    /// When the server was last asked for a lease that it granted.
    renewed: Instant,
    /// Other writers may have got in.
    is_broken: bool,
}

enum Hold {
    Native { token: String },
    Pause { control: Connection, client_id: String },
}

fn lease() -> String {
    LEASE_MILLIS.to_string()
}

impl Writer {
    pub async fn open(endpoint: &Endpoint) -> Result<Self> {
        let connection = Connection::open(endpoint, Timeouts { reply: REPLY_LIMIT, ..Timeouts::default() }).await?;
        Ok(Self { connection, hold: None, renewed: Instant::now(), is_broken: false })
    }

    /// `token` lets a later connection take the hold over.
    pub async fn hold(&mut self, endpoint: &Endpoint, is_russet: bool, token: &str) -> Result<()> {
        self.renewed = Instant::now();
        if is_russet {
            let hold = HoldWrites { token: token.as_bytes(), millis: LEASE_MILLIS, renews: false };
            self.connection.call(&hold.words()).await?;
            self.hold = Some(Hold::Native { token: token.into() });
            return Ok(());
        }
        let client_id = self.connection.call(&["CLIENT", "ID"]).await?.as_integer().unwrap_or_default().to_string();
        let mut control = Connection::open(endpoint, Timeouts::default()).await?;
        control.call(&["CLIENT", "PAUSE", &lease(), "WRITE"]).await?;
        self.hold = Some(Hold::Pause { control, client_id });
        // An empty batch shows that this server works as others do, before anything depends on it.
        self.run(&[], 0).await.map(drop)
    }

    /// Whether the last lease that was granted still runs.
    pub fn is_holding(&self) -> bool {
        self.hold.is_some() && !self.is_broken && self.renewed.elapsed() + LEASE_MARGIN < LEASE
    }

    fn check_lease(&self) -> Result<()> {
        if self.hold.is_none() || self.is_holding() {
            return Ok(());
        }
        Err(Error::at(self.connection.address(), "let other clients write again, as the hold was not renewed in time"))
    }

    pub async fn renew_if_due(&mut self) -> Result<()> {
        self.check_lease()?;
        let asked = Instant::now();
        match &mut self.hold {
            _ if self.renewed.elapsed() < RENEWAL_INTERVAL => return Ok(()),
            Some(Hold::Native { token }) => {
                let renewal = HoldWrites { token: token.as_bytes(), millis: LEASE_MILLIS, renews: true };
                self.connection.call(&renewal.words()).await?
            }
            Some(Hold::Pause { control, .. }) => control.call(&["CLIENT", "PAUSE", &lease(), "WRITE"]).await?,
            None => return Ok(()),
        };
        self.check_lease()?;
        self.renewed = asked;
        Ok(())
    }

    /// It takes a connection of its own, as a failure may have broken the others. The lease would end by itself.
    pub async fn release(self, endpoint: &Endpoint) {
        // A full cache would evict keys to pay for this connection's buffer.
        drop(self.connection);
        let command = match self.hold {
            Some(Hold::Native { token }) => HoldWrites::release(token.as_bytes()).words(),
            Some(Hold::Pause { .. }) => vec!["CLIENT".into(), "UNPAUSE".into()],
            None => return,
        };
        let release = async { Connection::open(endpoint, Timeouts::default()).await?.call(&command).await };
        if let Err(error) = release.await {
            tracing::warn!("writers wait for up to {LEASE:?} more: {error}");
        }
    }

    /// Runs `count` commands that are in the wire's form, and gives their replies.
    pub async fn run(&mut self, commands: &[u8], count: usize) -> Result<Vec<Frame>> {
        self.check_lease()?;
        let Some(Hold::Pause { control, client_id }) = &mut self.hold else {
            self.connection.send_encoded(commands).await?;
            return receive(&mut self.connection, count).await;
        };
        // Valkey stalls at a command of which it had read a part before the WAIT, so the WAIT goes by itself.
        self.connection.send(&ENDLESS_WAIT).await?;
        let blocked = ClientLine::await_state(control, client_id, |line| line.is_blocked).await?;
        let (mut unpause, mut pause) = (Vec::new(), Vec::new());
        encode_command(&mut unpause, &["CLIENT", "UNPAUSE"]);
        encode_command(&mut pause, &["CLIENT", "PAUSE", &lease(), "WRITE"]);
        for part in [&unpause, commands, &pause] {
            self.connection.send_encoded(part).await?;
        }
        let length = (unpause.len() + commands.len() + pause.len()) as u64;
        // A newer server parses ahead, so its buffer is no measure; but it counts what it has read.
        let has_arrived = |line: &ClientLine| match blocked.total_read.zip(line.total_read) {
            Some((before, now)) => now >= before + length,
            None => line.buffered >= length,
        };
        ClientLine::await_state(control, client_id, has_arrived).await?;
        control.call(&["CLIENT", "UNBLOCK", client_id]).await?;
        let after = ClientLine::ask(control, client_id).await?;
        if after.buffered > 0 || after.is_blocked || !after.last_command.starts_with("client") {
            self.is_broken = true;
            let problem = "turned to other clients in the middle of a batch, so its writers cannot be held";
            return Err(Error::Restore(format!("{} {problem}", self.connection.address())));
        }
        let mut replies = receive(&mut self.connection, count + 3).await?;
        if let Some(Frame::Error(message)) = replies.pop() {
            self.is_broken = true;
            let address = self.connection.address().clone();
            return Err(ClientError::Refused { address, command: "CLIENT PAUSE".into(), message }.into());
        }
        Ok(replies.split_off(2))
    }
}

async fn receive(connection: &mut Connection, count: usize) -> Result<Vec<Frame>> {
    let mut replies = Vec::with_capacity(count);
    for _ in 0..count {
        replies.push(connection.receive().await?);
    }
    Ok(replies)
}

/// What CLIENT LIST says of the writing connection.
struct ClientLine {
    is_blocked: bool,
    buffered: u64,
    total_read: Option<u64>,
    last_command: String,
}

impl ClientLine {
    async fn await_state(control: &mut Connection, client_id: &str, holds: impl Fn(&Self) -> bool) -> Result<Self> {
        let deadline = Instant::now() + ARRIVAL_LIMIT;
        loop {
            let line = Self::ask(control, client_id).await?;
            if holds(&line) {
                return Ok(line);
            } else if Instant::now() > deadline {
                return Err(Error::at(control.address(), "did not read a batch ahead, as holding its writers needs"));
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn ask(control: &mut Connection, client_id: &str) -> Result<Self> {
        let line = control.call_text(&["CLIENT", "LIST", "ID", client_id]).await?;
        let field = |name: &str| line.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let number = |name: &str| field(name)?.parse().ok();
        let flags = field("flags").ok_or_else(|| Error::at(control.address(), "closed the connection"))?;
        Ok(Self {
            is_blocked: flags.contains('b'),
            buffered: number("qbuf").unwrap_or(0),
            total_read: number("tot-net-in"),
            last_command: field("cmd").unwrap_or_default().into(),
        })
    }
}

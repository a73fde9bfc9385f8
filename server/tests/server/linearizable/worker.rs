//! A client that finds the primary as libraries do, and records what it asked and what it was told.

use super::model::{Call, Request, Store};
use porcupine_rs::Operation;
use russet_resp::{Frame, encode_command, split_words};
use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};
use testkit::show;

/// Errors by which a server says that it has not run the request.
const REFUSALS: [&str; 8] =
    ["MOVED", "CLUSTERDOWN", "TRYAGAIN", "LOADING", "READONLY", "NOREPLICAS", "EXECABORT", "MASTERDOWN"];

pub struct Worker {
    ports: Vec<u16>,
    is_cluster: bool,
    /// How long it waits for a reply. One that outwaits a freeze hears from a primary that has been replaced.
    patience: Duration,
    began: Instant,
    place: usize,
    link: Option<TcpStream>,
    pub history: Vec<Operation<Store>>,
}

impl Worker {
    pub fn new(ports: Vec<u16>, is_cluster: bool, patience: Duration, began: Instant) -> Self {
        Self { ports, is_cluster, patience, began, place: 0, link: None, history: Vec::new() }
    }

    /// One try. Returns whether it got an answer.
    pub fn ask(&mut self, object: usize, request: Request) -> bool {
        let Some(mut link) = self.link.take().or_else(|| self.connect()) else { return self.move_on(None) };
        let call_time = self.now();
        let reply = exchange(&mut link, &request.lines(object));
        let return_time = if reply.is_some() { self.now() } else { i64::MAX };
        if let Some(Frame::Error(text)) = &reply {
            assert!(REFUSALS.iter().any(|code| text.starts_with(code)), "{text}");
            return self.move_on(text.strip_prefix("MOVED").and_then(|rest| rest.rsplit(':').next()?.parse().ok()));
        }
        if reply.is_some() || !request.is_read() {
            let op = Call { object, request, reply: reply.as_ref().map(show) };
            self.history.push(Operation { client_id: None, call_time, return_time, op, metadata: None });
        }
        if reply.is_none() {
            return self.move_on(None);
        }
        self.link = Some(link);
        true
    }

    fn now(&self) -> i64 {
        self.began.elapsed().as_nanos() as i64
    }

    fn connect(&self) -> Option<TcpStream> {
        let mut link = TcpStream::connect(("127.0.0.1", self.ports[self.place])).ok()?;
        link.set_read_timeout(Some(self.patience)).ok()?;
        link.set_nodelay(true).ok()?;
        // Outside a cluster a replica answers reads, which may be stale.
        let is_primary = |report: Frame| ["is_primary:1", "ready:1"].iter().all(|field| show(&report).contains(field));
        (self.is_cluster || is_primary(exchange(&mut link, &["INFO russet".into()])?)).then_some(link)
    }

    fn move_on(&mut self, port: Option<u16>) -> bool {
        let named = self.ports.iter().position(|known| Some(*known) == port);
        self.place = named.unwrap_or((self.place + 1) % self.ports.len());
        thread::sleep(Duration::from_millis(if named.is_some() { 1 } else { 10 }));
        false
    }
}

/// The reply to the last line, or `None` if it does not come.
fn exchange(link: &mut TcpStream, lines: &[String]) -> Option<Frame> {
    let mut bytes = Vec::new();
    for line in lines {
        encode_command(&mut bytes, &split_words(line.as_bytes()).unwrap());
    }
    link.write_all(&bytes).ok()?;
    let mut input = Vec::new();
    let mut replies = Vec::new();
    while replies.len() < lines.len() {
        if let Some((reply, length)) = Frame::parse(&input).unwrap() {
            input.drain(..length);
            replies.push(reply);
            continue;
        }
        let mut piece = [0; 4096];
        let count = link.read(&mut piece).ok().filter(|count| *count > 0)?;
        input.extend_from_slice(&piece[..count]);
    }
    replies.pop()
}

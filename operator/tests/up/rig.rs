//! `russet up` in a folder of its own, and a client for its nodes.

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Command, Output},
    sync::atomic::{AtomicU16, Ordering},
};

use russet_client::{Address, Connection, Endpoint, Timeouts};
use russet_resp::Frame;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Process, RUSSET, eventually};

const PORTS_EACH: u16 = 10;

pub struct Up {
    process: Option<Process>,
    pub folder: TempDir,
    pub port: u16,
    pub url: String,
}

/// A run of ports, with their bus and agent ports, below the range that the kernel gives to outgoing connections.
fn free_ports() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    loop {
        let first = 10_300 + (std::process::id() % 8) as u16 * 200 + TAKEN.fetch_add(PORTS_EACH, Ordering::Relaxed);
        let mut ports = (first..first + PORTS_EACH).flat_map(|port| [port, port + 10_000, port + 20_000]);
        if ports.all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
            return first;
        }
    }
}

impl Up {
    pub fn new(kind: &str, spec: Value) -> Self {
        let up = Self { process: None, folder: TempDir::new().unwrap(), port: free_ports(), url: String::new() };
        up.edit(kind, spec);
        up
    }

    pub fn edit(&self, kind: &str, spec: Value) {
        let manifest = json!({"apiVersion": "russet.dev/v1", "kind": kind, "metadata": {"name": "shop"}, "spec": spec});
        self.write_manifest(&manifest.to_string());
    }

    pub fn write_manifest(&self, text: &str) {
        fs::write(self.folder.path().join("shop.yaml"), text).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = Command::new(RUSSET);
        command.args(["up", "shop.yaml", "--port", &self.port.to_string()]).current_dir(&self.folder);
        command
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    pub fn launch(&mut self) {
        let [out, log] = ["out", "log"].map(|name| File::create(self.folder.path().join(name)).unwrap());
        self.process = Some(Process::start(self.command().stdout(out).stderr(log)));
    }

    /// Returns once it has printed its URL.
    #[track_caller]
    pub fn start(&mut self) {
        self.launch();
        eventually("it is Ready", || {
            assert!(!self.read("log").contains("\nerror: "), "it has failed");
            self.read("out").ends_with('\n')
        });
        self.url = self.read("out").trim().into();
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }

    /// What it says as it fails.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let Output { status, stderr, .. } = self.command().output().unwrap();
        assert_eq!(status.code(), Some(1));
        String::from_utf8(stderr).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str) {
        eventually(words, || self.read("log").contains(words));
    }

    /// Sends commands to the node that is `node` ports after the first. Error replies stay in their places.
    pub fn send(&self, node: u16, lines: &[String]) -> Result<Vec<Frame>, russet_client::Error> {
        let endpoint = self.url.parse::<Endpoint>().unwrap().at(Address::new("127.0.0.1", self.port + node));
        let commands = lines.iter().map(|line| line.split(' ').collect::<Vec<_>>());
        let talk = async { Connection::open(&endpoint, Timeouts::default()).await?.pipeline(commands).await };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(talk)
    }

    /// The reply's text, or nothing if the node is down.
    pub fn ask(&self, node: u16, line: &str) -> String {
        match self.send(node, &[line.into()]).unwrap_or_default().pop() {
            Some(Frame::Integer(number)) => number.to_string(),
            Some(Frame::Array(items)) => items.iter().filter_map(Frame::as_str).collect::<Vec<_>>().join(" "),
            Some(Frame::Error(error)) => error,
            reply => reply.as_ref().and_then(Frame::as_str).unwrap_or_default().into(),
        }
    }

    pub fn info(&self, node: u16, field: &str) -> String {
        russet_client::Info::parse(&self.ask(node, "INFO all")).text(field).unwrap_or_default().into()
    }

    /// Each command's reply from the one primary that does not redirect it.
    #[track_caller]
    fn route(&self, shards: u16, lines: Vec<String>) -> Vec<Frame> {
        let replies: Vec<_> = (0..shards).map(|node| self.send(node, &lines).unwrap()).collect();
        let is_moved = |reply: &&Frame| matches!(reply, Frame::Error(error) if error.starts_with("MOVED"));
        let own = |at: usize| replies.iter().map(|all| &all[at]).find(|reply| !is_moved(reply)).unwrap().clone();
        (0..lines.len()).map(own).collect()
    }

    #[track_caller]
    pub fn write(&self, shards: u16, numbers: std::ops::Range<u32>) {
        for reply in self.route(shards, numbers.map(|number| format!("SET key:{number} {number}")).collect()) {
            assert_eq!(reply, Frame::Status("OK".into()));
        }
    }

    /// It holds the keys below `count`, and no others.
    #[track_caller]
    pub fn expect(&self, shards: u16, count: u32) {
        for (number, reply) in
            self.route(shards, (0..count).map(|n| format!("GET key:{n}")).collect()).iter().enumerate()
        {
            assert_eq!(reply.as_str(), Some(&*number.to_string()), "{reply:?}");
        }
        assert_eq!((0..shards).map(|node| self.ask(node, "DBSIZE").parse::<u32>().unwrap()).sum::<u32>(), count);
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            if std::thread::panicking() {
                eprintln!("{}", self.read("log"));
            }
            process.kill();
        }
    }
}

//! A source or a target of the archive, spoken to in batches of commands.

use std::{collections::BTreeMap, fs, io, path::Path};

use russet_protocol::Info;
use russet_resp::Frame;
use testkit::{Client, Signal};

use super::{Clock, RUSSET};

/// Each key's type, expiry time and value, by database and name.
pub type Contents = BTreeMap<(u32, String), String>;

pub struct Server {
    pub port: u16,
    server: testkit::Server,
}

fn prepare(program: &'static str, options: &str) -> testkit::Server {
    if program != RUSSET {
        return testkit::Server::new(program, &format!("--repl-diskless-sync-delay 0 {options}"));
    }
    let mut server = testkit::Server::new(program, options);
    server.subcommand = Some("server");
    server
}

impl Server {
    pub fn start(program: &'static str, options: &str) -> Self {
        Self::launch(prepare(program, options))
    }

    /// A Russet server.
    pub fn start_with_clock(clock: &Clock, options: &str) -> Self {
        let mut server = prepare(RUSSET, options);
        server.environment = clock.environment();
        Self::launch(server)
    }

    pub fn load(program: &'static str, rdb: &Path) -> Self {
        let server = prepare(program, "");
        fs::copy(rdb, server.path("dump.rdb")).unwrap();
        Self::launch(server)
    }

    fn launch(server: testkit::Server) -> Self {
        Self { port: server.port, server: server.started() }
    }

    pub fn restart(&mut self) {
        self.server.start();
    }

    pub fn kill(&mut self) {
        self.server.kill();
    }

    /// Asks it to stop, and expects a clean exit.
    pub fn stop(&mut self) {
        self.server.terminate();
    }

    pub fn signal(&self, signal: Signal) {
        self.server.signal(signal);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs commands on one new connection.
    pub fn send(&self, commands: &[Vec<String>]) -> io::Result<Vec<Frame>> {
        self.send_bytes(commands)
    }

    pub fn send_bytes<A: AsRef<[u8]>>(&self, commands: &[Vec<A>]) -> io::Result<Vec<Frame>> {
        Client::connect(self.port)?.pipeline(commands)
    }

    /// Runs commands separated by `;`, none of which may fail. Returns their replies.
    #[track_caller]
    pub fn run_all(&self, lines: &str) -> Vec<Frame> {
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        let replies = self.send(&lines.split_terminator(';').map(words).collect::<Vec<_>>()).unwrap();
        assert_eq!(replies.iter().find(|reply| matches!(reply, Frame::Error(_))), None, "{lines:.200}");
        replies
    }

    #[track_caller]
    pub fn run(&self, lines: &str) -> Frame {
        self.run_all(lines).pop().unwrap()
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        self.run(line).as_str().unwrap().into()
    }

    pub fn info(&self, field: &str) -> String {
        Info::parse(&self.text("INFO everything")).text(field).unwrap_or_default().into()
    }

    pub fn contents(&self) -> Contents {
        let mut contents = Contents::new();
        let mut client = self.server.client();
        let keyspace = self.text("INFO keyspace");
        for db in keyspace.lines().filter_map(|line| line.strip_prefix("db")?.split(':').next()?.parse().ok()) {
            client.check(&format!("SELECT {db} => OK"));
            for (key, value) in client.contents() {
                // Two servers that both refuse a read must not pass for equal.
                assert!(!value.splitn(3, ' ').any(|part| part.starts_with('!')), "{key}: {value}");
                contents.insert((db, key), value);
            }
        }
        contents
    }
}

/// The keys of several shards, no two of which may have the same key.
pub fn contents<'a>(shards: impl IntoIterator<Item = &'a Server>) -> Contents {
    let mut all = Contents::new();
    for (key, value) in shards.into_iter().flat_map(Server::contents) {
        assert_eq!(all.insert(key.clone(), value), None, "{key:?} is on two shards");
    }
    all
}

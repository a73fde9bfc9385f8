use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use russet_client::Info;
use russet_resp::{Frame, encode_command};
use tempfile::TempDir;

use super::{Clock, Process, RUSSET, eventually, free_port};

/// Each key's type, expiry time and value, by database and name.
pub type Contents = BTreeMap<(u32, String), String>;

pub struct Server {
    pub process: Process,
    pub port: u16,
    command: Command,
    _directory: TempDir,
}

impl Server {
    pub fn start(program: &str, options: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), Command::new(program), options)
    }

    /// A Russet server.
    pub fn start_with_clock(clock: &Clock, options: &str) -> Self {
        let mut command = Command::new(RUSSET);
        clock.give_to(&mut command);
        Self::start_in(TempDir::new().unwrap(), command, options)
    }

    pub fn load(program: &str, rdb: &Path) -> Self {
        let directory = TempDir::new().unwrap();
        fs::copy(rdb, directory.path().join("dump.rdb")).unwrap();
        Self::start_in(directory, Command::new(program), "")
    }

    fn start_in(directory: TempDir, mut command: Command, options: &str) -> Self {
        let (port, is_russet) = (free_port(), command.get_program() == RUSSET);
        command.args(if is_russet { &["server"][..] } else { &["--repl-diskless-sync-delay", "0"] });
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        command.args(options.split_whitespace()).current_dir(&directory).stdout(Stdio::null());
        let server = Self { process: Process::start(&mut command), port, command, _directory: directory };
        server.await_start();
        server
    }

    pub fn restart(&mut self) {
        self.process = Process::start(&mut self.command);
        self.await_start();
    }

    fn await_start(&self) {
        eventually("the server answers", || match self.send(&[vec!["INFO".into(), "persistence".into()]]) {
            Ok(replies) => !replies[0].as_str().unwrap_or_default().contains("\nloading:1"),
            Err(_) => false,
        });
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs commands on one new connection.
    pub fn send(&self, commands: &[Vec<String>]) -> io::Result<Vec<Frame>> {
        self.send_bytes(commands)
    }

    pub fn send_bytes<A: AsRef<[u8]>>(&self, commands: &[Vec<A>]) -> io::Result<Vec<Frame>> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port))?;
        let (mut bytes, mut replies, mut piece) = (Vec::new(), Vec::new(), vec![0; 1 << 20]);
        commands.iter().for_each(|command| encode_command(&mut bytes, command));
        socket.write_all(&bytes)?;
        bytes.clear();
        while replies.len() < commands.len() {
            match socket.read(&mut piece)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => bytes.extend(&piece[..count]),
            }
            let mut used = 0;
            while let Some((reply, length)) = Frame::parse(&bytes[used..]).unwrap() {
                replies.push(reply);
                used += length;
            }
            bytes.drain(..used);
        }
        Ok(replies)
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
        let (mut contents, keyspace) = (Contents::new(), self.text("INFO keyspace"));
        for db in keyspace.lines().filter_map(|line| line.strip_prefix("db")?.split(':').next()?.parse().ok()) {
            let ask = |commands: String| self.run_all(&format!("SELECT {db};{commands}")).split_off(1);
            let keys = strings(&ask("KEYS *".into())[0]);
            let kinds = ask(keys.iter().map(|key| format!("TYPE {key};")).collect());
            let kinds: Vec<&str> = kinds.iter().map(|kind| kind.as_str().unwrap()).collect();
            let reads = keys.iter().zip(&kinds).map(|(key, kind)| match *kind {
                "list" => format!("LRANGE {key} 0 -1;"),
                "set" => format!("SMEMBERS {key};"),
                "zset" => format!("ZRANGE {key} 0 -1 WITHSCORES;"),
                "hash" => format!("HGETALL {key};"),
                "stream" => format!("XRANGE {key} - +;"),
                _ => format!("GET {key};"),
            });
            let values = ask(reads.collect());
            let expiries = ask(keys.iter().map(|key| format!("PEXPIRETIME {key};")).collect());
            for (index, key) in keys.into_iter().enumerate() {
                let (kind, items) = (kinds[index], strings(&values[index]));
                let mut items: Vec<_> = items.chunks(if kind == "hash" { 2 } else { 1 }).collect();
                if kind == "set" || kind == "hash" {
                    items.sort();
                }
                contents.insert((db, key), format!("{kind} {:?} {items:?}", expiries[index]));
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

fn strings(reply: &Frame) -> Vec<String> {
    match reply.as_items() {
        Some(items) => items.iter().flat_map(strings).collect(),
        None => vec![reply.as_str().unwrap().into()],
    }
}

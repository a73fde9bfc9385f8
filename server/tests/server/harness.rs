//! Starting servers and talking to them.

use russet_resp::{Frame, encode_command, split_words};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    process::{Child, Command},
    sync::atomic::{AtomicU16, Ordering},
    time::{Duration, Instant},
};
use tempfile::TempDir;

pub const RUSSET: &str = env!("CARGO_BIN_EXE_russet-server");

/// Whether a peer's program is installed. In CI it must be.
pub fn has(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    assert!(found || std::env::var("CI").as_deref() != Ok("true"), "{program} is not on PATH");
    if !found {
        eprintln!("skipped: {program} is not on PATH");
    }
    found
}

pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// It does not listen: a process that another thread is starting holds the socket for a moment, and would hold the port.
fn is_free(port: u16) -> bool {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok()
}

/// A port, with its bus port, below the range that the kernel gives to outgoing connections.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    loop {
        let port = 11_000 + ((std::process::id() % 90) as u16 * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 9000;
        if [port, port + 10_000].iter().all(|port| is_free(*port)) {
            return port;
        }
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Server {
    pub program: &'static str,
    pub options: String,
    pub environment: Vec<(&'static str, PathBuf)>,
    pub port: u16,
    directory: TempDir,
    child: Option<Child>,
}

impl Server {
    /// A server that is not yet started.
    pub fn new(program: &'static str, options: &str) -> Self {
        let (options, directory) = (options.into(), TempDir::new().unwrap());
        Self { program, options, environment: Vec::new(), port: free_port(), directory, child: None }
    }

    pub fn russet(options: &str) -> Self {
        Self::new(RUSSET, options).started()
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    /// Returns once the data is loaded, or with the log if the server stops.
    pub fn try_start(&mut self) -> Result<(), String> {
        let log = File::create(self.path("log")).unwrap();
        // A config file must come first.
        let (file, options) = self
            .options
            .split_once(".conf ")
            .map_or((String::new(), &*self.options), |(name, rest)| (format!("{name}.conf"), rest));
        let debug = if self.program == "redis6-server" { "" } else { "--enable-debug-command yes" };
        let options = format!("{file} --port {} --bind 127.0.0.1 --save '' {debug} {options}", self.port);
        let options = split_words(options.as_bytes()).unwrap().into_iter().map(|word| String::from_utf8(word).unwrap());
        let mut command = Command::new(self.program);
        let mut child = command
            .args(options)
            .envs(self.environment.clone())
            .current_dir(&self.directory)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        eventually("the server starts", || {
            child.try_wait().unwrap().is_some()
                || ["Ready to accept", "Sentinel ID is"].iter().any(|sign| self.log().contains(sign))
        });
        self.child = child.try_wait().unwrap().is_none().then_some(child);
        if self.child.is_some() { Ok(()) } else { Err(self.log()) }
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn terminate(&mut self) {
        let mut child = self.child.take().unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGTERM).unwrap();
        assert!(child.wait().unwrap().success());
    }

    /// Stops or resumes the process, which its peers cannot tell from a partition.
    pub fn freeze(&self, frozen: bool) {
        let signal = if frozen { nix::sys::signal::SIGSTOP } else { nix::sys::signal::SIGCONT };
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.as_ref().unwrap().id() as i32), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.child.is_some()
    }

    pub fn lose_disk(&mut self) {
        self.kill();
        self.directory = TempDir::new().unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn client(&self) -> Client {
        Client::over(TcpStream::connect(("127.0.0.1", self.port)).unwrap())
    }

    /// A primary that steps down closes its connections, which counts as an error reply.
    pub fn run(&self, line: &str) -> String {
        let mut client = self.client();
        client.send_line(line);
        client.try_receive().map_or("!the connection closed".into(), |reply| show(&reply))
    }

    pub fn info(&self, field: &str) -> String {
        let report = self.run("INFO");
        report.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().into()
    }

    #[track_caller]
    pub fn await_info(&self, field: &str, value: &str) {
        eventually(&format!("{field} is {value}"), || self.info(field) == value);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {} on port {}\n{}", self.program, self.port, self.log());
        }
    }
}

pub struct Client {
    pub stream: TcpStream,
    input: Vec<u8>,
}

impl Client {
    pub fn over(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, input: Vec::new() }
    }

    pub fn send(&mut self, command: &[impl AsRef<[u8]>]) {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        // A closed connection shows when the reply is read.
        _ = self.stream.write_all(&bytes);
    }

    pub fn send_line(&mut self, line: &str) {
        self.send(&split_words(line.as_bytes()).unwrap());
    }

    fn fill(&mut self) -> Option<()> {
        let mut piece = vec![0; 1 << 16];
        loop {
            match self.stream.read(&mut piece) {
                Ok(0) => return None,
                Ok(count) => {
                    self.input.extend(&piece[..count]);
                    return Some(());
                }
                // The kernel does not resume a read that has a timeout. Another test's SIGCHLD interrupts it, when that
                // comes while its own thread is starting a process and so blocks all signals.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("no reply came within a minute"),
                Err(_) => return None,
            }
        }
    }

    /// `None` when the connection has closed.
    pub fn try_receive(&mut self) -> Option<Frame> {
        loop {
            self.input.drain(..self.input.iter().take_while(|byte| **byte == b'\n').count());
            if let Some((frame, length)) = Frame::parse(&self.input).unwrap() {
                self.input.drain(..length);
                return Some(frame);
            }
            self.fill()?;
        }
    }

    #[track_caller]
    pub fn receive(&mut self) -> Frame {
        self.try_receive().expect("the connection closed")
    }

    /// The snapshot that follows `+FULLRESYNC`.
    pub fn receive_snapshot(&mut self) -> Vec<u8> {
        loop {
            let text = String::from_utf8_lossy(&self.input[..self.input.len().min(100)]);
            let head =
                text.split_once("\r\n").map(|(line, _)| (line.len() + 2, line.trim()[1..].parse::<usize>().unwrap()));
            if let Some((start, length)) = head.filter(|(start, length)| self.input.len() >= start + length) {
                return self.input.drain(..start + length).skip(start).collect();
            }
            self.fill().unwrap();
        }
    }

    #[track_caller]
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Frame {
        self.send(command);
        self.receive()
    }

    /// Runs a command as redis-cli would take it, and gives the reply as [`show`] spells it.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.send_line(line);
        show(&self.receive())
    }

    /// Runs lines of `command => reply`. A reply that ends in `...` is a prefix, and without one it is any but an error.
    #[track_caller]
    pub fn check(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, wanted) =
                line.rsplit_once(" => ").map_or((line, None), |(command, reply)| (command, Some(reply)));
            let reply = self.run(command);
            let fits = match wanted.map(|wanted| (wanted, wanted.strip_suffix("..."))) {
                None => !reply.starts_with('!'),
                Some((_, Some(prefix))) => reply.starts_with(prefix),
                Some((wanted, None)) => reply == wanted,
            };
            assert!(fits, "{line}\ngot: {reply}");
        }
    }

    /// Writes keys of the five basic types, small and large, some of them expiring.
    pub fn write_sample(&mut self, prefix: &str, count: usize) {
        for number in 0..count {
            let (key, size) = (format!("{prefix}{number}"), if number % 53 == 0 { 700 } else { number % 7 + 1 });
            let (name, item): (_, fn(usize) -> String) = match number % 6 {
                0 => ("RPUSH", |index| format!("item{index}")),
                1 => ("SADD", |index| format!("{index}")),
                2 => ("SADD", |index| format!("member{index}")),
                3 => ("HSET", |index| format!("field{index} {index}")),
                4 => ("ZADD", |index| format!("{index}.5 member{index}")),
                _ => ("SET", |_| "x".into()),
            };
            let items: Vec<_> = (0..size).map(item).collect();
            self.send_line(&format!("{name} {key} {}", items.join(if name == "SET" { "" } else { " " })));
            self.send_line(&if number % 4 == 0 { format!("PEXPIREAT {key} 4102444800000") } else { "PING".into() });
        }
        (0..2 * count).for_each(|_| assert!(!matches!(self.receive(), Frame::Error(_))));
    }

    /// Every key of a database with its type, expiry and value, read with ordinary commands.
    pub fn contents(&mut self) -> BTreeMap<String, String> {
        let keys = self.call(&["KEYS", "*"]);
        let describe = |key: &Frame| {
            let key = key.as_bytes().unwrap();
            let kind = show(&self.call(&[b"TYPE", key]));
            let (name, rest, group): (_, &[&[u8]], _) = match kind.as_str() {
                "string" => ("GET", &[], 0),
                "list" => ("LRANGE", &[b"0", b"-1"], 0),
                "set" => ("SMEMBERS", &[], 1),
                "hash" => ("HGETALL", &[], 2),
                "zset" => ("ZRANGE", &[b"0", b"-1", b"WITHSCORES"], 0),
                _ => ("XRANGE", &[b"-", b"+"], 0),
            };
            let value = self.call(&[&[name.as_bytes(), key], rest].concat());
            let value = show_sorted(&if kind == "zset" { respelt(value) } else { value }, group);
            (key.escape_ascii().to_string(), format!("{kind} {} {value}", show(&self.call(&[b"PEXPIRETIME", key]))))
        };
        keys.as_items().unwrap().iter().map(describe).collect()
    }
}

/// Redis spells a few scores with more digits than they need, and sometimes keeps `-0`. This gives each one spelling.
pub fn respelt(frame: Frame) -> Frame {
    let number = frame
        .as_str()
        .filter(|text| text.len() > 15 || text.contains("e+") || *text == "-0")
        .and_then(|text| text.parse::<f64>().ok());
    match (frame, number) {
        (Frame::Array(items), _) => Frame::Array(items.into_iter().map(respelt).collect()),
        (Frame::Bulk(_), Some(number)) => Frame::Bulk(russet_resp::format_double(number + 0.0).into()),
        (frame, _) => frame,
    }
}

/// A reply on one line: `nil`, `!ERR text`, `[a b]`.
pub fn show(frame: &Frame) -> String {
    match frame {
        Frame::Null => "nil".into(),
        Frame::Error(text) => format!("!{text}"),
        Frame::Integer(number) => number.to_string(),
        _ => match (frame.as_bytes(), frame.as_items()) {
            (Some(bytes), _) => String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.escape_ascii().to_string()),
            (_, Some(items)) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" ")),
            _ => format!("{frame:?}"),
        },
    }
}

/// [`show`], for an array whose groups of `group` items come in no particular order. Zero keeps the order.
pub fn show_sorted(frame: &Frame, group: usize) -> String {
    let Some(items) = frame.as_items().filter(|_| group > 0) else { return show(frame) };
    let mut groups: Vec<_> =
        items.chunks(group).map(|items| items.iter().map(show).collect::<Vec<_>>().join(" ")).collect();
    groups.sort();
    format!("[{}]", groups.join(" "))
}

#[test]
fn a_client_reads_on_while_other_tests_look_for_peers_that_are_missing() {
    let server = Server::russet("");
    let mut client = server.client();
    std::thread::scope(|scope| {
        let search = scope.spawn(|| (0..1000).for_each(|_| assert!(Command::new("no-such-peer").output().is_err())));
        while !search.is_finished() {
            client.check("DEBUG SLEEP 0.005 => OK");
        }
    });
}

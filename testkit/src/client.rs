//! A small blocking client.

use crate::replies::show;
use russet_resp::{Frame, encode_command, split_words};
use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

const REPLY_LIMIT: Duration = Duration::from_secs(60);
const READ_SIZE: usize = 256 << 10;

pub struct Client {
    pub stream: TcpStream,
    input: Vec<u8>,
    /// How much of `input` has been given out.
    taken: usize,
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        TcpStream::connect(("127.0.0.1", port)).map(Self::over)
    }

    pub fn over(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(REPLY_LIMIT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, input: Vec::new(), taken: 0 }
    }

    pub fn send(&mut self, command: &[impl AsRef<[u8]>]) {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        // A closed connection shows when the reply is read.
        _ = self.stream.write_all(&bytes);
    }

    /// Sends a command as redis-cli would take it.
    pub fn send_line(&mut self, line: &str) {
        self.send(&split_words(line.as_bytes()).unwrap());
    }

    /// `None` when the connection has closed.
    fn fill(&mut self) -> Option<()> {
        self.input.drain(..self.taken);
        self.taken = 0;
        let mut piece = vec![0; READ_SIZE];
        loop {
            match self.stream.read(&mut piece) {
                Ok(0) => return None,
                Ok(count) => {
                    self.input.extend_from_slice(&piece[..count]);
                    return Some(());
                }
                // The kernel does not resume a read that has a timeout. Another test's SIGCHLD interrupts it, when that
                // comes while its own thread is starting a process and so blocks all signals.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("no reply came within {REPLY_LIMIT:?}"),
                Err(_) => return None,
            }
        }
    }

    /// What has come and is not yet given out, less the blank lines with which a primary shows that it lives.
    fn unread(&mut self) -> &[u8] {
        self.taken += self.input[self.taken..].iter().take_while(|byte| **byte == b'\n').count();
        &self.input[self.taken..]
    }

    /// `None` when the connection has closed.
    pub fn try_receive(&mut self) -> Option<Frame> {
        loop {
            if let Some((frame, length)) = Frame::parse(self.unread()).unwrap() {
                self.taken += length;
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
    #[track_caller]
    pub fn receive_snapshot(&mut self) -> Vec<u8> {
        loop {
            if let Some((snapshot, length)) = whole_snapshot(self.unread()) {
                self.taken += length;
                return snapshot;
            }
            self.fill().expect("the connection closed");
        }
    }

    #[track_caller]
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Frame {
        self.send(command);
        self.receive()
    }

    /// Sends all the commands, and then reads their replies. Error replies stay in their places.
    pub fn pipeline<A: AsRef<[u8]>>(&mut self, commands: &[Vec<A>]) -> io::Result<Vec<Frame>> {
        let mut bytes = Vec::new();
        for command in commands {
            encode_command(&mut bytes, command);
        }
        self.stream.write_all(&bytes)?;
        commands.iter().map(|_| self.try_receive().ok_or(ErrorKind::UnexpectedEof.into())).collect()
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
            let (command, wanted) = match line.rsplit_once(" => ") {
                Some((command, wanted)) => (command, Some(wanted)),
                None => (line, None),
            };
            let reply = self.run(command);
            assert!(fits(&reply, wanted), "{line}\ngot: {reply}");
        }
    }
}

fn fits(reply: &str, wanted: Option<&str>) -> bool {
    let Some(wanted) = wanted else { return !reply.starts_with('!') };
    match wanted.strip_suffix("...") {
        Some(prefix) => reply.starts_with(prefix),
        None => reply == wanted,
    }
}

/// The snapshot after `$LENGTH`, and the count of bytes that the two take.
fn whole_snapshot(input: &[u8]) -> Option<(Vec<u8>, usize)> {
    let start = input.iter().position(|byte| *byte == b'\n')? + 1;
    let line = String::from_utf8_lossy(&input[..start]);
    let length: usize = line.trim().trim_start_matches('$').parse().expect("the snapshot has no length");
    let snapshot = input.get(start..start + length)?;
    Some((snapshot.to_vec(), start + length))
}

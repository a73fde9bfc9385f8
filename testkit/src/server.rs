//! A server process, Russet's or a stock one, in a folder of its own.

use crate::{
    client::Client, environment::built_program, peers::REDIS_6, ports::free_port, process::Process, replies::show,
    wait::eventually,
};
use russet_resp::split_words;
use rustix::process::Signal;
use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};
use tempfile::TempDir;

static RUSSET_SERVER: LazyLock<String> = LazyLock::new(|| built_program("russet-server"));

/// What a server or a Sentinel logs once it has started.
const READY_SIGNS: [&str; 2] = ["Ready to accept", "Sentinel ID is"];

/// A change of a public field takes effect at the next start.
pub struct Server {
    pub program: &'static str,
    /// What comes before the options, for a program that is more than a server.
    pub subcommand: Option<&'static str>,
    /// As a shell would take them. They may start with the name of a `.conf` file.
    pub options: String,
    pub environment: Vec<(&'static str, PathBuf)>,
    pub port: u16,
    process: Option<Process>,
    directory: TempDir,
}

impl Server {
    /// A server that is not yet started.
    pub fn new(program: &'static str, options: &str) -> Self {
        Self {
            program,
            subcommand: None,
            options: options.into(),
            environment: Vec::new(),
            port: free_port(),
            process: None,
            directory: TempDir::new().unwrap(),
        }
    }

    /// A running `russet-server`.
    #[track_caller]
    pub fn russet(options: &str) -> Self {
        Self::new(&RUSSET_SERVER, options).started()
    }

    #[track_caller]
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
        let mut command = Command::new(self.program);
        command.args(self.subcommand).args(self.arguments()).envs(self.environment.clone());
        command.current_dir(&self.directory).stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = Process::start(&mut command);
        eventually("the server starts", || {
            let log = self.log();
            process.has_exited() || READY_SIGNS.iter().any(|sign| log.contains(sign))
        });
        if process.has_exited() {
            self.process = None;
            return Err(self.log());
        }
        self.process = Some(process);
        Ok(())
    }

    fn arguments(&self) -> Vec<String> {
        // A config file must come first.
        let (file, options) = match self.options.split_once(".conf ") {
            Some((name, rest)) => (format!("{name}.conf"), rest),
            None => (String::new(), self.options.as_str()),
        };
        let debug = if self.program == REDIS_6 { "" } else { "--enable-debug-command yes" };
        let line = format!("{file} --port {} --bind 127.0.0.1 --save '' {debug} {options}", self.port);
        split_words(line.as_bytes()).unwrap().into_iter().map(|word| String::from_utf8(word).unwrap()).collect()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Asks it to stop, and expects a clean exit.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.process.take().expect("it is not running").stop();
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("it is not running").signal(signal);
    }

    /// Stops or resumes the process, which its peers cannot tell from a partition.
    #[track_caller]
    pub fn freeze(&self, frozen: bool) {
        self.signal(if frozen { Signal::STOP } else { Signal::CONT });
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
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

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    /// Runs one command on a new connection. A primary that steps down closes it, which counts as an error reply.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut client = self.client();
        client.send_line(line);
        client.try_receive().map_or("!the connection closed".into(), |reply| show(&reply))
    }

    /// A field of INFO's default sections, which is empty if it is absent.
    #[track_caller]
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

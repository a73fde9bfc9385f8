//! `russet up` in a folder of its own, and a client for its nodes.

use std::{
    fs::{self, File},
    process::{Command, Output},
};

use russet_client::{Address, Connection, Endpoint, Timeouts};
use russet_resp::Frame;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Process, eventually, free_port_run};

use crate::RUSSET;

const PORTS_EACH: u16 = 10;

pub struct Up {
    process: Option<Process>,
    pub folder: TempDir,
    pub host: &'static str,
    pub port: u16,
    pub url: String,
    /// With these, it uses real S3.
    pub s3_keys: Option<[(&'static str, &'static str); 2]>,
}

fn manifest(kind: &str, spec: Value) -> String {
    json!({"apiVersion": "russet.dev/v1", "kind": kind, "metadata": {"name": "shop"}, "spec": spec}).to_string()
}

/// Error replies stay in their places.
pub fn send(endpoint: &Endpoint, lines: &[String]) -> Result<Vec<Frame>, russet_client::Error> {
    let commands = lines.iter().map(|line| line.split(' ').collect::<Vec<_>>());
    let talk = async { Connection::open(endpoint, Timeouts::default()).await?.pipeline(commands).await };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(talk)
}

/// A server that was sent a signal. It is let go on when this is dropped.
pub struct Signalled(Pid);

impl Drop for Signalled {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}

impl Up {
    pub fn new(kind: &str, spec: Value) -> Self {
        let up = Self {
            process: None,
            host: "127.0.0.1",
            folder: TempDir::new().unwrap(),
            port: free_port_run(PORTS_EACH),
            url: String::new(),
            s3_keys: None,
        };
        up.edit(kind, spec);
        up
    }

    pub fn edit(&self, kind: &str, spec: Value) {
        self.edit_file("shop.yaml", kind, spec);
    }

    pub fn edit_file(&self, name: &str, kind: &str, spec: Value) {
        self.write_file(name, &manifest(kind, spec));
    }

    pub fn edit_with_secrets(&self, kind: &str, spec: Value, secrets: &[(&str, Value)]) {
        let secret = |(name, keys): &(&str, Value)| {
            format!(
                "\n---\n{}",
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})
            )
        };
        self.write_manifest(&(manifest(kind, spec) + &secrets.iter().map(secret).collect::<String>()));
    }

    /// Edits the manifest, and returns once it has left Ready and come back.
    #[track_caller]
    pub fn change(&self, kind: &str, spec: Value) {
        let before = self.read("log").len();
        self.edit(kind, spec);
        eventually("it is Ready again", || self.read("log")[before..].contains("Ready=true"));
    }

    pub fn write_manifest(&self, text: &str) {
        self.write_file("shop.yaml", text);
    }

    fn write_file(&self, name: &str, text: &str) {
        let [draft, path] = ["draft", name].map(|name| self.folder.path().join(name));
        fs::write(&draft, text).and_then(|()| fs::rename(draft, path)).unwrap();
    }

    /// Another command, in the same folder.
    pub fn russet(&self, line: &str) -> Result<String, String> {
        let output = Command::new(RUSSET).args(line.split(' ')).current_dir(&self.folder).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(out) } else { Err(errors) }
    }

    pub fn signal(&self, node: u16, signal: Signal) -> Signalled {
        let pid = Pid::from_raw(self.info(node, "process_id").parse().unwrap()).unwrap();
        kill_process(pid, signal).unwrap();
        Signalled(pid)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(RUSSET);
        command
            .args(["up", "shop.yaml", "--host", self.host, "--port", &self.port.to_string()])
            .current_dir(&self.folder);
        if let Some(keys) = self.s3_keys {
            command.arg("--s3").envs(keys).env("AWS_EC2_METADATA_DISABLED", "true");
        }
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

    /// The node that is `node` ports after the first.
    pub fn endpoint(&self, node: u16) -> Endpoint {
        let mut endpoint = self.url.parse::<Endpoint>().unwrap().at(Address::new(self.host, self.port + node));
        endpoint.tls.iter_mut().for_each(|tls| tls.any_name = true);
        endpoint
    }

    /// The reply's text, or nothing if the node is down.
    pub fn ask(&self, node: u16, line: &str) -> String {
        match send(&self.endpoint(node), &[line.into()]).unwrap_or_default().pop() {
            Some(Frame::Integer(number)) => number.to_string(),
            Some(Frame::Array(items)) => items.iter().filter_map(Frame::as_str).collect::<Vec<_>>().join(" "),
            Some(Frame::Error(error)) => error,
            reply => reply.as_ref().and_then(Frame::as_str).unwrap_or_default().into(),
        }
    }

    pub fn info(&self, node: u16, field: &str) -> String {
        russet_protocol::Info::parse(&self.ask(node, "INFO all")).text(field).unwrap_or_default().into()
    }

    pub fn primaries(&self) -> Vec<u16> {
        (0..PORTS_EACH).filter(|node| self.info(*node, "is_primary") == "1").collect()
    }

    /// Each command's reply from the one primary that does not redirect it.
    #[track_caller]
    pub fn route(&self, lines: Vec<String>) -> Vec<Frame> {
        let replies: Vec<_> =
            self.primaries().into_iter().map(|node| send(&self.endpoint(node), &lines).unwrap()).collect();
        let is_moved = |reply: &&Frame| matches!(reply, Frame::Error(error) if error.starts_with("MOVED"));
        let own = |at: usize| replies.iter().map(|all| &all[at]).find(|reply| !is_moved(reply)).unwrap().clone();
        (0..lines.len()).map(own).collect()
    }

    #[track_caller]
    pub fn write(&self, numbers: std::ops::Range<u32>) {
        for reply in self.route(numbers.map(|number| format!("SET key:{number} {number}")).collect()) {
            assert_eq!(reply, Frame::Status("OK".into()));
        }
    }

    /// It holds the keys below `count`, and no others.
    #[track_caller]
    pub fn expect(&self, count: u32) {
        for (number, reply) in self.route((0..count).map(|n| format!("GET key:{n}")).collect()).iter().enumerate() {
            assert_eq!(reply.as_str(), Some(&*number.to_string()), "{reply:?}");
        }
        assert_eq!(self.key_count(), u64::from(count));
    }

    pub fn key_count(&self) -> u64 {
        self.primaries().into_iter().map(|node| self.ask(node, "DBSIZE").parse::<u64>().unwrap_or(0)).sum()
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            if std::thread::panicking() {
                eprintln!("{}", self.read("log"));
                let home = self.folder.path().join(".russet/deployments/shop");
                let feeder_log = |shard| fs::read_to_string(home.join(format!("{shard}-0/standby.log"))).ok();
                eprint!("{}", (0..3).filter_map(feeder_log).collect::<String>());
            }
            process.kill();
        }
    }
}

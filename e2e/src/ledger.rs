//! The ledger of e2e/ledger, writing from the client pod while a scenario changes the deployment.

use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::Value;

use crate::{
    client::Client,
    namespace::Namespace,
    shell::{attempt, eventually},
};

pub const PROGRAM: &str = "/tmp/ledger";

/// The count of a cluster's keys, and a hash of them and their values.
pub fn digest(here: &Namespace, name: &str) -> String {
    let line =
        format!("kubectl -n tools exec client -- {PROGRAM} --digest {}", Client::new(here, name, 1).url("", 6379));
    eventually(|| attempt(&mut here.kind.command(&line), ""), Result::is_ok).unwrap()
}

pub struct Ledger {
    title: String,
    kubectl: Child,
    output: BufReader<ChildStdout>,
}

impl Ledger {
    /// `arguments` are the URL and the ledger's flags.
    pub fn start(here: &Namespace, title: &str, arguments: &str) -> Self {
        let prefix = format!("ledger{}:", jiff::Timestamp::now().as_microsecond());
        let line = format!("kubectl -n tools exec -i client -- {PROGRAM} --prefix {prefix} {arguments}");
        let mut kubectl = here.kind.command(&line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(kubectl.stdout.take().unwrap());
        assert!(output.read_line(&mut String::new()).unwrap() > 0, "the ledger did not start");
        Self { title: title.into(), kubectl, output }
    }

    pub fn of_cluster(here: &Namespace, name: &str) -> Self {
        Self::start(here, "a cluster client", &format!("--cluster {}", Client::new(here, name, 1).url("", 6379)))
    }

    /// For a long scenario, or one that needs the machine's time for other things.
    pub fn slow(here: &Namespace, name: &str) -> Self {
        let url = Client::new(here, name, 1).url("", 6379);
        Self::start(here, "a cluster client", &format!("--cluster --millis-between-writes 25 {url}"))
    }

    pub fn of_sentinels(here: &Namespace, name: &str) -> Self {
        let url = Client::new(here, name, 1).url("-sentinel", 26379);
        Self::start(here, "a Sentinel client", &format!("--master {name} {url}"))
    }

    pub fn of_service(here: &Namespace, name: &str) -> Self {
        Self::start(here, "a plain client of the Service", &Client::new(here, name, 1).url("", 6379))
    }

    /// Stops it.
    pub fn report(mut self) -> Value {
        drop(self.kubectl.stdin.take());
        serde_json::from_reader(&mut self.output).expect("the ledger gave no report")
    }

    /// Prints the figures. No acknowledged write may be lost.
    #[track_caller]
    pub fn finish(self, during: &str) -> Value {
        let (title, report) = (self.title.clone(), self.report());
        println!("  {during}, {title}: {report}");
        assert!(report["acknowledged"].as_u64() > Some(0) && report["lost"] == 0, "{report}");
        report
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        drop(self.kubectl.stdin.take());
        _ = self.kubectl.kill();
        _ = self.kubectl.wait();
    }
}

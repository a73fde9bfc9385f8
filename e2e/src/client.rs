//! Stock redis-cli in a pod.

use std::ops::Range;

use russet_resp::{SlotSet, key_slot};

use crate::{
    data::{Key, keys},
    forward,
    namespace::Namespace,
    shell::{attempt, eventually, run},
};

/// How many keys are also read one by one through the Service, by following redirections.
const SAMPLE: usize = 60;

#[derive(Clone)]
pub struct Client<'a> {
    namespace: &'a Namespace<'a>,
    deployment: String,
    shards: u16,
    pub host: String,
    pub password: String,
}

impl<'a> Client<'a> {
    /// Through the deployment's Service, with the password in its Secret.
    pub fn new(namespace: &'a Namespace<'a>, deployment: &str, shards: u16) -> Self {
        let mut read = namespace.command(&format!("get secret {deployment}-auth -o"));
        let password = run(read.arg("go-template={{.data.password | base64decode}}"), "");
        let host = format!("{deployment}.{}", namespace.name);
        Self { namespace, deployment: deployment.into(), shards, host, password }
    }

    /// The same login at one pod.
    pub fn at(&self, pod: &str) -> Self {
        Self { host: format!("{pod}.{}-nodes.{}", self.deployment, self.namespace.name), ..self.clone() }
    }

    /// The same with no use of DNS.
    pub fn at_address_of(&self, pod: &str) -> Self {
        Self { host: self.namespace.kubectl(&format!("get pod {pod} -o jsonpath={{.status.podIP}}")), ..self.clone() }
    }

    /// The same login at the Service whose name has this ending.
    pub fn through(&self, service: &str) -> Self {
        Self { host: format!("{}{service}.{}", self.deployment, self.namespace.name), ..self.clone() }
    }

    pub fn url(&self, service: &str, port: u16) -> String {
        format!("redis://:{}@{}:{port}", self.password, self.through(service).host)
    }

    pub fn info(&self, field: &str) -> String {
        let info = self.call("INFO all");
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().trim().into()
    }

    /// Each shard's primary, as its first pod says.
    pub fn primaries(&self) -> Vec<String> {
        let primary = |shard| {
            let first = self.at(&format!("{}-{shard}-0", self.deployment));
            format!("{}-{}", self.deployment, eventually(|| first.info("shard_primary"), |name| !name.is_empty()))
        };
        (0..self.shards).map(primary).collect()
    }

    fn cli(&self, arguments: &str, input: &str) -> Result<String, String> {
        let exec = format!("timeout 240 kubectl -n tools exec -i client -- env REDISCLI_AUTH={}", self.password);
        // With no limit, one try at a pod's old address takes two minutes, and leaves no time for another.
        attempt(&mut self.namespace.kind.command(&format!("{exec} redis-cli -t 10 {arguments}")), input)
    }

    /// The reply, or the error.
    pub fn call(&self, command: &str) -> String {
        self.cli(&format!("-c -h {} {command}", self.host), "").unwrap_or_else(|error| error)
    }

    /// Gives the report of `redis-cli --cluster check`, which must find no fault.
    #[track_caller]
    pub fn check_cluster(&self) -> String {
        let report = self.cli(&format!("--cluster check {}:6379", self.host), "").unwrap();
        assert!(report.contains("All 16384 slots covered") && !report.contains("Could not connect"), "{report}");
        report
    }

    /// Those of the keys that a primary says are its own.
    fn share<'k>(&self, pod: &str, keys: &'k [Key]) -> Vec<&'k Key> {
        let slots = if self.shards == 1 { SlotSet::all() } else { self.at(pod).info("slots").parse().unwrap() };
        keys.iter().filter(|key| slots.contains(key_slot(key.name.as_bytes()))).collect()
    }

    #[track_caller]
    pub fn write(&self, numbers: Range<u32>) {
        let keys = keys(numbers);
        for pod in &self.primaries() {
            let share = self.share(pod, &keys);
            let script: String = share.iter().map(|key| key.write() + "\r\n").collect();
            let report = self.cli(&format!("-h {} --pipe", self.at(pod).host), &script).unwrap();
            assert!(report.ends_with(&format!("errors: 0, replies: {}", share.len())), "{report}");
        }
    }

    /// Gives each of these keys a value that is wrong, from connections with this name.
    #[track_caller]
    pub fn corrupt(&self, name: &str, numbers: Range<u32>, primaries: &[String]) {
        let keys = keys(numbers);
        for pod in primaries {
            let writes: String =
                self.share(pod, &keys).iter().map(|key| format!("SET {} wrong\r\n", key.name)).collect();
            let script = format!("CLIENT SETNAME {name}\r\n{writes}");
            let report = self.cli(&format!("-h {} --pipe", self.at(pod).host), &script).unwrap();
            assert!(report.contains("errors: 0,"), "{report}");
        }
    }

    pub fn count_keys(&self) -> u64 {
        let report = eventually(|| self.cli(&format!("--cluster info {}:6379", self.host), ""), Result::is_ok).unwrap();
        let total = report.lines().find_map(|line| line.split_once("[OK] ")?.1.split_once(" keys in")?.0.parse().ok());
        total.unwrap_or_else(|| panic!("{report}"))
    }

    /// Every key has its value, and the primaries hold no other.
    #[track_caller]
    pub fn expect(&self, numbers: Range<u32>) {
        self.expect_among(numbers, 0);
    }

    /// The same, beside so many other keys.
    #[track_caller]
    pub fn expect_among(&self, numbers: Range<u32>, others: u64) {
        let (keys, mut checked, mut held) = (keys(numbers), 0, 0);
        for pod in &self.primaries() {
            let share = self.share(pod, &keys);
            held += self.at(pod).call("DBSIZE").parse::<u64>().unwrap();
            let commands = share.iter().map(|key| key.read()).collect();
            for (key, reply) in share.iter().zip(forward::pipeline(self.namespace, pod, &self.password, commands)) {
                key.check(reply);
                checked += 1;
            }
        }
        assert_eq!((checked, held), (keys.len(), keys.len() as u64 + others));

        // A Service learns of a ready pod a moment after the API server does.
        eventually(|| self.call("PING"), |reply| reply == "PONG");
        let sample: Vec<_> = keys.iter().filter(|key| key.name.starts_with("string")).take(SAMPLE).collect();
        let script: String = sample.iter().map(|key| key.read() + "\n").collect();
        let output = self.cli(&format!("-c -h {}", self.host), &script).unwrap();
        let replies: Vec<_> = output.lines().filter(|line| !line.starts_with("-> Redirected")).collect();
        assert_eq!(replies.len(), sample.len(), "{output}");
        sample.iter().zip(replies).for_each(|(key, reply)| key.check(vec![reply.into()]));
    }
}

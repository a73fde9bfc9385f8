//! Stock redis-cli in a pod.

use std::ops::Range;

use russet_resp::{SlotSet, key_slot};

use crate::{
    data::{Key, keys},
    forward,
    namespace::Namespace,
    shell::{attempt, run},
};

/// How many keys are also read one by one through the Service, by following redirections.
const SAMPLE: usize = 60;

#[derive(Clone)]
pub struct Client<'a> {
    namespace: &'a Namespace<'a>,
    host: String,
    password: String,
    /// The pods that are expected to be primaries.
    pub primaries: Vec<String>,
}

impl<'a> Client<'a> {
    /// Through the deployment's Service, with the password in its Secret.
    pub fn new(namespace: &'a Namespace<'a>, deployment: &str, shards: u16) -> Self {
        let mut read = namespace.command(&format!("get secret {deployment}-auth -o"));
        let password = run(read.arg("go-template={{.data.password | base64decode}}"), "");
        let primaries = (0..shards).map(|shard| format!("{deployment}-{shard}-0")).collect();
        Self { namespace, host: format!("{deployment}.{}", namespace.name), password, primaries }
    }

    /// The same login at one pod.
    pub fn at(&self, pod: &str) -> Self {
        Self { host: format!("{pod}.{}", self.host.replacen('.', "-nodes.", 1)), ..self.clone() }
    }

    fn cli(&self, arguments: &str, input: &str) -> Result<String, String> {
        let exec = format!("timeout 240 kubectl -n tools exec -i client -- env REDISCLI_AUTH={}", self.password);
        attempt(&mut self.namespace.kind.command(&format!("{exec} redis-cli {arguments}")), input)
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
        let slots = match self.primaries.len() {
            1 => SlotSet::all(),
            _ => {
                let nodes = self.at(pod).call("CLUSTER NODES");
                let own = nodes.lines().find(|line| line.contains("myself,master")).expect(&nodes);
                own.split(' ').skip(8).collect::<Vec<_>>().join(",").parse().unwrap()
            }
        };
        keys.iter().filter(|key| slots.contains(key_slot(key.name.as_bytes()))).collect()
    }

    #[track_caller]
    pub fn write(&self, numbers: Range<u32>) {
        let keys = keys(numbers);
        for pod in &self.primaries {
            let share = self.share(pod, &keys);
            let script: String = share.iter().map(|key| key.write() + "\r\n").collect();
            let report = self.cli(&format!("-h {} --pipe", self.at(pod).host), &script).unwrap();
            assert!(report.ends_with(&format!("errors: 0, replies: {}", share.len())), "{report}");
        }
    }

    /// Every key has its value, and the primaries hold no other.
    #[track_caller]
    pub fn expect(&self, numbers: Range<u32>) {
        let (keys, mut checked) = (keys(numbers), 0);
        for pod in &self.primaries {
            let share = self.share(pod, &keys);
            assert_eq!(self.at(pod).call("DBSIZE"), share.len().to_string(), "{pod}");
            let commands = share.iter().map(|key| key.read()).collect();
            for (key, reply) in share.iter().zip(forward::pipeline(self.namespace, pod, &self.password, commands)) {
                key.check(reply);
                checked += 1;
            }
        }
        assert_eq!(checked, keys.len());

        // A Service learns of a ready pod a moment after the API server does.
        crate::shell::eventually(|| self.call("PING"), |reply| reply == "PONG");
        let sample: Vec<_> = keys.iter().filter(|key| key.name.starts_with("string")).take(SAMPLE).collect();
        let script: String = sample.iter().map(|key| key.read() + "\n").collect();
        let output = self.cli(&format!("-c -h {}", self.host), &script).unwrap();
        let replies: Vec<_> = output.lines().filter(|line| !line.starts_with("-> Redirected")).collect();
        assert_eq!(replies.len(), sample.len(), "{output}");
        sample.iter().zip(replies).for_each(|(key, reply)| key.check(vec![reply.into()]));
    }
}

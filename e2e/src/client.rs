//! Stock redis-cli in a pod, and data whose every value is known.

use std::ops::Range;

use russet_resp::key_slot;
use serde_json::{Value, json};

use crate::{
    namespace::Namespace,
    shell::{attempt, run},
};

pub struct Client<'a> {
    namespace: &'a Namespace<'a>,
    host: String,
    password: String,
}

impl<'a> Client<'a> {
    /// Through the deployment's Service, with the password in its Secret.
    pub fn new(namespace: &'a Namespace<'a>, deployment: &str) -> Self {
        let mut read = namespace.command(&format!("get secret {deployment}-auth -o"));
        let password = run(read.arg("go-template={{.data.password | base64decode}}"), "");
        Self { namespace, host: format!("{deployment}.{}", namespace.name), password }
    }

    /// The same login at one pod.
    pub fn at(&self, pod: &str) -> Self {
        let host = format!("{pod}.{}", self.host.replacen('.', "-nodes.", 1));
        Self { namespace: self.namespace, host, password: self.password.clone() }
    }

    fn cli(&self, arguments: &str, input: &str) -> Result<String, String> {
        let exec = format!("kubectl -n tools exec -i client -- env REDISCLI_AUTH={}", self.password);
        attempt(&mut self.namespace.kind.command(&format!("{exec} timeout 300 redis-cli {arguments}")), input)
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

    #[track_caller]
    fn replies(&self, keys: &[Key], command: impl Fn(&Key) -> String) -> Vec<Value> {
        let script: String = keys.iter().map(|key| command(key) + "\n").collect();
        let output = self.cli(&format!("-c --json -h {}", self.host), &script).unwrap();
        let lines = output.lines().filter(|line| !line.starts_with("-> Redirected"));
        let replies: Vec<_> = lines.map(|line| serde_json::from_str(line).expect(line)).collect();
        assert_eq!(replies.len(), keys.len());
        replies
    }

    #[track_caller]
    pub fn write(&self, numbers: Range<u32>) {
        let replies = self.replies(&keys(numbers), Key::write);
        assert_eq!(replies.iter().find(|reply| **reply != "OK" && **reply != 2), None);
    }

    /// Every key has its value, and `primaries` hold no other.
    #[track_caller]
    pub fn expect(&self, numbers: Range<u32>, primaries: &[impl AsRef<str>]) {
        let keys = keys(numbers);
        for (key, mut reply) in keys.iter().zip(self.replies(&keys, |key| key.read().0)) {
            if let Some(members) = reply.as_array_mut().filter(|_| key.name.starts_with("set")) {
                members.sort_by_key(Value::to_string);
            }
            assert_eq!(reply, key.read().1, "{}", key.name);
        }
        let sizes = primaries.iter().map(|pod| self.at(pod.as_ref()).call("DBSIZE").parse::<usize>().unwrap());
        assert_eq!(sizes.sum::<usize>(), keys.len());
    }
}

struct Key {
    number: u32,
    name: String,
}

/// In slot order, as redis-cli makes a new connection at every redirection.
fn keys(numbers: Range<u32>) -> Vec<Key> {
    let name = |number: u32| format!("{}:{number}", ["string", "hash", "list", "set", "zset"][number as usize % 5]);
    let mut keys: Vec<_> = numbers.map(|number| Key { number, name: name(number) }).collect();
    keys.sort_by_cached_key(|key| key_slot(key.name.as_bytes()));
    keys
}

impl Key {
    fn write(&self) -> String {
        let Self { number: n, name } = self;
        match n % 5 {
            0 => format!("SET {name} a{n}"),
            1 => format!("HSET {name} a {n} b x{n}"),
            2 => format!("RPUSH {name} b{n} a{n}"),
            3 => format!("SADD {name} b{n} a{n}"),
            _ => format!("ZADD {name} {n}.5 a{n} 0.25 b{n}"),
        }
    }

    /// The command that reads it, and the right reply.
    fn read(&self) -> (String, Value) {
        let Self { number: n, name } = self;
        let (a, b) = (format!("a{n}"), format!("b{n}"));
        match n % 5 {
            0 => (format!("GET {name}"), json!(a)),
            1 => (format!("HGETALL {name}"), json!({"a": n.to_string(), "b": format!("x{n}")})),
            2 => (format!("LRANGE {name} 0 -1"), json!([b, a])),
            3 => (format!("SMEMBERS {name}"), json!([a, b])),
            _ => (format!("ZRANGE {name} 0 -1 WITHSCORES"), json!([[b, 0.25], [a, f64::from(*n) + 0.5]])),
        }
    }
}

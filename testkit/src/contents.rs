//! Filling a server with keys, and reading them all back with ordinary commands.

use crate::{
    client::Client,
    replies::{respelt, show, show_sorted},
};
use russet_resp::Frame;
use std::collections::BTreeMap;

impl Client {
    /// Writes keys of the five basic types, small and large, some of them expiring.
    pub fn write_sample(&mut self, prefix: &str, count: usize) {
        for number in 0..count {
            let key = format!("{prefix}{number}");
            let size = if number % 53 == 0 { 700 } else { number % 7 + 1 };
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
        for _ in 0..2 * count {
            let reply = self.receive();
            assert!(!matches!(reply, Frame::Error(_)), "{reply:?}");
        }
    }

    /// Every key of the selected database with its type, expiry time and value.
    pub fn contents(&mut self) -> BTreeMap<String, String> {
        let listed = self.call(&["KEYS", "*"]);
        let keys: Vec<&[u8]> = listed.as_items().unwrap().iter().map(|key| key.as_bytes().unwrap()).collect();
        let kinds: Vec<String> = self.ask_of_each(b"TYPE", &keys).iter().map(show).collect();
        let reads: Vec<_> = keys.iter().zip(&kinds).map(|(key, kind)| read_command(key, kind)).collect();
        let values = self.pipeline(&reads).unwrap();
        let expiries = self.ask_of_each(b"PEXPIRETIME", &keys);
        let mut contents = BTreeMap::new();
        for (index, value) in values.into_iter().enumerate() {
            let kind = kinds[index].as_str();
            let value = match kind {
                "set" => show_sorted(&value, 1),
                "hash" => show_sorted(&value, 2),
                "zset" => show(&respelt(value)),
                _ => show(&value),
            };
            let key = keys[index].escape_ascii().to_string();
            contents.insert(key, format!("{kind} {} {value}", show(&expiries[index])));
        }
        contents
    }

    fn ask_of_each(&mut self, name: &[u8], keys: &[&[u8]]) -> Vec<Frame> {
        let commands: Vec<_> = keys.iter().map(|key| vec![name, *key]).collect();
        self.pipeline(&commands).unwrap()
    }
}

fn read_command<'a>(key: &'a [u8], kind: &str) -> Vec<&'a [u8]> {
    match kind {
        "string" => vec![b"GET", key],
        "list" => vec![b"LRANGE", key, b"0", b"-1"],
        "set" => vec![b"SMEMBERS", key],
        "hash" => vec![b"HGETALL", key],
        "zset" => vec![b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"],
        "array" => vec![b"ARSCAN", key, b"0", b"18446744073709551614"],
        "ReJSON-RL" => vec![b"JSON.GET", key],
        _ => vec![b"XRANGE", key, b"-", b"+"],
    }
}

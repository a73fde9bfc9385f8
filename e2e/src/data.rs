//! Keys of all five types, whose every value follows from a number.

use std::ops::Range;

pub struct Key {
    number: u32,
    pub name: String,
}

pub fn keys(numbers: Range<u32>) -> Vec<Key> {
    let name = |number: u32| format!("{}:{number}", ["string", "hash", "list", "set", "zset"][number as usize % 5]);
    numbers.map(|number| Key { number, name: name(number) }).collect()
}

impl Key {
    pub fn write(&self) -> String {
        let Self { number: n, name } = self;
        match n % 5 {
            0 => format!("SET {name} a{n}"),
            1 => format!("HSET {name} a {n} b x{n}"),
            2 => format!("RPUSH {name} b{n} a{n}"),
            3 => format!("SADD {name} b{n} a{n}"),
            _ => format!("ZADD {name} {n}.5 a{n} 0.25 b{n}"),
        }
    }

    pub fn read(&self) -> String {
        let Self { number, name } = self;
        match number % 5 {
            0 => format!("GET {name}"),
            1 => format!("HGETALL {name}"),
            2 => format!("LRANGE {name} 0 -1"),
            3 => format!("SMEMBERS {name}"),
            _ => format!("ZRANGE {name} 0 -1 WITHSCORES"),
        }
    }

    /// `reply` is the strings in the reply to `read`.
    #[track_caller]
    pub fn check(&self, reply: Vec<String>) {
        let n = self.number;
        let (expected, unordered_by) = match n % 5 {
            0 => (format!("a{n}"), None),
            1 => (format!("a {n} b x{n}"), Some(2)),
            2 => (format!("b{n} a{n}"), None),
            3 => (format!("a{n} b{n}"), Some(1)),
            _ => (format!("b{n} 0.25 a{n} {n}.5"), None),
        };
        let mut items: Vec<_> = reply.chunks(unordered_by.unwrap_or(usize::MAX)).collect();
        items.sort();
        assert_eq!(items.concat().join(" "), expected, "{}", self.name);
    }
}

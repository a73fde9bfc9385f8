//! A few keys whose writes can be skipped. A stock server that runs the others says what the result should be.

use std::collections::BTreeMap;

use fastrand::Rng;
use russet_archive::Time;
use russet_resp::Frame;

use super::{ledger::words, show};
use crate::rig::Server;

/// The group whose slot they share.
const GROUP: usize = 0;
const READINGS: [(&str, &str); 5] =
    [("a", "GET"), ("b", "GET"), ("lock", "GET"), ("queue", "SORT_RO"), ("fields", "HVALS")];

pub struct Write {
    pub command: String,
    pub answered: Time,
    /// The log has its result, or the client was told something of the old value.
    pub may_be_in_doubt: bool,
}

/// Only the writes that changed something, as the log has them.
#[derive(Default)]
pub struct Accounts(pub Vec<Write>);

fn run(server: &Server, command: &str) -> Frame {
    server.send(&words(command, GROUP)).unwrap().remove(0)
}

pub fn read(server: &Server) -> BTreeMap<String, String> {
    let reading = |(name, command)| {
        (format!("account:{name}{{{GROUP}}}"), show(&run(server, &format!("{command} account:{name}#"))))
    };
    READINGS.into_iter().map(reading).collect()
}

impl Accounts {
    pub fn write(&mut self, random: &mut Rng, primary: &Server) {
        let n = random.u32(1..100);
        let (one, other) = if random.bool() { ("account:a#", "account:b#") } else { ("account:b#", "account:a#") };
        let (command, may_be_in_doubt) = match random.u8(..14) {
            0 | 1 => (format!("SET {one} {n}"), false),
            2..=4 => (format!("INCRBY {one} {n}"), false),
            5 => (format!("INCRBYFLOAT {one} {n}"), true),
            6 => (format!("DEL {}", [one, "account:lock#", "account:queue#"][random.usize(..3)]), false),
            7 => (format!("RENAME {one} {other}"), true),
            8 => (
                format!("EVAL return(redis.call('SET',KEYS[2],(redis.call('GET',KEYS[1]))or(0))) 2 {one} {other}"),
                true,
            ),
            9 => (format!("SET account:lock# {n} NX"), true),
            10 => (format!("RPUSH account:queue# {n}"), false),
            11 => ("LPOP account:queue#".into(), true),
            12 => (format!("HINCRBYFLOAT account:fields# f {n}"), true),
            _ => (format!("HINCRBY account:fields# f {n}"), false),
        };
        let reply = run(primary, &command);
        let did_nothing =
            matches!(reply, Frame::Error(_) | Frame::Null) || (command.starts_with("DEL") && show(&reply) == "0");
        if !did_nothing {
            self.0.push(Write { command, answered: Time::now(), may_be_in_doubt });
        }
        // The next has a time of its own.
        std::thread::sleep(std::time::Duration::from_millis(3));
    }

    /// The keys after the writes up to `last`, less the one at `skipped`.
    pub fn after(&self, oracle: &Server, last: usize, skipped: Option<usize>) -> BTreeMap<String, String> {
        let kept = self.0[..=last].iter().enumerate().filter(|(index, _)| Some(*index) != skipped);
        let commands: Vec<_> = kept.flat_map(|(_, write)| words(&write.command, GROUP)).collect();
        oracle.run("FLUSHALL");
        oracle.send(&commands).unwrap();
        read(oracle)
    }
}

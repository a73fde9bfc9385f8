use super::{catch_up, follow};
use crate::RUSSET;
use fastrand::Rng;
use russet_resp::Frame;
use testkit::{Client, Server, has, number_from_env, show};

pub const KEYS: [&str; 3] = ["k0", "k1", "k2"];

pub struct Family {
    /// A command's pattern is words, in which `a|b` is one of those, `[a_b]` may be left out, `_` is a space, and
    /// `word` fills in each `%name`.
    pub patterns: &'static [&'static str],
    pub word: fn(&mut Rng, &str, usize) -> String,
    /// Removes from a command's reply what may differ.
    pub normalise: fn(&str, &mut Frame),
    pub setting: &'static str,
    /// Shows all of `KEY`.
    pub inspection: &'static str,
}

#[derive(PartialEq)]
struct Answer(Frame);

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&show(&self.0))
    }
}

impl Family {
    fn command(&self, random: &mut Rng, round: usize) -> String {
        let mut words = Vec::new();
        for part in random.choice(self.patterns).unwrap().split(' ') {
            let optional = part.strip_prefix('[').and_then(|part| part.strip_suffix(']'));
            let choices: Vec<&str> = optional.unwrap_or(part).split('|').collect();
            for word in random
                .choice(choices)
                .filter(|_| optional.is_none() || random.bool())
                .into_iter()
                .flat_map(|it| it.split('_'))
            {
                words.push(match word.strip_prefix('%') {
                    Some("key") if random.u8(..40) == 0 => "list".into(),
                    Some("key") => random.choice(KEYS).unwrap().into(),
                    Some(name) => (self.word)(random, name, round),
                    None => word.into(),
                });
            }
        }
        let place = random.usize(1..words.len());
        match random.u8(..30) {
            0 => words.truncate(place),
            1 => words[place] = random.choice(["x", "-1", "0"]).unwrap().into(),
            _ => {}
        }
        words.join(" ")
    }

    fn ask(&self, server: &mut Client, command: &str) -> Answer {
        server.send_line(command);
        let mut reply = server.receive();
        (self.normalise)(command, &mut reply);
        Answer(reply)
    }

    fn inspect(&self, server: &mut Client, key: &str) -> Answer {
        self.ask(server, &self.inspection.replace("KEY", key))
    }

    pub fn compare(&self) {
        if !has("redis-server") {
            return;
        }
        let options = format!("--repl-diskless-sync-delay 0 {}", self.setting);
        let servers = [RUSSET, "redis-server", "redis-server", RUSSET, "redis-server"]
            .map(|program| Server::new(program, &options).started());
        let [mut russet, mut stock_replica, mut redis, mut own_replica, mut all_stock] =
            servers.each_ref().map(Server::client);
        let links = [(1, 0), (3, 2), (4, 2)].map(|(replica, primary)| (&servers[replica], &servers[primary]));
        links.iter().for_each(|(replica, primary)| follow(replica, primary));
        let rounds = number_from_env("RUSSET_ROUNDS", 12);
        for seed in 0..rounds {
            let (mut random, mut history) = (Rng::with_seed(seed), Vec::new());
            for server in [&mut redis, &mut russet] {
                server.check(&format!("FLUSHALL\nRPUSH list x\nHELLO {}", 2 + seed % 2));
            }
            for step in 0..500 {
                let command = self.command(&mut random, step);
                let (found, expected) = (self.ask(&mut russet, &command), self.ask(&mut redis, &command));
                history.push(command);
                assert_eq!(found, expected, "seed {seed}, after:\n{}", history.join("\n"));
            }
            [&mut redis, &mut russet].into_iter().for_each(|server| server.check("HELLO 2"));
            links.iter().for_each(|(replica, primary)| catch_up(replica, primary));
            for key in KEYS {
                self.compare_stored(key, &mut russet, &mut redis, seed);
                let expected = self.inspect(&mut russet, key);
                assert_eq!(self.inspect(&mut stock_replica, key), expected, "seed {seed}, {key} on the stock replica");
                // Redis does not log all that its groups do.
                let expected = self.inspect(&mut all_stock, key);
                assert_eq!(self.inspect(&mut own_replica, key), expected, "seed {seed}, {key} on Russet's replica");
            }
        }
    }

    fn compare_stored(&self, key: &str, russet: &mut Client, redis: &mut Client, seed: u64) {
        let expected = self.inspect(redis, key);
        assert_eq!(self.inspect(russet, key), expected, "seed {seed}, {key}");
        let payloads = [russet.call(&["DUMP", key]), redis.call(&["DUMP", key])];
        for (server, payload) in [redis, russet].into_iter().zip(payloads) {
            let Some(payload) = payload.as_bytes() else { continue };
            assert_eq!(server.call(&[b"RESTORE", &b"copy"[..], b"0", payload, b"REPLACE"]).as_str(), Some("OK"));
            assert_eq!(self.inspect(server, "copy"), expected, "seed {seed}, the other's dump of {key}");
        }
    }
}

//! Random commands, valid and not, go to Russet and to stock Redis. Every reply and the final data must be the same.
//!
//! `RUSSET_DIFFERENTIAL_COMMANDS` sets the length of the run, and `RUSSET_SEED` its first seed.

use crate::generator::Generator;
use russet_resp::Frame;
use testkit::{Server, has, number_from_env, respelt, show};

const COMMANDS_PER_SEED: usize = 2000;

fn count_paths(json_get: &[String]) -> usize {
    let mut words = json_get.iter().skip(2);
    let mut count = 0;
    while let Some(word) = words.next() {
        match word.as_str() {
            "INDENT" | "NEWLINE" | "SPACE" => _ = words.next(),
            _ => count += 1,
        }
    }
    count
}

/// Sorts what Redis gives in no particular order.
fn normalized(command: &[String], frame: Frame) -> Frame {
    let key = |frame: &Frame| format!("{frame:?}");
    let sorted = |items: Vec<Frame>, group: usize| {
        let mut groups: Vec<_> = items.chunks(group).map(<[Frame]>::to_vec).collect();
        groups.sort_by_key(|group| key(&group[0]));
        groups.concat()
    };
    match (command[0].as_str(), frame) {
        (name, frame) if name.starts_with('Z') => respelt(frame),
        // Each has its own words for a path that it cannot parse.
        (_, Frame::Error(text)) if text.contains("at position") || text.contains("path is not valid") => {
            Frame::Error("bad path".into())
        }
        // A word too many is a second path, and Redis gives several in no order.
        ("JSON.GET", Frame::Bulk(mut text)) if count_paths(command) > 1 => {
            text.sort();
            Frame::Bulk(text)
        }
        (_, Frame::Set(members)) => Frame::Set(sorted(members, 1)),
        (_, Frame::Map(mut pairs)) => {
            pairs.sort_by_key(|(name, _)| key(name));
            Frame::Map(pairs)
        }
        ("HGETALL", Frame::Array(items)) => Frame::Array(sorted(items, 2)),
        ("KEYS" | "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF" | "HKEYS" | "HVALS", Frame::Array(items)) => {
            Frame::Array(sorted(items, 1))
        }
        (_, frame) => frame,
    }
}

/// Redis refuses these, and Russet takes them. They are compared with Valkey.
fn has_option_of_valkey(command: &[String]) -> bool {
    command[0] == "HSETEX" && command.iter().any(|word| word == "NX" || word == "XX")
}

fn describe(reply: &Frame) -> String {
    format!("{} ({reply:?})", show(reply))
}

fn run_seed(seed: u64, generator: fn(u64) -> Generator, servers: &[Server; 2]) -> Result<(), String> {
    let mut clients = servers.each_ref().map(Server::client);
    // Half of the seeds use RESP3, and half the encodings of large values.
    let limit = if seed % 4 < 2 { 128 } else { 2 };
    let limits = [
        "hash-max-listpack-entries",
        "set-max-intset-entries",
        "set-max-listpack-entries",
        "zset-max-listpack-entries",
        "list-max-listpack-size",
    ];
    let setup = format!(
        "FLUSHALL\nHELLO {}\nCONFIG SET {}",
        2 + seed % 2,
        limits.map(|name| format!("{name} {limit}")).join(" ")
    );
    clients.iter_mut().for_each(|client| client.check(&setup));
    let commands: Vec<_> =
        generator(seed).filter(|command| !has_option_of_valkey(command)).take(COMMANDS_PER_SEED).collect();
    for (start, batch) in (0..).step_by(50).zip(commands.chunks(50)) {
        clients.iter_mut().for_each(|client| batch.iter().for_each(|command| client.send(command)));
        for (index, command) in (start..).zip(batch) {
            let [ours, theirs] = clients.each_mut().map(|client| normalized(command, client.receive()));
            if ours != theirs {
                let shares_key =
                    |other: &&Vec<String>| other.iter().any(|arg| arg.contains(':') && command.contains(arg));
                let earlier: Vec<_> = commands[..index].iter().rev().filter(shares_key).take(4).collect();
                return Err(format!(
                    "seed {seed}: {command:?}\n  Russet: {}\n  Redis:  {}\n  before it: {earlier:?}",
                    describe(&ours),
                    describe(&theirs)
                ));
            }
        }
    }
    for db in 0..2 {
        let [ours, theirs] = servers.each_ref().map(|server| {
            let mut client = server.client();
            client.check(&format!("SELECT {db}"));
            client.contents()
        });
        if let Some(key) = ours.keys().chain(theirs.keys()).find(|key| ours.get(*key) != theirs.get(*key)) {
            return Err(format!(
                "seed {seed}: {key} differs\n  Russet: {:?}\n  Redis:  {:?}",
                ours.get(key),
                theirs.get(key)
            ));
        }
    }
    Ok(())
}

fn compare(generator: fn(u64) -> Generator, redis_options: &str) {
    let servers = [Server::russet(""), Server::new("redis-server", redis_options).started()];
    let seeds = (number_from_env("RUSSET_SEED", 0)..)
        .take(number_from_env("RUSSET_DIFFERENTIAL_COMMANDS", 40_000) as usize / COMMANDS_PER_SEED);
    let differences: Vec<_> = seeds.filter_map(|seed| run_seed(seed, generator, &servers).err()).take(30).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn replies_and_data_are_those_of_stock_redis() {
    require!("redis-server");
    compare(Generator::new, "");
}

#[test]
#[ignore = "needs the path of Redis's JSON module in RUSSET_JSON_MODULE"]
fn documents_are_those_of_redis_s_json_module() {
    compare(Generator::of_json, &format!("--loadmodule {}", std::env::var("RUSSET_JSON_MODULE").unwrap()));
}

/// Whatever a command does, its log must do the same: on a replica, on stock Redis, and after a restart.
#[test]
fn the_log_of_random_commands_gives_the_same_data() {
    let mut primary = Server::russet("--appendonly yes");
    let options = format!("--replicaof 127.0.0.1 {}", primary.port);
    let programs = [crate::RUSSET, "redis-server"].into_iter().filter(|program| has(program));
    let replicas: Vec<_> = programs.map(|program| Server::new(program, &options).started()).collect();
    replicas.iter().for_each(|replica| replica.await_info("master_link_status", "up"));
    let mut client = primary.client();
    for seed in 0..5 {
        Generator::new(seed).with_chance().take(COMMANDS_PER_SEED).for_each(|command| _ = client.call(&command));
        client.check(&format!("SET last 1\nWAIT {0} 0 => {0}", replicas.len()));
        let data = primary.client().contents();
        replicas.iter().for_each(|replica| assert_eq!(replica.client().contents(), data, "seed {seed}"));
    }
    let digest = primary.run("DEBUG DIGEST");
    primary.kill();
    primary.start();
    assert_eq!([primary.run("DEBUG DIGEST"), primary.info("unexpected_error_replies")], [digest, "0".into()]);
}

#[test]
fn stock_redis_s_log_of_random_commands_gives_the_same_data() {
    require!("redis-server");
    let primary = Server::new("redis-server", "--repl-diskless-sync-delay 0").started();
    let replica = Server::russet(&format!("--replicaof 127.0.0.1 {}", primary.port));
    replica.await_info("master_link_status", "up");
    let mut client = primary.client();
    for seed in 0..5 {
        Generator::new(seed).with_chance().take(COMMANDS_PER_SEED).for_each(|command| _ = client.call(&command));
        assert_eq!(client.run("WAIT 1 30000"), "1", "{}", replica.info("sync_error"));
        assert_eq!(replica.client().contents(), primary.client().contents(), "seed {seed}");
    }
}

#[test]
fn valkey_s_own_commands_give_its_replies() {
    require!("valkey-server");
    let servers = [Server::russet(""), Server::new("valkey-server", "").started()];
    let lines = "SET a 1;LPUSH l 1;DELIFEQ a 2;DELIFEQ l 1;DELIFEQ none 1;DELIFEQ a 1;EXISTS a;ZADD z 1 m;ZSCAN z 0 NOSCORES;\
        HSETEX h XX FIELDS 1 f 1;HSETEX h NX FIELDS 1 f 2;HSETEX h NX FIELDS 1 g 3;HSETEX h XX FIELDS 1 f 4;HGETALL h";
    for line in lines.split(';') {
        assert_eq!(servers[0].run(line), servers[1].run(line), "{line}");
    }
}

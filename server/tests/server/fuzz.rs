//! Seeded mutations of good input. The server must not panic, hang or grow without bound.
//!
//! `RUSSET_FUZZ_SECONDS` runs each target for that long in place of its short run, and `RUSSET_SEED` changes the seed.

use crate::{RUSSET, generator::Generator};
use fastrand::Rng;
use russet_resp::{Frame, encode_command};
use std::{
    io::{Read, Write},
    net::Shutdown,
    time::Instant,
};
use testkit::{Client, Server, number_from_env, show};

const OPTIONS: &str = "--maxmemory 50mb --maxmemory-policy allkeys-random --proto-max-bulk-len 1mb --client-output-buffer-limit 'normal 4mb 0 0'";
const EXTREMES: &str = " 0 -0 1 -1 2 255 65536 2147483647 -2147483648 4294967296 4611686018427387904 9223372036854775807 -9223372036854775807 -9223372036854775808 18446744073709551615 1e308 -1e308 1e-320 inf -inf nan ( [ * + - $ > ~ = # #9223372036854775807 0-0 1-* 18446744073709551615-18446744073709551615 \r\n \0 {} é";
/// These stop the server, dial out, or change who may connect.
const NEVER_SENT: &str =
    "shutdown debug migrate replicaof slaveof cluster|meet config|set acl|setuser client|pause client|kill";

fn fuzz(name: &str, short_run: u64, mut attempt: impl FnMut(&mut Rng)) {
    let (seconds, began, mut random) =
        (number_from_env("RUSSET_FUZZ_SECONDS", 0), Instant::now(), Rng::with_seed(number_from_env("RUSSET_SEED", 0)));
    let attempts = (0..)
        .take_while(|count| *count < short_run || began.elapsed().as_secs() < seconds)
        .map(|_| attempt(&mut random))
        .count();
    eprintln!("{name}: {attempts} attempts in {} s", began.elapsed().as_secs());
}

fn extreme(random: &mut Rng) -> &'static str {
    random.choice(EXTREMES.split(' ').collect::<Vec<_>>()).unwrap()
}

fn mutated(random: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = (start + random.usize(..4)).min(bytes.len());
        let piece = match random.u8(..4) {
            0 => extreme(random).into(),
            1 => bytes[random.usize(..=start)..start].iter().copied().take(100).collect(),
            2 => vec![random.choice([0, 0x7f, 0x80, 0x81, 0xc3, 0xf0, 0xff]).unwrap(); end - start],
            _ => (start..end).map(|_| random.u8(..)).collect::<Vec<_>>(),
        };
        bytes.splice(start..end, piece);
    }
    bytes
}

#[track_caller]
fn assert_well(server: &Server) {
    let peak: usize = server.info("used_memory_peak").parse().unwrap();
    assert!(peak < 200 << 20, "memory reached {peak}");
}

/// Reads past whatever the commands so far have caused. `None` if they closed the connection.
fn catch_up(client: &mut Client) -> Option<()> {
    client.send_line("RESET");
    client.send_line("ECHO caught-up");
    while client.try_receive()? != Frame::Bulk(b"caught-up".into()) {}
    Some(())
}

fn log_of(random: &mut Rng, keep: impl Fn(&str) -> bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    Generator::new(random.u64(..))
        .filter(|command| keep(&command[0]))
        .take(5)
        .for_each(|command| encode_command(&mut bytes, &command));
    bytes
}

#[test]
fn resp() {
    let server = Server::russet(OPTIONS);
    fuzz("resp", 300, |random| {
        let requests = [log_of(random, |name| name != "EVAL"), b"SET \"a\\x41\" 'b'\r\n".into()].concat();
        let mut stream = server.client().stream;
        mutated(random, &requests).chunks(random.usize(20..400)).for_each(|piece| _ = stream.write_all(piece));
        _ = stream.shutdown(Shutdown::Write);
        let ended = stream.read_to_end(&mut Vec::new());
        assert!(ended.err().is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionReset));
    });
    assert_well(&server);
}

#[test]
fn command_arguments() {
    let server = Server::russet(OPTIONS);
    let (mut client, list) = (server.client(), server.client().call(&["COMMAND", "LIST"]));
    let names: Vec<_> = list
        .as_items()
        .unwrap()
        .iter()
        .map(show)
        .filter(|name| !NEVER_SENT.split(' ').any(|never| never == name))
        .collect();
    let names: Vec<_> = names.iter().filter(|name| !NEVER_SENT.contains(&format!("{name}|"))).collect();
    fuzz("command arguments (50 commands each)", 300, |random| {
        let mut commands: Vec<_> = Generator::new(random.u64(..)).with_chance().take(50).collect();
        for command in &mut commands {
            let (place, other) = (random.usize(1..=command.len()), random.choice(&names).unwrap());
            let end = (place + 1).min(command.len());
            match random.u8(..4) {
                0 => _ = command.splice(..1, other.split('|').map(str::to_owned)),
                1 | 2 => _ = command.splice(place..end, [extreme(random).to_owned()]),
                _ => {}
            }
            // Inside MULTI nothing blocks.
            [&["MULTI".to_owned()][..], command, &["EXEC".to_owned()]]
                .into_iter()
                .for_each(|request| client.send(request));
        }
        if catch_up(&mut client).is_none() {
            assert!(!server.log().contains("panicked"), "{commands:?}");
            client = server.client();
        }
    });
    assert_well(&server);
}

#[test]
fn config_file() {
    let settings = Server::russet("").client().call(&["CONFIG", "GET", "*"]);
    let lines: Vec<_> = settings.as_items().unwrap().chunks(2).map(|pair| (show(&pair[0]), show(&pair[1]))).collect();
    let directory = tempfile::tempdir().unwrap();
    fuzz("config file", 100, |random| {
        let line = |_| {
            let (name, value) = random.choice(&lines).unwrap();
            format!("{name} {}\n", [&format!("\"{value}\""), value, extreme(random)][random.usize(..3)])
        };
        let content = (0..3).map(line).collect::<String>();
        std::fs::write(directory.path().join("conf"), mutated(random, content.as_bytes())).unwrap();
        // The last option is refused, so the file is read and the server never starts.
        let output = std::process::Command::new(RUSSET)
            .args(["conf", "--no-such-setting"])
            .current_dir(&directory)
            .output()
            .unwrap();
        assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"russet-server: "), "{output:?}");
    });
}

/// A server with values of every type, small and large.
fn filled(program: &'static str) -> Server {
    let server = Server::new(program, "").started();
    let mut client = server.client();
    Generator::new(1).filter(|command| command[0] != "SELECT").take(1500).for_each(|command| _ = client.call(&command));
    client.write_sample("key", 12);
    server
}

/// Stock Redis writes the compact encodings, which have the most to go wrong.
fn sources() -> Vec<Server> {
    [RUSSET, "redis-server"].into_iter().filter(|program| testkit::has(program)).map(filled).collect()
}

#[test]
fn restore_payload() {
    let dumps = |source: &Server| {
        let mut client = source.client();
        let keys = client.call(&["KEYS", "*"]);
        keys.as_items()
            .unwrap()
            .iter()
            .map(|key| client.call(&[b"DUMP", key.as_bytes().unwrap()]).as_bytes().unwrap().to_vec())
            .collect::<Vec<_>>()
    };
    let (payloads, server): (Vec<_>, _) = (sources().iter().flat_map(dumps).collect(), Server::russet(OPTIONS));
    let mut client = server.client();
    fuzz("restore payload", 2000, |random| {
        let good = random.choice(&payloads).unwrap();
        let mut payload = mutated(random, &good[..good.len() - 10]);
        russet_format::dump::seal(&mut payload, 12);
        if show(&client.call(&[&b"RESTORE"[..], b"k", b"0", &payload, b"REPLACE"])) == "OK" {
            ["DUMP k", "ZPOPMIN k", "SPOP k", "LPOP k", "HGETALL k", "XINFO STREAM k FULL", "PFCOUNT k"]
                .into_iter()
                .for_each(|command| _ = client.run(command));
        }
    });
    assert_well(&server);
}

/// REPLAY runs the code that loads files, without a restart for each attempt.
#[test]
fn snapshot_and_log() {
    let snapshot_of = |source: &Server| {
        source.client().check("SAVE");
        let bytes = std::fs::read(source.path("dump.rdb")).unwrap();
        // A checksum of zero is not checked.
        [&bytes[..bytes.len() - 8], &[0; 8]].concat()
    };
    let (snapshots, server): (Vec<_>, _) =
        (sources().iter().map(snapshot_of).collect(), Server::russet("--replay-only yes"));
    let mut client = server.client();
    fuzz("snapshot and log", 400, |random| {
        let writes =
            log_of(random, |name| ["SET", "RPUSH", "SADD", "HSET", "ZADD", "XADD", "SELECT", "DEL"].contains(&name));
        let mut parts = [random.choice(&snapshots).unwrap().clone(), writes];
        let damaged = random.usize(..2);
        parts[damaged] = mutated(random, &parts[damaged]);
        client.check("REPLAY BEGIN\nREPLAY SOURCE");
        [b"RDB", b"LOG"].iter().zip(&parts).for_each(|(name, bytes)| _ = client.call(&[&b"REPLAY"[..], *name, bytes]));
        client.run("REPLAY END");
    });
    assert_well(&server);
}

/// Each attempt damages the manifest, the base or the incremental file, and runs `check` and a start on them.
#[test]
fn aof_files() {
    let logged = |program| {
        let mut server = filled(program);
        server.client().check("CONFIG SET appendonly yes");
        server.await_info("aof_rewrite_in_progress", "0");
        let mut client = server.client();
        Generator::new(2).take(300).for_each(|command| _ = client.call(&command));
        server.terminate();
        let files = std::fs::read_dir(server.path("appendonlydir")).unwrap().flatten();
        files.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())).collect::<Vec<_>>()
    };
    let sets: Vec<_> = [RUSSET, "redis-server"].into_iter().filter(|it| testkit::has(it)).map(logged).collect();
    fuzz("AOF files", 40, |random| {
        let (mut server, files) =
            (Server::new(RUSSET, &format!("{OPTIONS} --appendonly yes")), random.choice(&sets).unwrap());
        let (directory, damaged) = (server.path("appendonlydir"), random.usize(..files.len()));
        std::fs::create_dir(&directory).unwrap();
        for (index, (name, bytes)) in files.iter().enumerate() {
            let bytes = if index == damaged { mutated(random, bytes) } else { bytes.clone() };
            std::fs::write(directory.join(name), bytes).unwrap();
        }
        let checked = std::process::Command::new(RUSSET).arg("check").arg(&directory).output().unwrap();
        assert!(matches!(checked.status.code(), Some(0 | 1)), "{checked:?}");
        match server.try_start() {
            Ok(()) => assert_well(&server),
            Err(log) => assert!(log.contains("russet-server: ") && !log.contains("panicked"), "{log}"),
        }
    });
}

//! `history` over a generated log of 1,000 writes a second. `RUSSET_MINUTES` sets its length. Times are only printed.

use std::{
    fs,
    io::Write,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use russet_format::rdb::Checksum;
use russet_resp::encode_command;
use serde_json::Value;
use testkit::number_from_env;

use crate::rig::{Archive, Clock, Server};

const MINUTE: u64 = 60_000;
const SKIPPABLE: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0];
const HEADER: usize = 16;
/// Where a time mark has its digits.
const DIGITS: std::ops::Range<usize> = 19..32;

/// A record for each millisecond of a minute, without its time. The first adds to the key that is asked for.
fn minute_of_records() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let record = |millisecond: u64| {
        let mut record = vec![0; HEADER];
        encode_command(&mut record, &["PING", &"0".repeat(DIGITS.len())]);
        encode_command(&mut record, &["PING", &format!("by app web-{}", random.u8(..50))]);
        match millisecond {
            0 => encode_command(&mut record, &["INCR", "minutes"]),
            _ => encode_command(
                &mut record,
                &["SET", &format!("user:{:07}", random.u32(..1_000_000)), &format!("{:032x}", random.u128(..))],
            ),
        }
        let length = (record.len() - HEADER) as u64;
        record[8..HEADER].copy_from_slice(&length.to_le_bytes());
        record
    };
    (0..MINUTE).map(record).collect()
}

/// As docs/archive-format.md has it.
fn seal(name: &str, content: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new([&SKIPPABLE[..], b"russet\x01\0"].concat(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(content).unwrap();
    let object = encoder.finish().unwrap();
    let mut checksum = Checksum::default();
    checksum.update(&object);
    checksum.update(name.as_bytes());
    [&object[..], &SKIPPABLE, &checksum.value().to_le_bytes()].concat()
}

/// Of a process and its children, in KiB.
fn resident(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let own = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().trim_end_matches(" kB").parse().ok());
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    own.unwrap_or(0) + children.split_whitespace().map(resident).sum::<u64>()
}

#[test]
#[cfg(target_os = "linux")]
fn a_key_is_found_in_a_long_log_with_little_memory() {
    let (archive, clock, minutes) = (Archive::in_directory(), Clock::new(), number_from_env("RUSSET_MINUTES", 2));
    clock.set(-60 * minutes as i64);
    let server = Server::start_with_clock(&clock, "--enable-debug-command yes");
    server.run(&format!("DEBUG POPULATE {} user 32", minutes * 700));
    let mut backup = archive.command(&format!("backup {} --to ARCHIVE --deployment-id shop", server.url()));
    assert!(clock.give_to(&mut backup).output().unwrap().status.success());
    let (start, id) = (archive.windows()[0].0.0 + 1, server.info("master_replid"));
    drop(server);

    let folder = "v1/shop/shards/0/log";
    fs::create_dir(archive.path("archive").join(folder)).unwrap();
    let mut records = minute_of_records();
    let length: usize = records.iter().map(|record| record.len() - HEADER).sum();
    for minute in 0..minutes {
        let (first, offset) = (start + minute * MINUTE, minute as usize * length);
        for (time, record) in (first..).zip(&mut records) {
            record[..8].copy_from_slice(&time.to_le_bytes());
            record[HEADER..][DIGITS].copy_from_slice(time.to_string().as_bytes());
        }
        let name = format!("{folder}/{}-{first}-{id}-{offset}-{}.log.zst", first + MINUTE - 1, offset + length);
        fs::write(archive.path("archive").join(&name), seal(&name, &records.concat())).unwrap();
    }

    let printed = archive.path("printed");
    let mut command = archive.command("history ARCHIVE minutes --limit 10000 -o json");
    let began = Instant::now();
    let mut history = command.stdout(fs::File::create(&printed).unwrap()).stderr(Stdio::inherit()).spawn().unwrap();
    let mut peak = 0;
    while history.try_wait().unwrap().is_none() {
        peak = peak.max(resident(&history.id().to_string()) / 1024);
        sleep(Duration::from_millis(20));
    }
    eprintln!(
        "{minutes} minutes, {} MB of log: {:.1?}, {peak} MiB",
        minutes * length as u64 / 1_000_000,
        began.elapsed()
    );
    let found: Value = serde_json::from_slice(&fs::read(printed).unwrap()).unwrap();
    let values = found["events"].as_array().unwrap().iter().map(|it| it["value"]["items"][0].as_str().unwrap());
    assert!(values.map(|value| value.parse::<u64>().unwrap()).eq(1..=minutes), "{found}");
    // An unoptimised build has many more pages of program.
    assert!(peak <= if cfg!(debug_assertions) { 192 } else { 128 });
}

//! An archive's age costs no memory. `RUSSET_DAYS` sets the length of the generated log.

use std::{fs, process::Command};

use russet_archive::Time;
use testkit::number_from_env;

use crate::rig::{Archive, Clock, Server};

/// The peak of a command's resident memory, in MiB, and what it prints.
fn measure(command: &mut Command) -> (u64, String) {
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(peak, |line| line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && peak > 0);
    (peak, String::from_utf8(output.stdout).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_of_one_second_segments_is_planned_in_little_memory() {
    let (archive, clock, seconds) = (Archive::in_directory(), Clock::new(), number_from_env("RUSSET_DAYS", 2) * 86_400);
    clock.set(-(seconds as i64));
    let server = Server::start_with_clock(&clock, "");
    let mut backup = archive.command(&format!("backup {} --to ARCHIVE --deployment-id shop", server.url()));
    assert!(clock.give_to(&mut backup).output().unwrap().status.success());
    let (young, _) = measure(&mut archive.command("backup verify ARCHIVE"));

    let (start, id) = (archive.windows()[0].0.0, server.info("master_replid"));
    let folder = archive.path("archive/v1/shop/shards/0/log");
    fs::create_dir(&folder).unwrap();
    // Links spare the file system an inode for each. A file takes only so many.
    let mut original = archive.path("empty");
    for second in 0..seconds {
        let (first, last, offset) = (start + second * 1000 + 1, start + second * 1000 + 1000, second * 100);
        let name = folder.join(format!("{last}-{first}-{id}-{offset}-{}.log.zst", offset + 100));
        if second % 10_000 == 0 {
            fs::write(&name, "").unwrap();
            original = name;
        } else {
            fs::hard_link(&original, name).unwrap();
        }
    }
    let (middle, end) = (Time(start + seconds * 500), Time(start + seconds * 1000));
    for (line, words) in [
        ("restore ARCHIVE --dry-run".into(), format!("then {seconds} log segments up to {end}")),
        (format!("restore ARCHIVE --dry-run --time {middle}"), format!("then {} log segments", seconds / 2)),
        ("backup list ARCHIVE".into(), format!("restorable from {}", Time(start))),
    ] {
        let (peak, output) = measure(&mut archive.command(&line));
        eprintln!("{line}: {peak} MiB with {seconds} segments; a new archive's restore takes {young} MiB");
        assert!(output.contains(&words), "{output}");
        // Most of it is the pages of the program, which an unoptimised build has many more of.
        assert!(peak <= if cfg!(debug_assertions) { young + 16 } else { 64 }, "{line}: {peak} MiB");
    }
}

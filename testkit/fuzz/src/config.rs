//! A config file, an ACL file, and the values that CONFIG SET takes.

use crate::samples;
use russet_resp::split_words;
use russet_server::{check_acl, check_config, check_setting};

/// A file that it names could be a device that never ends.
fn includes_a_file(input: &[u8]) -> bool {
    let lines =
        input.split(|byte| b"\r\n".contains(byte)).map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
    lines.flat_map(split_words).flatten().any(|word| word.eq_ignore_ascii_case(b"include"))
}

pub fn run(input: &[u8]) -> bool {
    if includes_a_file(input) {
        return false;
    }
    let text = String::from_utf8_lossy(input);
    let mut settings = text.lines().filter_map(|line| line.split_once(' '));
    let has_sound_line = settings.any(|(name, value)| check_setting(name, value).is_ok());
    check_acl(&text).is_ok() | check_config(input).is_ok() | has_sound_line
}

/// Each setting, with the default that the manual gives.
fn defaults() -> Vec<Vec<u8>> {
    let manual = String::from_utf8(samples::under("docs", "settings.md").remove(0)).unwrap();
    let line = |row: &str| {
        let [_, names, default, ..] = row.split('|').collect::<Vec<_>>()[..] else { return None };
        let (name, value) = (names.split('`').nth(1)?, default.split('`').nth(1).unwrap_or_default());
        check_setting(name, value).ok().map(|()| format!("{name} {value}\n").into())
    };
    manual.lines().filter_map(line).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let written = [
        "user app on >secret <secret nopass ~app:* %R~x &news +@read -keys +config|get (+set ~b) allchannels reset\n",
        "\u{feff}save 60 1\r\nsave 1 2\r\nrename-command FLUSHALL \"\"\r\n# note\r\nreplicaof a 1\r\nloadmodule rejson.so\r\n",
    ];
    [written.map(Vec::from).into(), defaults()].concat()
}

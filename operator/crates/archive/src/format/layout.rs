//! The names of an archive's folders.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Time;

pub const VERSION: u32 = 1;
pub const ROOT: &str = "v1/";
pub const SNAPSHOT_SUFFIX: &str = ".rdb.zst";
pub const JSON_SUFFIX: &str = ".json.zst";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn history(history: &str) -> String {
    format!("{ROOT}{}/", escape(history))
}

pub fn manifests(history: &str) -> String {
    self::history(history) + "manifests/"
}

pub fn specs(history: &str) -> String {
    self::history(history) + "specs/"
}

pub fn shards(history: &str) -> String {
    self::history(history) + "shards/"
}

pub fn snapshots(history: &str, shard: &str) -> String {
    format!("{}{}/snapshots/", shards(history), escape(shard))
}

pub fn claims(history: &str, shard: &str) -> String {
    format!("{}{}/claims/", shards(history), escape(shard))
}

pub fn log(history: &str, shard: &str) -> String {
    format!("{}{}/log/", shards(history), escape(shard))
}

/// How the names in a folder begin, so that they list in order of time.
pub fn time_prefix(time: Time) -> String {
    format!("{:013}", time.0)
}

/// Unique, so that no two writers ever write one object.
pub fn file_name(time: Time, suffix: &str) -> String {
    let random = getrandom::u64().unwrap_or_else(|_| std::process::id().into());
    format!("{}-{random:016x}{suffix}", time_prefix(time))
}

/// The time in a name that [`file_name`] made. `None` for any other, such as a stray file's.
pub fn time_in(name: &str, suffix: &str) -> Option<Time> {
    let (time, random) = name.strip_suffix(suffix)?.split_once('-')?;
    let is_random = random.len() == 16 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_random { time.parse().ok().map(Time) } else { None }
}

/// Makes any text one visible part of a path.
pub fn escape(name: &str) -> String {
    let escaped = utf8_percent_encode(name, ESCAPED).to_string();
    escaped.strip_prefix('.').map(|rest| format!("%2E{rest}")).unwrap_or(escaped)
}

pub fn unescape(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_folder() {
        assert_eq!(log("..", "a/b"), "v1/%2E./shards/a%2Fb/log/");
        for name in ["shop-1.x", "..", "a/b c%2F", "é"] {
            assert_eq!(unescape(&escape(name)), name);
        }
    }
}

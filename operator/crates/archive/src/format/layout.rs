//! The names of an archive's folders.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Time;

pub const VERSION: u32 = 1;
pub const ROOT: &str = "v1/";
pub const SNAPSHOT_SUFFIX: &str = ".rdb.zst";
pub const JSON_SUFFIX: &str = ".json.zst";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn manifests(history: &str) -> String {
    format!("{ROOT}{}/manifests/", escape(history))
}

pub fn specs(history: &str) -> String {
    format!("{ROOT}{}/specs/", escape(history))
}

pub fn shards(history: &str) -> String {
    format!("{ROOT}{}/shards/", escape(history))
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

//! The other programs and libraries that tests run beside Russet.

use crate::missing::note_missing;
use std::{net::TcpListener, process::Command};

pub const REDIS: &str = "redis-server";
pub const REDIS_6: &str = "redis6-server";
pub const REDIS_7: &str = "redis7-server";
pub const REDIS_CLI: &str = "redis-cli";
pub const VALKEY: &str = "valkey-server";
pub const MINIO: &str = "minio";
pub const SEAWEEDFS: &str = "weed";
pub const REDIS_PY: &str = "redis-py";
pub const RQ: &str = "RQ";
pub const NODE_REDIS: &str = "node-redis";
pub const IPV6: &str = "IPv6";

/// Whether a peer is here: one of those above, or any program on PATH. If not, the test goes on with what it can do
/// without it, and is reported as ignored.
#[track_caller]
pub fn has(peer: &str) -> bool {
    let succeeds = |probe: &mut Command| probe.output().is_ok_and(|output| output.status.success());
    let is_here = match peer {
        SEAWEEDFS => succeeds(Command::new(peer).arg("version")),
        REDIS_PY => succeeds(Command::new("python3").args(["-c", "import redis"])),
        RQ => succeeds(Command::new("python3").args(["-c", "import rq"])),
        NODE_REDIS => succeeds(node().args(["-e", "require('redis')"])),
        IPV6 => TcpListener::bind("[::1]:0").is_ok(),
        program => succeeds(Command::new(program).arg("--version")),
    };
    if !is_here {
        note_missing(peer);
    }
    is_here
}

/// Ends the test, as ignored, unless it [`has`] these peers.
#[macro_export]
macro_rules! require {
    ($($peer:expr),+) => {
        if [$($crate::has($peer)),+].contains(&false) {
            return;
        }
    };
}

/// Node.js, which looks for modules where Debian puts them unless `NODE_PATH` is set.
pub fn node() -> Command {
    let mut command = Command::new("node");
    if std::env::var_os("NODE_PATH").is_none() {
        command.env("NODE_PATH", "/usr/share/nodejs");
    }
    command
}

//! `russet up`, run as a user runs it.

mod clients;
#[path = "../common/mod.rs"]
mod common;
mod edits;
mod lifecycle;
mod restore;
mod rig;

const CLUSTER: &str = "RedisCluster";
const STANDALONE: &str = "RedisStandalone";

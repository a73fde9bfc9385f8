//! `russet up`, run as a user runs it.

mod addresses;
mod agent;
mod checks;
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod edits;
mod lifecycle;
mod majority;
mod moving_in;
mod restore;
mod rig;
mod samples;
mod scaling;
mod security;
mod sentinel;
mod writing;

const CLUSTER: &str = "RedisCluster";
const SENTINEL: &str = "RedisSentinel";
const STANDALONE: &str = "RedisStandalone";

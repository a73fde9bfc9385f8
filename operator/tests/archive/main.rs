//! The archive's commands, run as a user runs them, against real servers and a real MinIO.

#[path = "../common/mod.rs"]
mod common;
mod damage;
mod managed;
mod rig;
mod s3;
mod stock;
mod stock_cluster;
mod usage;

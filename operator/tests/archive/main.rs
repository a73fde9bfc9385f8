//! The archive's commands, run as a user runs them, against real servers and real S3 stores.

#[macro_use]
extern crate testkit;

mod age;
mod conflicts;
mod damage;
mod encryption;
mod files;
mod health;
mod inputs;
mod live;
mod managed;
mod model;
mod moving;
mod past;
mod proxies;
mod resuming;
mod rig;
mod s3;
mod samples;
mod scenarios;
mod stock;
mod stock_cluster;
mod undo;
mod upkeep;
mod usage;
mod versions;
mod year;

fn main() -> std::process::ExitCode {
    testkit::run_tests()
}

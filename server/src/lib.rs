//! A Redis-compatible server. One thread, the engine, owns the data and polls the sockets; see `docs/server.md`.
#![allow(clippy::unit_arg, reason = "handlers end in `Ok(cx.reply.ok())`")]

mod acl;
mod allocator;
mod args;
mod clients;
mod cluster;
mod commands;
mod engine;
mod error;
mod glob;
mod logged;
mod logging;
mod long_double;
#[cfg(test)]
mod manual;
mod messaging;
mod net;
mod observe;
mod persistence;
mod preflight;
mod replication;
mod scripting;
mod sentinel;
mod settings;
mod table;
mod wording;

pub use logged::{check_logged, key_matches, keys_of};
pub use preflight::{check_acl, check_setting};

use std::{ffi::OsString, process::ExitCode};

/// The version of Redis whose behaviour clients may expect.
const REDIS_VERSION: &str = "8.0.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const USAGE: &str = "\
Usage: russet-server [CONFIG-FILE] [--SETTING VALUE...]...
       russet-server check [--repair] RDB-FILE|AOF-FILE|MANIFEST|AOF-DIRECTORY
       russet-server CONFIG-FILE --sentinel
       russet-server --version

The file and the settings are those of redis.conf. For example:
       russet-server --port 7000 --appendonly yes";

/// Runs the server until it is shut down. `arguments` excludes the program's name.
pub fn run(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let mut arguments = arguments.peekable();
    match arguments.peek().and_then(|first| first.to_str()) {
        Some("-v" | "--version") => println!("Russet server v={VERSION} redis={REDIS_VERSION}"),
        Some("-h" | "--help") => println!("{USAGE}"),
        Some("check") => {
            if let Err(error) = persistence::check::run(arguments.skip(1)) {
                eprintln!("russet-server: {error:#}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            let Err(error) = settings::file::Startup::from_arguments(arguments).and_then(engine::run);
            eprintln!("russet-server: {error:#}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

//! A Redis-compatible server. One thread, the engine, owns the data and polls the sockets.
//! `docs/architecture.md` draws the layers.
#![allow(clippy::unit_arg, reason = "handlers end in `Ok(reply.ok())`")]

mod admin;
mod base;
mod core;
mod dispatch;
mod engine;
mod log;
mod logging;
mod net;
mod node;
mod offline;
mod persistence;
mod session;
mod settings;

pub use base::allocator::{return_free_memory, used_memory};
pub use dispatch::table as command_table;
pub use offline::{
    check_acl, check_config, check_logged, check_setting, has_command, key_matches, keys_changed_by, keys_of,
};

use base::version::{REDIS_VERSION, VERSION};
use std::{ffi::OsString, process::ExitCode};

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
            if let Err(error) = offline::check::run(arguments.skip(1), USAGE) {
                eprintln!("russet-server: {error:#}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            if let Err(error) = serve(arguments) {
                eprintln!("russet-server: {error:#}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

fn serve(arguments: impl Iterator<Item = OsString>) -> anyhow::Result<()> {
    let mut startup = settings::file::Startup::from_arguments(arguments)?;
    if startup.settings.daemonize()? {
        return Ok(());
    }
    // A daemon's log is the only place where anyone will see why it has ended.
    let is_daemon = startup.settings.daemonizes;
    let Err(error) = engine::run(startup);
    if is_daemon {
        tracing::error!("{error:#}");
    }
    Err(error)
}

//! SHUTDOWN.

use crate::node::{
    parts::{Host, HostHandler},
    shutdown::{Shutdown, shut_down},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options},
    commands, fail,
};

commands! {
    HostHandler:
    "shutdown", -1, [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY], [] => shutdown;
}

fn shutdown(host: &mut dyn Host, args: &Args) -> Outcome {
    let mut how = Shutdown::default();
    let mut options = Options(&args[1..]);
    while let Some(word) = options.word() {
        match &word[..] {
            b"save" if how.save != Some(false) => how.save = Some(true),
            b"nosave" if how.save != Some(true) => how.save = Some(false),
            b"now" => how.now = true,
            b"force" => how.force = true,
            b"abort" if args.len() == 2 => fail!("ERR No shutdown in progress."),
            _ => return Err(Error::SYNTAX),
        }
    }
    if how.save != Some(false) {
        host.sessions().0.check_not_busy()?;
    }
    shut_down(host, how);
    fail!("ERR Errors trying to SHUTDOWN. Check logs.")
}

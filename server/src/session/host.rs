//! What a transaction, a script or a waiting request needs of the layers above: to run any command.

use super::{clients::ClientKey, sessions::Sessions};
use crate::core::Core;
use russet_commands::{
    Outcome,
    args::Args,
    table::{Flags, Row},
};
use std::time::Duration;

/// A command on clients and their state.
pub type Handler = fn(&mut Sessions, &mut Core, &Args) -> Outcome;
/// One that runs other commands.
pub type HostHandler = fn(&mut dyn Host, &Args) -> Outcome;

pub trait Host {
    fn sessions(&mut self) -> (&mut Sessions, &mut Core);

    /// Runs a command that has been admitted. On an error, its reply is taken back.
    fn call(&mut self, row: &'static Row, args: &Args) -> Outcome;

    /// Answers other clients in the middle of long work. Admission refuses whatever would touch the data.
    fn serve_others(&mut self, wait: Duration);

    /// Whether this is a replica with no link that must not answer from its old data.
    fn refuses_stale_reads(&mut self) -> bool;

    fn check_writable(&mut self) -> Outcome;

    /// For a key that a script names only as it runs.
    fn check_slot(&mut self, slot: u16, flags: Flags) -> Outcome;

    #[inline]
    fn core(&mut self) -> &mut Core {
        self.sessions().1
    }
}

/// Runs `work` with this client as the current one.
#[inline]
pub fn as_client<H: Host + ?Sized, R>(host: &mut H, key: ClientKey, work: impl FnOnce(&mut H) -> R) -> R {
    let (sessions, core) = host.sessions();
    let previous = sessions.clients.switch_to(core, key);
    let result = work(host);
    let (sessions, core) = host.sessions();
    sessions.clients.switch_back(core, previous);
    result
}

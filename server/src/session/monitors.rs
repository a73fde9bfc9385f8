//! The clients that have sent MONITOR.

use super::{
    clients::{ClientKey, Clients},
    secrets::redact,
};
use crate::core::Core;
use russet_commands::{
    args::Args,
    table::{Flags, Row},
};
use russet_resp::quote;

#[derive(Default)]
pub struct Monitors(Vec<ClientKey>);

impl Monitors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, key: ClientKey) {
        self.0.push(key);
    }

    pub(super) fn remove(&mut self, key: ClientKey) {
        self.0.retain(|monitor| *monitor != key);
    }

    /// Shows a command of the current client, or of the script that it runs.
    #[cold]
    pub(super) fn show(&self, clients: &mut Clients, core: &mut Core, row: &Row, args: &Args, is_from_script: bool) {
        if row.is(Flags::ADMIN) {
            return;
        }
        let source = match clients.current().addresses {
            _ if is_from_script => "lua".into(),
            Some((far, _)) => far.to_string(),
            None => format!("unix:{}", core.settings.unix_socket),
        };
        let seconds = core.clock.unix_seconds();
        let micros = core.clock.unix_micros() % 1_000_000;
        let words: Vec<_> = redact(row, args).into_iter().map(quote).collect();
        let line = format!("{seconds}.{micros:06} [{} {source}] {}", core.db.selected(), words.join(" "));
        for monitor in &self.0 {
            clients.push_to(core, *monitor, |reply| reply.status(&line));
        }
    }
}

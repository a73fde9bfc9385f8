//! MONITOR.

use super::secrets::redact;
use crate::{
    args::Args,
    clients::State,
    engine::Engine,
    error::{Outcome, require},
    table::{Flags, Row, commands},
};
use russet_resp::quote;

commands! {
    "monitor", 1, [ADMIN NOSCRIPT LOADING STALE], [] => monitor;
}

fn monitor(cx: &mut Engine, _: &Args) -> Outcome {
    require!(cx.can_block(), "ERR MONITOR isn't allowed for DENY BLOCKING client");
    if !cx.client().is(State::MONITOR | State::FOLLOWER) {
        cx.client_mut().state.insert(State::MONITOR);
        cx.monitors.push(cx.current);
        cx.reply.ok();
    }
    Ok(())
}

impl Engine {
    #[cold]
    pub fn feed_monitors(&mut self, row: &Row, args: &Args) {
        if row.is(Flags::ADMIN) || (self.persistence.loading.is_some() && self.applying) {
            return;
        }
        let source = match self.client().addresses {
            _ if self.scripting.running.is_some() && !self.reentered => "lua".into(),
            Some((far, _)) => far.to_string(),
            None => format!("unix:{}", self.settings.unix_socket),
        };
        let (time, words) = (self.clock.unix_micros(), redact(row, args).into_iter().map(quote).collect::<Vec<_>>());
        let line = format!(
            "{}.{:06} [{} {source}] {}",
            time / 1_000_000,
            time % 1_000_000,
            self.db.selected(),
            words.join(" ")
        );
        self.monitors.clone().into_iter().for_each(|monitor| self.push_to(monitor, |reply| reply.status(&line)));
    }
}

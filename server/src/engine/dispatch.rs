//! Running a request: admission, the handler, and everything that follows from what it did.

use super::{Engine, admission::Admission};
use crate::{
    args::{Args, owned},
    clients::{ClientKey, State},
    error::{Error, Outcome, error},
    table::{self, Flags, Row},
};
use russet_resp::Reply;

/// A reply that is taken back keeps no more room than this.
const KEPT_CAPACITY: usize = 64 * 1024;

#[cold]
fn reply_too_long(has_written: bool) -> Error {
    let what = if has_written { "The command has run, but its reply" } else { "The reply" };
    error!("OOM {what} does not fit the memory that clients may use. Ask for less at once, or raise maxmemory-clients.")
}

impl Engine {
    /// Runs `work` with this client as the current one, and `reply` as its output.
    #[inline]
    pub fn as_client<R>(&mut self, key: ClientKey, work: impl FnOnce(&mut Self) -> R) -> R {
        let client = &mut self.clients[key];
        let reply = Reply::after(std::mem::take(&mut client.output.tail), client.protocol);
        let outer = (std::mem::replace(&mut self.reply, reply), self.current, self.db.selected(), self.db.touching);
        (self.current, self.db.touching) = (key, !client.is(State::NO_TOUCH));
        self.db.select(client.db);

        let result = work(self);

        let client = &mut self.clients[key];
        client.db = self.db.selected();
        let reply = std::mem::replace(&mut self.reply, outer.0);
        // Messages that reached the client meanwhile follow its reply.
        let pushed = std::mem::replace(&mut client.output.tail, reply.bytes);
        if !pushed.is_empty() {
            client.output.tail.extend_from_slice(&pushed);
        }
        (self.current, self.db.touching) = (outer.1, outer.3);
        self.db.select(outer.2);
        self.output_grew(key);
        result
    }

    /// Runs the current client's request. Returns false when it must wait, and be tried again.
    #[inline]
    pub fn execute(&mut self, args: &Args) -> bool {
        if !self.reentered {
            self.db.now = self.clock.unix_millis();
        }
        let (start, before) = (self.reply.bytes.len(), self.client().state);
        let row = table::lookup(args);
        let known = row.as_ref().ok().copied();
        self.client_mut().last_command = known;
        match row.and_then(|row| Ok((row, self.admit(row, args)?))) {
            Ok((_, Admission::Later)) => return false,
            Ok((row, Admission::Queue)) => {
                let flags = self.flags_of(row, args);
                self.client_mut().transaction.get_or_insert_default().push(row, flags, owned(args));
                self.reply.raw(b"+QUEUED\r\n");
            }
            Ok((row, Admission::Now)) if self.is_holder() => self.call_as_holder(row, args),
            Ok((row, Admission::Now)) => self.call_and_reply(row, args),
            Err(error) => self.reject(known, &error),
        }
        if !self.reentered {
            self.commit_effects();
        }
        if (before | self.client().state).intersects(State::PER_REQUEST) {
            self.end_request(known, before, start);
        }
        true
    }

    /// Nothing expires under a hold. But a write that meets an expired key must remove it, or replicas would build on it.
    #[cold]
    fn call_as_holder(&mut self, row: &'static Row, args: &Args) {
        self.holder_is_writing = row.is(Flags::WRITE | Flags::MAY_REPLICATE) || row.name == "exec";
        self.refresh_modes();
        self.call_and_reply(row, args);
        self.holder_is_writing = false;
        self.refresh_modes();
    }

    /// Applies CLIENT REPLY, and clears what lasts for one request.
    fn end_request(&mut self, row: Option<&Row>, before: State, reply_start: usize) {
        let (name, client) = (row.map_or("", |row| row.name), &mut self.clients[self.current]);
        let confirms_subscription = name.ends_with("subscribe");
        if client.is(State::REPLY_OFF | State::SKIP_REPLY) && !confirms_subscription {
            self.reply.bytes.truncate(reply_start);
        }
        if before.contains(State::SKIP_REPLY) && name != "client|reply" {
            client.state.remove(State::SKIP_REPLY);
        }
        if client.transaction.is_none() && name != "client|caching" {
            client.state.remove(State::CACHING);
        }
        if client.transaction.is_none() && name != "asking" {
            client.state.remove(State::ASKING);
        }
    }

    #[cold]
    fn reject(&mut self, row: Option<&'static Row>, error: &Error) {
        if let Some(row) = row {
            self.stats.commands[row.id].rejected += 1;
        }
        if row.is_some_and(|row| row.name == "exec") {
            self.discard_transaction();
            let cause = error.0.strip_prefix("ERR ").unwrap_or(&error.0);
            return self.reply_error(&error!("EXECABORT Transaction discarded because of: {cause}"));
        }
        if let Some(transaction) = &mut self.client_mut().transaction {
            transaction.refused = true;
        }
        self.reply_error(error);
    }

    pub fn reply_error(&mut self, error: &Error) {
        // A client that came through a Service finds the primary only by connecting again.
        if error.0.starts_with("READONLY") && self.cluster.as_ref().is_some_and(|it| !it.members.me.is_primary()) {
            self.disconnect(self.current);
        }
        self.stats.count_error(error.0.as_bytes());
        self.reply.error(error.0.as_bytes());
    }

    #[inline]
    pub fn call_and_reply(&mut self, row: &'static Row, args: &Args) {
        if let Err(error) = self.call(row, args) {
            self.reply_error(&error);
        }
    }

    /// Runs a command that has been admitted. On an error, its reply is taken back.
    pub fn call(&mut self, row: &'static Row, args: &Args) -> Outcome {
        let (start, dirty, began) = (self.reply.bytes.len(), self.db.dirty, self.clock.micros);
        // A script is shown before the commands that it runs.
        let (watched, shown_early) = (!self.monitors.is_empty(), row.is(Flags::SKIP_MONITOR));
        if watched && shown_early && row.is(Flags::SCRIPTING) {
            self.feed_monitors(row, args);
        }
        self.db.reading = row.is(Flags::READ);
        self.db.journal.observed = self.changes_are_observed();
        if self.nesting == 0 && !self.reentered {
            self.begin_budget();
        }
        // What a command takes out of the data is in its reply alone, and makes room for that.
        let ceiling = self.reply.ceiling.take_if(|_| row.takes_from_keys());
        self.nesting += 1;
        let mut outcome = (row.run)(self, args);
        self.nesting -= 1;
        self.reply.ceiling = self.reply.ceiling.or(ceiling);
        if std::mem::take(&mut self.reply.is_cut) {
            outcome = outcome.and(Err(reply_too_long(self.db.dirty != dirty)));
        }
        self.db.reading = false;
        if outcome.is_err() {
            self.reply.bytes.truncate(start);
            self.reply.bytes.shrink_to(2 * start + KEPT_CAPACITY);
        }
        self.collect_effects(row, args, row.is(Flags::WRITE) && self.db.dirty != dirty);
        self.report_changes();
        if row.is(Flags::READ) && self.client().tracking.is_some() {
            self.remember_reads(row, args);
        }
        if watched && !shown_early && !self.blocking.is_retrying() {
            self.feed_monitors(row, args);
        }
        let just_blocked = self.blocking.take_just_blocked();
        if !self.applying || self.client().is(State::PRIMARY) {
            let micros = self.clock.tick() - began;
            if !just_blocked {
                self.record_call(row, args, micros, outcome.is_err());
            }
        }
        outcome
    }
}

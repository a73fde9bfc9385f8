//! Logging clients in, and checking what their users may do.

use super::{
    acl::{Denial, Reason},
    clients::{Client, ClientKey, Scope, State},
    sessions::Sessions,
};
use crate::core::Core;
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, text},
    error,
    table::Row,
};
use sha2::{Digest, Sha256};

impl Sessions {
    #[inline]
    pub fn is_authenticated(&self, client: &Client) -> bool {
        client.is(State::AUTHENTICATED) || self.acl.default_user().borrow().needs_no_login()
    }

    pub fn log_in_as_default(&mut self, key: ClientKey) {
        let default = self.acl.default_user();
        self.clients[key].state.set(State::AUTHENTICATED, default.borrow().needs_no_login());
        self.clients[key].user = Some(default.clone());
    }

    /// For the current client. `command` is what ACL LOG shows of a failure.
    pub fn log_in(&mut self, core: &mut Core, name: &[u8], password: &[u8], command: &str) -> Outcome {
        let user = self.acl.user_to_log_in(&text(name)).filter(|user| user.borrow().accepts(password));
        let Some(user) = user.cloned() else {
            self.record_denial(core, Reason::Auth, "toplevel", command.into(), excerpt(name).into_owned());
            return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
        };
        let client = self.clients.current_mut();
        client.user = Some(user);
        client.state.insert(State::AUTHENTICATED);
        Ok(())
    }

    /// Checks a command against the current user, and logs a denial.
    #[inline(always)]
    pub fn check_permissions(&mut self, core: &mut Core, row: &Row, args: &Args, context: &'static str) -> Outcome {
        let Some(user) = &self.clients.current().user else { return Ok(()) };
        let Err(denial) = user.borrow().check(row, args) else { return Ok(()) };
        Err(self.deny(core, denial, row, args, context))
    }

    #[cold]
    fn deny(&mut self, core: &mut Core, denial: Denial, row: &Row, args: &Args, context: &'static str) -> Error {
        let client = self.clients.current();
        let user = client.user_name();
        let context = if client.transaction.is_some() { "multi" } else { context };
        let (reason, object) = match denial {
            Denial::Command => (Reason::Command, row.name.into()),
            Denial::Key(index) => (Reason::Key, excerpt(args[index]).into_owned()),
            Denial::Channel(index) => (Reason::Channel, excerpt(args[index]).into_owned()),
        };
        let error = match denial {
            Denial::Command => error!("NOPERM User {user} has no permissions to run the '{}' command", row.name),
            _ => error!("NOPERM No permissions to access a {}", reason.name()),
        };
        self.record_denial(core, reason, context, object, user);
        error
    }

    fn record_denial(&mut self, core: &mut Core, reason: Reason, context: &str, object: String, user: String) {
        core.stats.denials[reason as usize] += 1;
        let what = [reason.name().into(), context.into(), object, user];
        let client = self.clients.describe(core, self.clients.current_key());
        self.denials.record(what, client, core.clock.unix_millis(), core.settings.acl_log_length);
    }

    /// Disconnects the clients whose user is gone, or may no longer have one of their subscriptions.
    pub(super) fn enforce_users(&mut self) {
        for key in self.clients.connected() {
            let client = &self.clients[key];
            let Some(user) = client.user.clone() else { continue };
            let user = user.borrow();
            let may_keep = |scope| {
                client.subscriptions_in(scope).iter().all(|name| user.may_subscribe(name, scope == Scope::Pattern))
            };
            if !self.acl.has_user(&user.name) || !Scope::ALL.into_iter().all(may_keep) {
                self.clients.disconnect(key);
            }
        }
    }

    /// Tells the operator which credentials are in force. The system password keys it, so it helps no one to guess.
    pub fn credentials_digest(&self) -> String {
        let Some(own) = self.acl.credentials() else { return String::new() };
        let mut digest = Sha256::new();
        for part in own.into_iter().chain(self.network.certificates().loaded()) {
            digest.update(Sha256::digest(part));
        }
        hex::encode(&digest.finalize()[..16])
    }

    pub fn credentials_fault(&self) -> Option<&str> {
        self.acl.fault().or(self.network.certificates().fault())
    }
}

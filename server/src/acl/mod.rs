//! Users, their passwords, and what each may do.

pub mod commands;
mod denials;
mod files;
mod selector;
mod user;

pub use files::{users_in, without_line_break};
pub use selector::Denial;
pub use user::User;

use crate::{
    args::{Args, excerpt, text},
    clients::{Client, ClientKey, State},
    engine::Engine,
    error::{Error, Outcome, error},
    messaging::Scope,
    settings::Settings,
    table::Row,
};
use anyhow::{anyhow, ensure};
use denials::Reason;
use files::{read_acl_file, read_password, read_previous_password};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};
use user::Audience;

pub const DEFAULT_USER: &str = "default";
/// The operator, the agent and replicas log in as this user. ACL commands neither show nor change it.
pub const SYSTEM_USER: &str = "russet-system";

pub type UserRef = Rc<RefCell<User>>;

pub struct Acl {
    users: BTreeMap<String, UserRef>,
    default: UserRef,
    system: Option<UserRef>,
    pub system_password: Vec<u8>,
    loaded: files::Loaded,
    denials: denials::Denials,
}

impl Acl {
    pub fn new(settings: &Settings, declared: &[Vec<Vec<u8>>]) -> anyhow::Result<Self> {
        let default = Rc::new(RefCell::new(User::all_powerful(DEFAULT_USER, None)));
        let users = BTreeMap::from([(DEFAULT_USER.into(), default.clone())]);
        let mut acl = Self {
            users,
            default,
            system: None,
            system_password: Vec::new(),
            loaded: Default::default(),
            denials: Default::default(),
        };
        if !settings.system_password_file.is_empty() {
            acl.system_password = read_password(&settings.system_password_file)?;
            acl.system = Some(Rc::new(RefCell::new(User::all_powerful(SYSTEM_USER, Some(&acl.system_password)))));
        }
        acl.set_default_password(settings)?;
        ensure!(
            declared.is_empty() || settings.acl_file.is_empty(),
            "users are declared both in the config file and by aclfile"
        );
        let users = match settings.acl_file.as_str() {
            "" => parse_users(declared.iter().map(|words| ("the config file".into(), &words[..])), settings)?,
            _ => {
                acl.loaded.users = read_acl_file(settings)?;
                users_in(&acl.loaded.users, settings)?
            }
        };
        acl.store_declared(users, settings);
        Ok(acl)
    }

    pub fn set_default_password(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let password = match settings.password_file.as_str() {
            "" => settings.password.clone(),
            path => read_password(path)?,
        };
        (self.loaded.password, self.loaded.previous_password) = (password, read_previous_password(settings));
        self.give_default_passwords();
        Ok(())
    }

    fn give_default_passwords(&self) {
        let [current, previous] = [&self.loaded.password, &self.loaded.previous_password]
            .map(|password| Some(&password[..]).filter(|password| !password.is_empty()));
        let mut default = self.default.borrow_mut();
        default.set_password(current);
        current.and(previous).into_iter().for_each(|previous| default.add_password(previous));
    }

    #[inline]
    pub fn default_is_open(&self) -> bool {
        self.default.borrow().no_password
    }

    pub fn has_user(&self, name: &str) -> bool {
        self.users.contains_key(name) || (name == SYSTEM_USER && self.system.is_some())
    }

    /// `requirepass-file` alone gives the default user's password, whatever else is declared of that user.
    fn store_declared(&mut self, users: BTreeMap<String, User>, settings: &Settings) {
        users.into_values().for_each(|user| self.store(user));
        if !settings.password_file.is_empty() {
            self.give_default_passwords();
        }
    }

    /// Adds a user, or changes one in place so that its connections see the change.
    fn store(&mut self, user: User) {
        match self.users.get(&user.name) {
            Some(current) => *current.borrow_mut() = user,
            None => _ = self.users.insert(user.name.clone(), Rc::new(RefCell::new(user))),
        }
    }

    /// Each user, as a line of an ACL file.
    pub fn lines(&self) -> Vec<String> {
        self.users.values().map(|user| user.borrow().line()).collect()
    }

    /// The lines that a config file needs, beside the users that its included files declare. The default user needs
    /// none while the settings alone describe it.
    pub fn config_lines(&self, settings: &Settings, included: &[Vec<Vec<u8>>]) -> anyhow::Result<Vec<String>> {
        if !settings.acl_file.is_empty() {
            return Ok(Vec::new());
        }
        let (implied, current) = (Self::new(settings, included)?, self.lines());
        for name in included.iter().filter_map(|words| words.first()).map(|name| text(name)) {
            let is_same = implied.users.get(&*name).is_some_and(|user| current.contains(&user.borrow().line()));
            ensure!(is_same, "the user '{name}' has changed, and an included file declares it; change it there");
        }
        let implied = implied.lines();
        Ok(current.into_iter().filter(|line| !implied.contains(line)).collect())
    }
}

/// Each item is a place, for errors, and a user's name and rules.
fn parse_users<'a>(
    declared: impl Iterator<Item = (String, &'a [Vec<u8>])>,
    settings: &Settings,
) -> anyhow::Result<BTreeMap<String, User>> {
    let mut users = BTreeMap::new();
    for (place, words) in declared {
        let words = crate::args::borrowed(words);
        let user = User::new(words[0], settings.all_channels)
            .and_then(|user| user.with_rules(&words[1..], settings.all_channels, Audience::Log));
        let user = user.map_err(|fault| anyhow!("{place}: {}", fault.0.trim_start_matches("ERR ")))?;
        ensure!(users.insert(user.name.clone(), user).is_none(), "{place}: Duplicate user '{}' found", text(words[0]));
    }
    Ok(users)
}

impl Engine {
    #[inline]
    pub fn is_authenticated(&self, client: &Client) -> bool {
        client.is(State::AUTHENTICATED) || self.acl.default.borrow().needs_no_login()
    }

    pub fn log_in_as_default(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        client.user = Some(self.acl.default.clone());
        client.state.set(State::AUTHENTICATED, self.acl.default.borrow().needs_no_login());
    }

    pub fn log_in(&mut self, name: &[u8], password: &[u8], command: &str) -> Outcome {
        let user =
            if name == SYSTEM_USER.as_bytes() { self.acl.system.as_ref() } else { self.acl.users.get(&*text(name)) };
        let Some(user) = user.filter(|user| user.borrow().accepts(password)).cloned() else {
            self.record_denial(Reason::Auth, "toplevel", command.into(), excerpt(name).into_owned());
            return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
        };
        self.client_mut().user = Some(user);
        self.client_mut().state.insert(State::AUTHENTICATED);
        Ok(())
    }

    /// Checks a command against the current user, and logs a denial.
    #[inline]
    pub fn permit(&mut self, row: &Row, args: &Args, context: &'static str) -> Result<(), Denial> {
        let Some(user) = &self.client().user else { return Ok(()) };
        let Err(denial) = user.borrow().check(row, args) else { return Ok(()) };
        let (name, context) =
            (user.borrow().name.clone(), if self.client().transaction.is_some() { "multi" } else { context });
        match denial {
            Denial::Command => self.record_denial(Reason::Command, context, row.name.into(), name),
            Denial::Key(index) => self.record_denial(Reason::Key, context, excerpt(args[index]).into_owned(), name),
            Denial::Channel(index) => {
                self.record_denial(Reason::Channel, context, excerpt(args[index]).into_owned(), name)
            }
        }
        Err(denial)
    }

    #[inline]
    pub fn check_permissions(&mut self, row: &Row, args: &Args, context: &'static str) -> Outcome {
        self.permit(row, args, context).map_err(|denial| match denial {
            Denial::Command => error!(
                "NOPERM User {} has no permissions to run the '{}' command",
                self.user_name(self.client()),
                row.name
            ),
            Denial::Key(_) => error!("NOPERM No permissions to access a key"),
            Denial::Channel(_) => error!("NOPERM No permissions to access a channel"),
        })
    }

    /// Whether the current user may read every key with this command, as SORT's patterns need.
    pub fn may_read_any_key(&self, row: &Row, args: &Args) -> bool {
        self.client().user.as_ref().is_none_or(|user| user.borrow().may_read_any_key(row, args))
    }

    pub fn user_name(&self, client: &Client) -> String {
        client.user.as_ref().map_or("(superuser)".into(), |user| user.borrow().name.clone())
    }

    /// Disconnects the clients whose user is gone, or may no longer have one of their subscriptions.
    fn enforce_users(&mut self) {
        for key in self.clients.connected() {
            let Some(user) = self.clients[key].user.clone() else { continue };
            let exists = self.acl.has_user(&user.borrow().name);
            let allowed = |scope| {
                self.subscriptions_of(key, scope)
                    .iter()
                    .all(|name| user.borrow().may_subscribe(name, scope == Scope::Pattern))
            };
            if !exists || !Scope::ALL.into_iter().all(allowed) {
                self.disconnect(key);
            }
        }
    }
}

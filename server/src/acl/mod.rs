//! Users, their passwords, and what each may do.

pub mod commands;
mod denials;
mod selector;
mod user;

pub use selector::Denial;
pub use user::User;

use crate::{
    args::{Args, excerpt, text},
    clients::{Client, ClientKey, State},
    engine::Engine,
    error::{Error, Outcome, error},
    messaging::Scope,
    settings::{Settings, file::directives},
    table::Row,
};
use anyhow::{Context, anyhow, ensure};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

pub const DEFAULT_USER: &str = "default";
/// The operator, the agent and replicas log in as this user. ACL commands neither show nor change it.
pub const SYSTEM_USER: &str = "russet-system";

pub type UserRef = Rc<RefCell<User>>;

pub struct Acl {
    users: BTreeMap<String, UserRef>,
    default: UserRef,
    system: Option<UserRef>,
    pub system_password: Vec<u8>,
    /// The default user's password, as the settings last gave it.
    file_password: Vec<u8>,
    next_reread: u64,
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
            file_password: Vec::new(),
            next_reread: 0,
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
            _ => read_users(settings)?,
        };
        users.into_values().for_each(|user| acl.store(user));
        Ok(acl)
    }

    pub fn set_default_password(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let password = match settings.password_file.as_str() {
            "" => settings.password.clone(),
            path => read_password(path)?,
        };
        self.default.borrow_mut().set_password(Some(&password[..]).filter(|password| !password.is_empty()));
        self.file_password = password;
        Ok(())
    }

    #[inline]
    pub fn default_is_open(&self) -> bool {
        self.default.borrow().no_password
    }

    pub fn has_user(&self, name: &str) -> bool {
        self.users.contains_key(name) || (name == SYSTEM_USER && self.system.is_some())
    }

    /// Follows changes to the password files, so that a Secret rotates with no restart. Open connections stay.
    pub fn reread_passwords(&mut self, settings: &Settings, now: u64) {
        if now < self.next_reread {
            return;
        }
        self.next_reread = now + 1000;
        let users = [
            (&settings.password_file, &mut self.file_password, Some(&self.default)),
            (&settings.system_password_file, &mut self.system_password, self.system.as_ref()),
        ];
        for (path, known, user) in users.into_iter().filter(|(path, ..)| !path.is_empty()) {
            // A file that is missing or empty for a moment leaves the password as it is.
            if let Some((password, user)) = read_password(path).ok().filter(|password| password != known).zip(user) {
                log::info!("The password in {path} has changed");
                user.borrow_mut().set_password(Some(&password));
                *known = password;
            }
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

    /// The lines that a config file needs. The default user needs none while the settings alone describe it.
    pub fn config_lines(&self, settings: &Settings) -> Vec<String> {
        let implied = Self::new(&Settings { acl_file: String::new(), ..settings.clone() }, &[]).map(|acl| acl.lines());
        let implied = implied.unwrap_or_default();
        self.lines().into_iter().filter(|line| settings.acl_file.is_empty() && !implied.contains(line)).collect()
    }
}

fn read_password(path: &str) -> anyhow::Result<Vec<u8>> {
    let content = std::fs::read(path).with_context(|| format!("cannot read the password file {path}"))?;
    let password = content.strip_suffix(b"\r\n").or(content.strip_suffix(b"\n")).unwrap_or(&content);
    ensure!(!password.is_empty(), "the password file {path} is empty");
    Ok(password.to_vec())
}

fn read_users(settings: &Settings) -> anyhow::Result<BTreeMap<String, User>> {
    let path = &settings.acl_file;
    let lines = directives(&std::fs::read(path).with_context(|| format!("cannot read the ACL file {path}"))?)?;
    let mut declared = Vec::new();
    for (number, words) in &lines {
        ensure!(
            crate::args::is(&words[0], "user") && words.len() > 1,
            "{path}:{number} should start with user keyword"
        );
        declared.push((format!("{path}:{number}"), &words[1..]));
    }
    parse_users(declared.into_iter(), settings)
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
            .and_then(|user| user.with_rules(&words[1..], settings.all_channels));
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
            self.record_denial(0, "toplevel", command.into(), excerpt(name).into_owned());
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
            Denial::Command => self.record_denial(1, context, row.name.into(), name),
            Denial::Key(index) => self.record_denial(2, context, excerpt(args[index]).into_owned(), name),
            Denial::Channel(index) => self.record_denial(3, context, excerpt(args[index]).into_owned(), name),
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

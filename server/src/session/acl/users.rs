//! All users, and the credentials that they were made from.

use super::{
    files::{parse_users, read_acl_file, read_password, read_previous_password, users_in},
    user::{User, UserRef},
};
use crate::settings::Settings;
use anyhow::ensure;
use russet_commands::{args::text, table::Table};
use russet_protocol::SYSTEM_USER;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

pub const DEFAULT_USER: &str = "default";

pub struct Acl {
    table: &'static Table,
    users: BTreeMap<String, UserRef>,
    default: UserRef,
    /// ACL commands neither show nor change this one.
    system: Option<UserRef>,
    loaded: Loaded,
}

/// What the files held when they last took effect.
#[derive(Default)]
struct Loaded {
    system_password: Vec<u8>,
    password: Vec<u8>,
    previous_password: Vec<u8>,
    users: Vec<u8>,
    /// Why what they hold now has not.
    fault: Option<String>,
    next_read: u64,
}

impl Acl {
    /// `declared` has the words of each `user` line of the config file.
    pub fn new(table: &'static Table, settings: &Settings, declared: &[Vec<Vec<u8>>]) -> anyhow::Result<Self> {
        let default = Rc::new(RefCell::new(User::all_powerful(table, DEFAULT_USER, None)));
        let users = BTreeMap::from([(DEFAULT_USER.into(), default.clone())]);
        let mut acl = Self { table, users, default, system: None, loaded: Loaded::default() };
        if !settings.system_password_file.is_empty() {
            let password = read_password(&settings.system_password_file)?;
            acl.system = Some(Rc::new(RefCell::new(User::all_powerful(table, SYSTEM_USER, Some(&password)))));
            acl.loaded.system_password = password;
        }
        acl.set_default_password(settings)?;
        let users = if settings.acl_file.is_empty() {
            parse_users(table, declared.iter().map(|words| ("the config file".into(), &words[..])), settings)?
        } else {
            ensure!(declared.is_empty(), "users are declared both in the config file and by aclfile");
            acl.loaded.users = read_acl_file(settings)?;
            users_in(table, &acl.loaded.users, settings)?
        };
        acl.store_declared(users, settings);
        Ok(acl)
    }

    #[inline]
    pub fn default_user(&self) -> &UserRef {
        &self.default
    }

    pub fn user(&self, name: &str) -> Option<&UserRef> {
        self.users.get(name)
    }

    /// [`Self::user`], or the system user.
    pub fn user_to_log_in(&self, name: &str) -> Option<&UserRef> {
        if name == SYSTEM_USER { self.system.as_ref() } else { self.user(name) }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.users.keys()
    }

    pub fn remove(&mut self, name: &str) -> bool {
        self.users.remove(name).is_some()
    }

    /// Empty without a system user.
    pub fn system_password(&self) -> &[u8] {
        &self.loaded.system_password
    }

    pub fn set_default_password(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let password = match settings.password_file.as_str() {
            "" => settings.password.clone(),
            path => read_password(path)?,
        };
        self.loaded.password = password;
        self.loaded.previous_password = read_previous_password(settings);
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
        self.user_to_log_in(name).is_some()
    }

    /// `requirepass-file` alone gives the default user's password, whatever else is declared of that user.
    fn store_declared(&mut self, users: BTreeMap<String, User>, settings: &Settings) {
        users.into_values().for_each(|user| self.store(user));
        if !settings.password_file.is_empty() {
            self.give_default_passwords();
        }
    }

    /// Adds a user, or changes one in place so that its connections see the change.
    pub fn store(&mut self, user: User) {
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
        let implied = Self::new(self.table, settings, included)?;
        let current = self.lines();
        for name in included.iter().filter_map(|words| words.first()).map(|name| text(name)) {
            let is_same = implied.users.get(&*name).is_some_and(|user| current.contains(&user.borrow().line()));
            ensure!(is_same, "the user '{name}' has changed, and an included file declares it; change it there");
        }
        let implied = implied.lines();
        Ok(current.into_iter().filter(|line| !implied.contains(line)).collect())
    }
}

/// The files are read every second, so that a Secret rotates with no restart.
impl Acl {
    /// Returns whether the users were replaced. A file that is missing or wrong leaves what it last held in force.
    pub fn follow_files(&mut self, settings: &Settings, now: u64) -> bool {
        if now < self.loaded.next_read {
            return false;
        }
        self.loaded.next_read = now + 1000;
        let system = self.follow_system_password(settings);
        let passwords = self.follow_passwords(settings);
        let users = self.follow_acl_file(settings);
        let are_replaced = matches!(users, Ok(true));
        let fault = system.and(passwords).and(users).err().map(|error| format!("{error:#}"));
        if fault != self.loaded.fault
            && let Some(fault) = &fault
        {
            tracing::warn!("Keeping the credentials in use: {fault}");
        }
        self.loaded.fault = fault;
        are_replaced
    }

    fn follow_system_password(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let Some(user) = &self.system else { return Ok(()) };
        let password = read_password(&settings.system_password_file)?;
        if password != self.loaded.system_password {
            tracing::info!("The password in {} has changed", settings.system_password_file);
            user.borrow_mut().set_password(Some(&password));
            self.loaded.system_password = password;
        }
        Ok(())
    }

    fn follow_passwords(&mut self, settings: &Settings) -> anyhow::Result<()> {
        if settings.password_file.is_empty() {
            return Ok(());
        }
        if read_password(&settings.password_file)? != self.loaded.password
            || read_previous_password(settings) != self.loaded.previous_password
        {
            tracing::info!("The default user's passwords have changed");
            self.set_default_password(settings)?;
        }
        Ok(())
    }

    /// A server that is not managed waits for ACL LOAD, as Redis does.
    fn follow_acl_file(&mut self, settings: &Settings) -> anyhow::Result<bool> {
        if !settings.is_managed() || settings.acl_file.is_empty() || read_acl_file(settings)? == self.loaded.users {
            return Ok(false);
        }
        self.load_acl_file(settings)?;
        tracing::info!("Reloaded the ACL file");
        Ok(true)
    }

    /// Replaces every user, or on an error none.
    pub fn load_acl_file(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let content = read_acl_file(settings)?;
        let users = users_in(self.table, &content, settings)?;
        if !users.contains_key(DEFAULT_USER) {
            self.set_default_password(settings)?;
            self.default.borrow_mut().allow_everything();
        }
        self.users.retain(|name, _| name == DEFAULT_USER || users.contains_key(name));
        self.store_declared(users, settings);
        self.loaded.users = content;
        Ok(())
    }

    /// What the files of credentials held, the system password first. `None` without a system user.
    pub fn credentials(&self) -> Option<[&Vec<u8>; 4]> {
        let Loaded { system_password, password, previous_password, users, .. } = &self.loaded;
        self.system.is_some().then_some([system_password, password, previous_password, users])
    }

    pub fn fault(&self) -> Option<&str> {
        self.loaded.fault.as_deref()
    }
}

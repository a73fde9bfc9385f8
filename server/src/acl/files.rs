//! The files that hold passwords and users. They are read every second, so that a Secret rotates with no restart.

use super::{DEFAULT_USER, User, parse_users, selector::Selector};
use crate::{
    engine::Engine,
    settings::{Settings, file::directives},
};
use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// What the files held when they last took effect.
#[derive(Default)]
pub(super) struct Loaded {
    pub password: Vec<u8>,
    pub previous_password: Vec<u8>,
    pub users: Vec<u8>,
    /// Why what they hold now has not.
    fault: Option<String>,
    next_read: u64,
}

pub fn without_line_break(content: &[u8]) -> Vec<u8> {
    content.strip_suffix(b"\r\n").or(content.strip_suffix(b"\n")).unwrap_or(content).to_vec()
}

pub(super) fn read_password(path: &str) -> anyhow::Result<Vec<u8>> {
    let content = std::fs::read(path).with_context(|| format!("cannot read the password file {path}"))?;
    let password = without_line_break(&content);
    ensure!(!password.is_empty(), "the password file {path} is empty");
    Ok(password)
}

/// The file exists only during a rotation.
pub(super) fn read_previous_password(settings: &Settings) -> Vec<u8> {
    without_line_break(&std::fs::read(&settings.previous_password_file).unwrap_or_default())
}

pub(super) fn read_acl_file(settings: &Settings) -> anyhow::Result<Vec<u8>> {
    std::fs::read(&settings.acl_file).with_context(|| format!("cannot read the ACL file {}", settings.acl_file))
}

pub fn users_in(content: &[u8], settings: &Settings) -> anyhow::Result<BTreeMap<String, User>> {
    let (path, lines) = (&settings.acl_file, directives(content)?);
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

impl Engine {
    /// Open connections stay logged in. A file that is missing or wrong leaves what it last held in force.
    pub fn follow_credential_files(&mut self) {
        if self.clock.millis() < self.acl.loaded.next_read {
            return;
        }
        self.acl.loaded.next_read = self.clock.millis() + 1000;
        let outcomes = [self.follow_system_password(), self.follow_passwords(), self.follow_acl_file()];
        let fault = outcomes.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.acl.loaded.fault) {
            log::warn!("Keeping the credentials in use: {fault}");
        }
        self.acl.loaded.fault = fault;
    }

    fn follow_system_password(&mut self) -> anyhow::Result<()> {
        let Some(user) = &self.acl.system else { return Ok(()) };
        let password = read_password(&self.settings.system_password_file)?;
        if password != self.acl.system_password {
            log::info!("The password in {} has changed", self.settings.system_password_file);
            user.borrow_mut().set_password(Some(&password));
            self.acl.system_password = password;
        }
        Ok(())
    }

    fn follow_passwords(&mut self) -> anyhow::Result<()> {
        let (path, loaded) = (&self.settings.password_file, &self.acl.loaded);
        if !path.is_empty()
            && (read_password(path)? != loaded.password
                || read_previous_password(&self.settings) != loaded.previous_password)
        {
            log::info!("The default user's passwords have changed");
            self.acl.set_default_password(&self.settings)?;
        }
        Ok(())
    }

    /// A server that is not managed waits for ACL LOAD, as Redis does.
    fn follow_acl_file(&mut self) -> anyhow::Result<()> {
        if !self.settings.is_managed() || self.settings.acl_file.is_empty() {
            return Ok(());
        }
        if read_acl_file(&self.settings)? != self.acl.loaded.users {
            self.load_acl_file()?;
            log::info!("Reloaded the ACL file");
        }
        Ok(())
    }

    /// Replaces every user, or on an error none.
    pub(super) fn load_acl_file(&mut self) -> anyhow::Result<()> {
        let content = read_acl_file(&self.settings)?;
        let users = users_in(&content, &self.settings)?;
        if !users.contains_key(DEFAULT_USER) {
            self.acl.set_default_password(&self.settings)?;
            let mut default = self.acl.default.borrow_mut();
            (default.enabled, default.root, default.selectors) = (true, Selector::unrestricted(), Vec::new());
        }
        self.acl.users.retain(|name, _| name == DEFAULT_USER || users.contains_key(name));
        self.acl.store_declared(users, &self.settings);
        self.acl.loaded.users = content;
        self.enforce_users();
        Ok(())
    }

    /// Tells the operator which credentials are in force. The system password keys it, so it helps no one to guess.
    pub fn credentials_digest(&self) -> String {
        if self.acl.system.is_none() {
            return String::new();
        }
        let loaded = &self.acl.loaded;
        let own = [&self.acl.system_password, &loaded.password, &loaded.previous_password, &loaded.users];
        let parts = own.into_iter().chain(&self.net.tls.loaded);
        hex::encode(&parts.fold(Sha256::new(), |all, part| all.chain_update(Sha256::digest(part))).finalize()[..16])
    }

    pub fn credentials_fault(&self) -> Option<&str> {
        self.acl.loaded.fault.as_deref().or(self.net.tls.fault.as_deref())
    }
}

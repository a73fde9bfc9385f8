//! Reading the files that hold passwords and users.

use super::user::{Audience, User};
use crate::settings::{Settings, file::directives};
use anyhow::{Context, anyhow, ensure};
use russet_commands::{
    args::{borrowed, is, text},
    table::Table,
};
use std::collections::BTreeMap;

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

pub fn users_in(table: &'static Table, content: &[u8], settings: &Settings) -> anyhow::Result<BTreeMap<String, User>> {
    let path = &settings.acl_file;
    let lines = directives(content)?;
    let mut declared = Vec::new();
    for (number, words) in &lines {
        ensure!(is(&words[0], "user") && words.len() > 1, "{path}:{number} should start with user keyword");
        declared.push((format!("{path}:{number}"), &words[1..]));
    }
    parse_users(table, declared.into_iter(), settings)
}

/// Each item is a place, for errors, and a user's name and rules.
pub(super) fn parse_users<'a>(
    table: &'static Table,
    declared: impl Iterator<Item = (String, &'a [Vec<u8>])>,
    settings: &Settings,
) -> anyhow::Result<BTreeMap<String, User>> {
    let mut users = BTreeMap::new();
    for (place, words) in declared {
        let words = borrowed(words);
        let user = User::new(table, words[0], settings.all_channels)
            .and_then(|user| user.with_rules(&words[1..], settings.all_channels, Audience::Log));
        let user = user.map_err(|fault| anyhow!("{place}: {}", fault.cause()))?;
        ensure!(users.insert(user.name.clone(), user).is_none(), "{place}: Duplicate user '{}' found", text(words[0]));
    }
    Ok(users)
}

//! One user: passwords and selectors.

use super::selector::{Denial, SYNTAX, Selector};
use russet_commands::{
    Outcome,
    args::{Args, excerpt, keyword, text},
    error, require,
    table::{Flags, Row, Table},
};
use russet_protocol::SYSTEM_USER;
use sha2::{Digest, Sha256};
use std::{borrow::Cow, cell::RefCell, rc::Rc};

/// Shared with the user's connections, so that they see a change.
pub type UserRef = Rc<RefCell<User>>;

#[derive(Clone)]
pub struct User {
    pub name: String,
    enabled: bool,
    pub no_password: bool,
    /// Only shown: Russet checks every RESTORE payload.
    skips_sanitizing: bool,
    /// SHA-256, in hexadecimal.
    pub passwords: Vec<String>,
    pub root: Selector,
    pub selectors: Vec<Selector>,
}

/// Who reads an error.
#[derive(Clone, Copy)]
pub enum Audience {
    /// The client that sent the rules.
    Sender,
    Log,
}

/// A rule that is wrong may be a password that has lost its sign, or a part of one.
fn shown_rule(rule: &[u8], audience: Audience) -> Cow<'_, str> {
    match (rule.first(), audience) {
        (Some(b'>' | b'<'), _) => excerpt(&rule[..1]),
        (_, Audience::Sender) | (Some(b'+' | b'-' | b'~' | b'%' | b'&'), _) => excerpt(rule),
        (Some(b'#' | b'!' | b'('), _) => format!("{}...", excerpt(&rule[..1])).into(),
        _ => "(a word that is no rule)".into(),
    }
}

fn digest(password: &[u8]) -> String {
    hex::encode(Sha256::digest(password))
}

impl User {
    pub fn new(table: &'static Table, name: &[u8], all_channels: bool) -> Outcome<Self> {
        let name = str::from_utf8(name).map_err(|_| error!("ERR Usernames must be UTF-8"))?;
        let spaced = name.contains(|letter: char| letter.is_ascii_whitespace() || letter == '\0');
        require!(!spaced, "ERR Usernames can't contain spaces or null characters");
        require!(name != SYSTEM_USER, "ERR The name {SYSTEM_USER} is reserved");
        Ok(Self::blank(table, name, all_channels))
    }

    fn blank(table: &'static Table, name: &str, all_channels: bool) -> Self {
        Self {
            name: name.into(),
            enabled: false,
            no_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            root: Selector::new(table, all_channels),
            selectors: Vec::new(),
        }
    }

    pub fn all_powerful(table: &'static Table, name: &str, password: Option<&[u8]>) -> Self {
        let mut user = Self::blank(table, name, true);
        user.allow_everything();
        user.set_password(password);
        user
    }

    pub fn allow_everything(&mut self) {
        self.enabled = true;
        self.root = Selector::unrestricted(self.root.table());
        self.selectors.clear();
    }

    pub fn set_password(&mut self, password: Option<&[u8]>) {
        self.no_password = password.is_none();
        self.passwords = password.map(digest).into_iter().collect();
    }

    pub fn add_password(&mut self, password: &[u8]) {
        // Only taking a password away can fail.
        _ = self.change_password(digest(password), true);
    }

    #[inline]
    pub fn needs_no_login(&self) -> bool {
        self.enabled && self.no_password
    }

    /// Digests are compared, so the time that it takes tells nothing of the password.
    pub fn accepts(&self, password: &[u8]) -> bool {
        self.enabled && (self.no_password || self.passwords.contains(&digest(password)))
    }

    /// Applies rules in order. A selector in parentheses may span several.
    pub fn with_rules(mut self, mut rules: &Args, all_channels: bool, audience: Audience) -> Outcome<Self> {
        while let Some(first) = rules.first() {
            let last =
                if first.starts_with(b"(") { rules.iter().position(|rule| rule.ends_with(b")")) } else { Some(0) };
            let last = last.ok_or_else(|| {
                error!("ERR Unmatched parenthesis in acl selector starting at '{}'.", shown_rule(first, audience))
            })?;
            let rule = rules[..=last].join(&b' ');
            self.apply(&rule, all_channels).map_err(|fault| {
                error!("ERR Error in ACL SETUSER modifier '{}': {fault}", shown_rule(&rule, audience))
            })?;
            rules = &rules[last + 1..];
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), &'static str> {
        match (&keyword(rule)[..], rule) {
            (_, []) => {}
            (b"on" | b"off", _) => self.enabled = rule.len() == 2,
            (b"nopass", _) => self.set_password(None),
            (b"resetpass", _) => {
                self.no_password = false;
                self.passwords.clear();
            }
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            // Valkey writes this for every user. Its rules that narrow the databases are refused.
            (b"alldbs", _) => {}
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::blank(self.root.table(), &self.name, all_channels),
            (_, [sign @ (b'>' | b'<'), password @ ..]) => self.change_password(digest(password), *sign == b'>')?,
            (_, [sign @ (b'#' | b'!'), hash @ ..]) => {
                if hash.len() != 64 || !hash.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
                    return Err(
                        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
                    );
                }
                self.change_password(text(hash).into_owned(), *sign == b'#')?;
            }
            (_, [b'(', inner @ .., b')']) => {
                let mut selector = Selector::new(self.root.table(), all_channels);
                let words = russet_resp::split_words(inner).map_err(|_| SYNTAX)?;
                words.iter().try_for_each(|word| selector.apply(word))?;
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn change_password(&mut self, hash: String, add: bool) -> Result<(), &'static str> {
        match (self.passwords.iter().position(|known| *known == hash), add) {
            (None, true) => self.passwords.push(hash),
            (Some(_), true) => {}
            (Some(index), false) => _ = self.passwords.remove(index),
            (None, false) => return Err("The password you are trying to remove from the user does not exist"),
        }
        self.no_password &= !add;
        Ok(())
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.selectors)
    }

    #[inline(always)]
    pub fn check(&self, row: &Row, args: &Args) -> Result<(), Denial> {
        if self.root.is_unrestricted() || row.is(Flags::NO_AUTH) {
            return Ok(());
        }
        self.check_selectors(row, args)
    }

    /// One selector must allow all of a command. If none does, the error is from the one that came closest.
    #[inline(never)]
    fn check_selectors(&self, row: &Row, args: &Args) -> Result<(), Denial> {
        let mut closest = Denial::Command;
        for selector in self.all_selectors() {
            let Err(denial) = selector.check(row, args) else { return Ok(()) };
            closest = closest.max(denial);
        }
        Err(closest)
    }

    pub fn may_read_any_key(&self, row: &Row, args: &Args) -> bool {
        self.all_selectors().any(|selector| selector.reads_any_key() && selector.check(row, args).is_ok())
    }

    pub fn may_subscribe(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(name, is_pattern))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let sanitizing = if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        [Some(if self.enabled { "on" } else { "off" }), self.no_password.then_some("nopass"), Some(sanitizing)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn line(&self) -> String {
        let mut words =
            vec![format!("user {} {}", crate::settings::file::file_word(self.name.as_bytes()), self.flags().join(" "))];
        words.extend(self.passwords.iter().map(|hash| format!("#{hash}")));
        words.push(self.root.rules());
        words.extend(self.selectors.iter().map(|selector| format!("({})", selector.rules())));
        words.join(" ")
    }
}

//! A set of permissions: commands, keys and channels.

use crate::settings::file::file_word;
use russet_commands::{
    args::{Args, is, keyword, text},
    glob,
    table::{Flags, Row, Table, keys},
};

pub const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const READ: u8 = 1;
const WRITE: u8 = 2;

/// What was not allowed, with the index of its argument. A greater one got further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    Key(usize),
    Channel(usize),
}

#[derive(Clone)]
pub struct Selector {
    table: &'static Table,
    /// By [`Row::id`].
    allowed: Vec<bool>,
    /// Commands that are allowed only with this first argument.
    first_arguments: Vec<(usize, Vec<u8>)>,
    /// How `allowed` came about: all commands or none, and then these rules.
    from_all: bool,
    command_rules: Vec<String>,
    /// `None` allows everything.
    keys: Option<Vec<(Vec<u8>, u8)>>,
    channels: Option<Vec<Vec<u8>>>,
}

impl Selector {
    pub fn new(table: &'static Table, all_channels: bool) -> Self {
        Self {
            table,
            allowed: vec![false; table.all().len()],
            first_arguments: Vec::new(),
            from_all: false,
            command_rules: Vec::new(),
            keys: Some(Vec::new()),
            channels: if all_channels { None } else { Some(Vec::new()) },
        }
    }

    pub fn unrestricted(table: &'static Table) -> Self {
        Self { allowed: vec![true; table.all().len()], from_all: true, keys: None, ..Self::new(table, true) }
    }

    pub(super) fn table(&self) -> &'static Table {
        self.table
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.from_all && self.command_rules.is_empty() && self.keys.is_none() && self.channels.is_none()
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        if rule.iter().any(|byte| byte.is_ascii_whitespace() || *byte == 0) || glob::check_cost(rule).is_err() {
            return Err(SYNTAX);
        }
        match (&keyword(rule)[..], rule) {
            (b"allkeys" | b"~*", _) => self.keys = None,
            (b"resetkeys", _) => self.keys = Some(Vec::new()),
            (b"allchannels" | b"&*", _) => self.channels = None,
            (b"resetchannels", _) => self.channels = Some(Vec::new()),
            (word @ (b"allcommands" | b"+@all" | b"nocommands" | b"-@all"), _) => {
                self.from_all = matches!(word[0], b'a' | b'+');
                self.allowed.fill(self.from_all);
                self.first_arguments.clear();
                self.command_rules.clear();
            }
            (_, [b'~' | b'%', ..]) => self.add_keys(rule)?,
            (_, [b'&', pattern @ ..]) => {
                let channels = self.channels.as_mut().ok_or("Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. Try 'resetchannels' to start with an empty list of channels")?;
                if !channels.iter().any(|known| known == pattern) {
                    channels.push(pattern.to_vec());
                }
            }
            (_, [sign @ (b'+' | b'-'), name @ ..]) => {
                self.set_commands(name, *sign == b'+')?;
                let name = text(name).to_lowercase();
                self.command_rules.retain(|rule| {
                    !rule[1..].strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('|'))
                });
                self.command_rules.push(format!("{}{name}", *sign as char));
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        let keys = self.keys.as_mut().ok_or("Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. Try 'resetkeys' to start with an empty list of patterns")?;
        let mut parts = rule.splitn(2, |byte| *byte == b'~');
        let head = parts.next().unwrap_or_default();
        let pattern = parts.next().unwrap_or_default();
        let access = match head {
            [] => Some(READ | WRITE),
            [_, letters @ ..] => letters.iter().try_fold(0, |access, letter| match letter.to_ascii_uppercase() {
                b'R' => Some(access | READ),
                b'W' => Some(access | WRITE),
                _ => None,
            }),
        };
        let access = access.filter(|access| *access != 0).ok_or(SYNTAX)?;
        match keys.iter_mut().find(|(known, _)| known == pattern) {
            Some((_, known)) => *known |= access,
            None => keys.push((pattern.to_vec(), access)),
        }
        Ok(())
    }

    fn set_commands(&mut self, name: &[u8], allow: bool) -> Result<(), &'static str> {
        let rows: Vec<&Row> = if let Some(category) = name.strip_prefix(b"@") {
            let category = Flags::category(category).ok_or(UNKNOWN)?;
            self.table.all().filter(|row| row.is(category)).collect()
        } else if let Some(row) = self.table.named(name) {
            [vec![row], row.subcommands()].concat()
        } else {
            if !allow {
                return Err(UNKNOWN);
            }
            let bar = memchr::memrchr(b'|', name).ok_or(UNKNOWN)?;
            let row = self.table.named(&name[..bar]).filter(|row| row.subcommands().is_empty()).ok_or(UNKNOWN)?;
            return match &name[bar + 1..] {
                _ if row.name.contains('|') => Err("Allowing first-arg of a subcommand is not supported"),
                [] => Err(SYNTAX),
                argument => Ok(self.first_arguments.push((row.id, argument.to_vec()))),
            };
        };
        for row in rows {
            self.allowed[row.id] = allow;
            self.first_arguments.retain(|(id, _)| *id != row.id);
        }
        Ok(())
    }

    pub fn check(&self, row: &Row, args: &Args) -> Result<(), Denial> {
        let by_argument =
            |(id, first): &(usize, Vec<u8>)| *id == row.id && args.get(1).is_some_and(|arg| is(arg, &text(first)));
        if !self.allowed[row.id] && !self.first_arguments.iter().any(by_argument) {
            return Err(Denial::Command);
        }
        if let Some(patterns) = &self.keys {
            for (index, flags) in row.find_keys(args).into_iter().filter(|(_, flags)| flags & keys::NOT_KEY == 0) {
                let writes = flags & (keys::INSERT | keys::UPDATE | keys::DELETE) != 0;
                let needed = if flags & keys::ACCESS != 0 { READ } else { 0 } | if writes { WRITE } else { 0 };
                if !patterns
                    .iter()
                    .any(|(pattern, access)| access & needed == needed && glob::matches(pattern, args[index]))
                {
                    return Err(Denial::Key(index));
                }
            }
        }
        let mut channels = match row.name {
            "publish" | "spublish" => 1..2,
            "subscribe" | "ssubscribe" | "psubscribe" => 1..args.len(),
            _ => 0..0,
        };
        channels
            .find(|index| !self.allows_channel(args[*index], row.name == "psubscribe"))
            .map_or(Ok(()), |index| Err(Denial::Channel(index)))
    }

    /// A subscription to a pattern needs that very pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |pattern: &Vec<u8>| if is_pattern { pattern == name } else { glob::matches(pattern, name) };
        self.channels.as_ref().is_none_or(|patterns| patterns.iter().any(allows))
    }

    pub fn reads_any_key(&self) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.iter().any(|(pattern, access)| pattern == b"*" && access & READ != 0))
    }

    /// The rules for its commands, keys and channels.
    pub fn parts(&self) -> [String; 3] {
        let base = if self.from_all { "+@all" } else { "-@all" };
        let commands =
            std::iter::once(base.into()).chain(self.command_rules.iter().map(|rule| file_word(rule.as_bytes())));
        let word = |sign: &str, pattern: &[u8]| file_word(&[sign.as_bytes(), pattern].concat());
        let key = |(pattern, access): &(Vec<u8>, u8)| word(["", "%R~", "%W~", "~"][usize::from(*access)], pattern);
        let keys = self.keys.as_ref().map_or(vec!["~*".into()], |keys| keys.iter().map(key).collect());
        let channels =
            self.channels.as_ref().map_or(vec!["&*".into()], |all| all.iter().map(|it| word("&", it)).collect());
        [commands.collect(), keys, channels].map(|words: Vec<String>| words.join(" "))
    }

    pub fn rules(&self) -> String {
        let [commands, keys, channels] = self.parts();
        let reset = if self.channels.is_some() { "resetchannels" } else { "" };
        [&keys, reset, &channels, &commands].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

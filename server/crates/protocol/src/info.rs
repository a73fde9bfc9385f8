//! The reply to `INFO`, and to `CLUSTER INFO`, which has the same form.

use crate::phase::Phase;
use std::{collections::BTreeMap, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(BTreeMap<String, String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
}

impl Info {
    pub fn parse(text: &str) -> Self {
        let fields = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(':'));
        Self(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    /// A field, which is empty if it is absent.
    pub fn string(&self, field: &str) -> String {
        self.text(field).unwrap_or_default().into()
    }

    /// A field that is present and parses as `T`.
    pub fn get<T: FromStr>(&self, field: &str) -> Option<T> {
        self.text(field)?.parse().ok()
    }

    /// Whether a field is `1`.
    pub fn flag(&self, field: &str) -> bool {
        self.text(field) == Some("1")
    }

    pub fn role(&self) -> Option<Role> {
        match self.text("role")? {
            "master" => Some(Role::Primary),
            "slave" => Some(Role::Replica),
            _ => None,
        }
    }

    /// `None` on a stock server, and for a phase newer than this program.
    pub fn node_state(&self) -> Option<Phase> {
        self.get("node_state")
    }

    /// The keys in all databases.
    pub fn keys(&self) -> u64 {
        let databases = self.0.iter().filter(|(name, _)| name.starts_with("db"));
        let counts = databases.filter_map(|(_, value)| value.strip_prefix("keys=")?.split(',').next()?.parse().ok());
        counts.fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
pub(crate) fn lines(fields: Vec<(&str, String)>) -> String {
    fields.iter().map(|(name, value)| format!("{name}:{value}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_typed() {
        let info = Info::parse(
            "# Replication\r\nrole:slave\r\nmaster_host:::1\r\nmaster_repl_offset:42\r\n\r\n\
             # Russet\r\nnode_state:syncing\r\nready:0\r\n# Keyspace\r\ndb0:keys=3,expires=1\r\ndb5:keys=4,expires=0\r\n",
        );
        assert_eq!(info.role(), Some(Role::Replica));
        assert_eq!(info.text("master_host"), Some("::1"));
        assert_eq!(info.get("master_repl_offset"), Some(42));
        assert!(!info.flag("ready"));
        assert_eq!(info.keys(), 7);
    }
}

//! The command lines of Jobs. `russet` declares its flags by the names in [`flag`], and parses these types.

use std::{fmt, str::FromStr};

use russet_resp::SlotSet;

/// In a Job that runs a command for a user, these say what the deployment's name in it stands for.
pub const ARCHIVE_VARIABLE: &str = "RUSSET_RELAYED_ARCHIVE";
pub const HISTORY_VARIABLE: &str = "RUSSET_RELAYED_HISTORY";
/// The same for the deployment that it writes to: its URL, and the file with that user's password.
pub const TARGET_VARIABLE: &str = "RUSSET_RELAYED_TARGET";
pub const TARGET_PASSWORD_VARIABLE: &str = "RUSSET_RELAYED_PASSWORD_FILE";

/// Long flags, without their dashes.
pub mod flag {
    pub const BACKUP: &str = "backup";
    pub const BEFORE: &str = "before";
    pub const BUCKET_AS_OF: &str = "bucket-as-of";
    pub const DEPLOYMENT_ID: &str = "deployment-id";
    pub const DRY_RUN: &str = "dry-run";
    pub const EXPIRY: &str = "expiry";
    pub const INTO: &str = "into";
    pub const INTO_NODE: &str = "into-node";
    pub const KEYS: &str = "keys";
    pub const ON_CONFLICT: &str = "on-conflict";
    pub const OUTPUT: &str = "output";
    pub const OVERWRITE: &str = "overwrite";
    pub const PASSWORD_FILE: &str = "password-file";
    pub const SKIP: &str = "skip";
    pub const SPEC_FILE: &str = "spec-file";
    pub const SUMMARY_FILE: &str = "summary-file";
    pub const TIME: &str = "time";
    pub const TO: &str = "to";
}

/// `russet backup`
#[derive(Clone, Debug, PartialEq)]
pub struct BackupArguments {
    /// A URL with no password.
    pub server: String,
    pub archive: String,
    pub password_file: String,
    pub spec_file: String,
    pub summary_file: String,
}

impl BackupArguments {
    pub fn words(&self) -> Vec<String> {
        vec![
            "backup".into(),
            self.server.clone(),
            option(flag::TO, &self.archive),
            option(flag::PASSWORD_FILE, &self.password_file),
            option(flag::SPEC_FILE, &self.spec_file),
            option(flag::SUMMARY_FILE, &self.summary_file),
        ]
    }
}

/// `russet backup verify`
#[derive(Clone, Debug, PartialEq)]
pub struct VerifyArguments {
    pub archive: String,
    pub deployment_id: String,
    pub summary_file: String,
}

impl VerifyArguments {
    pub fn words(&self) -> Vec<String> {
        vec![
            "backup".into(),
            "verify".into(),
            self.archive.clone(),
            option(flag::DEPLOYMENT_ID, &self.deployment_id),
            option(flag::SUMMARY_FILE, &self.summary_file),
        ]
    }
}

/// `russet restore`
#[derive(Clone, Debug, PartialEq)]
pub struct RestoreArguments {
    pub archive: String,
    pub time: Option<String>,
    pub backup: Option<String>,
    pub before: Option<String>,
    pub bucket_as_of: Option<String>,
    pub deployment_id: Option<String>,
    pub skip: Vec<String>,
    pub on_conflict: OnConflict,
    pub expiry: Expiry,
    pub summary_file: String,
    pub destination: Destination,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// With `prints_result`, the log has the whole result, of which a summary may hold only part.
    DryRun { prints_result: bool },
    /// Fenced nodes of a new deployment.
    Nodes { nodes: Vec<NodeTarget>, password_file: String },
    /// A deployment that is serving, by a URL with no password.
    Live { server: String, password_file: String, keys: Vec<String>, overwrite: bool },
}

impl RestoreArguments {
    /// A default is left unsaid, as an older image may lack its flag.
    pub fn words(&self) -> Vec<String> {
        let mut words = vec!["restore".into(), self.archive.clone()];
        words.extend(options(flag::TIME, &self.time));
        words.extend(options(flag::BACKUP, &self.backup));
        words.extend(options(flag::BEFORE, &self.before));
        words.extend(options(flag::BUCKET_AS_OF, &self.bucket_as_of));
        words.extend(options(flag::DEPLOYMENT_ID, &self.deployment_id));
        words.extend(options(flag::SKIP, &self.skip));
        if self.on_conflict != OnConflict::default() {
            words.push(option(flag::ON_CONFLICT, self.on_conflict.name()));
        }
        if self.expiry != Expiry::default() {
            words.push(option(flag::EXPIRY, self.expiry.name()));
        }
        words.push(option(flag::SUMMARY_FILE, &self.summary_file));
        words.extend(self.destination.words());
        words
    }
}

impl Destination {
    fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        match self {
            Self::DryRun { prints_result } => {
                words.push(format!("--{}", flag::DRY_RUN));
                if *prints_result {
                    words.push(option(flag::OUTPUT, "json"));
                }
            }
            Self::Nodes { nodes, password_file } => {
                words.push(option(flag::PASSWORD_FILE, password_file));
                words.extend(options(flag::INTO_NODE, nodes));
            }
            Self::Live { server, password_file, keys, overwrite } => {
                words.push(option(flag::INTO, server));
                words.push(option(flag::PASSWORD_FILE, password_file));
                words.extend(options(flag::KEYS, keys));
                if *overwrite {
                    words.push(format!("--{}", flag::OVERWRITE));
                }
            }
        }
        words
    }
}

/// The value is joined to its flag, so that it cannot be taken for a flag.
fn option(flag: &str, value: impl fmt::Display) -> String {
    format!("--{flag}={value}")
}

fn options(flag: &str, values: impl IntoIterator<Item = impl fmt::Display>) -> impl Iterator<Item = String> {
    values.into_iter().map(move |value| option(flag, value))
}

/// `URL[=SLOTS]`: a fenced node and, in a cluster, the slots that it will own.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeTarget {
    pub url: String,
    pub slots: Option<SlotSet>,
}

impl fmt::Display for NodeTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.slots {
            Some(slots) => write!(f, "{}={slots}", self.url),
            None => f.write_str(&self.url),
        }
    }
}

impl FromStr for NodeTarget {
    type Err = <SlotSet as FromStr>::Err;

    /// A password may hold `=` too, but the host comes after it. So do a TLS URL's options, whose values are no slots.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_option = |url: &str| url.rsplit_once(['?', '&']).is_some_and(|(_, last)| !last.contains('='));
        match text.rsplit_once('=').filter(|(url, slots)| !slots.contains('@') && !is_option(url)) {
            Some((url, slots)) => Ok(Self { url: url.into(), slots: Some(slots.parse()?) }),
            None => Ok(Self { url: text.into(), slots: None }),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not one of the choices")]
pub struct UnknownChoice;

/// What becomes of a key whose value without the skipped writes cannot be computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Stop,
    Earlier,
    Later,
}

impl OnConflict {
    pub const ALL: [Self; 3] = [Self::Stop, Self::Earlier, Self::Later];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Earlier => "earlier",
            Self::Later => "later",
        }
    }
}

impl FromStr for OnConflict {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        Self::ALL.into_iter().find(|choice| choice.name().eq_ignore_ascii_case(text)).ok_or(UnknownChoice)
    }
}

/// Whether a key keeps its expiry time, or the time that it had left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    #[default]
    Absolute,
    Remaining,
}

impl Expiry {
    pub const ALL: [Self; 2] = [Self::Absolute, Self::Remaining];

    pub fn name(self) -> &'static str {
        match self {
            Self::Absolute => "absolute",
            Self::Remaining => "remaining",
        }
    }
}

impl FromStr for Expiry {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        Self::ALL.into_iter().find(|choice| choice.name().eq_ignore_ascii_case(text)).ok_or(UnknownChoice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_told_from_other_text_that_has_an_equals_sign() {
        let cases = [
            ("redis://:a=1@host=0-5,9", "redis://:a=1@host"),
            ("redis://:a=1@host", "redis://:a=1@host"),
            ("rediss://host?ssl_ca_certs=/ca", "rediss://host?ssl_ca_certs=/ca"),
            ("rediss://host?ssl_ca_certs=/ca=7", "rediss://host?ssl_ca_certs=/ca"),
        ];
        for (text, url) in cases {
            let target: NodeTarget = text.parse().unwrap();
            assert_eq!(target.url, url);
            assert_eq!(target.to_string(), text);
        }
        assert!("redis://host=0-99999".parse::<NodeTarget>().is_err());
    }

    #[test]
    fn a_restore_names_only_what_is_not_the_default() {
        let plain = RestoreArguments {
            archive: "s3://b".into(),
            time: None,
            backup: None,
            before: None,
            bucket_as_of: None,
            deployment_id: None,
            skip: Vec::new(),
            on_conflict: OnConflict::Stop,
            expiry: Expiry::Absolute,
            summary_file: "s".into(),
            destination: Destination::DryRun { prints_result: false },
        };
        assert_eq!(plain.words().join(" "), "restore s3://b --summary-file=s --dry-run");
        let keys = vec!["-a*".into()];
        let undo = RestoreArguments {
            skip: vec!["0-a-1".into()],
            on_conflict: OnConflict::Later,
            expiry: Expiry::Remaining,
            destination: Destination::Live { server: "u".into(), password_file: "p".into(), keys, overwrite: true },
            ..plain
        };
        assert_eq!(
            undo.words().join(" "),
            "restore s3://b --skip=0-a-1 --on-conflict=later --expiry=remaining --summary-file=s \
             --into=u --password-file=p --keys=-a* --overwrite"
        );
    }
}

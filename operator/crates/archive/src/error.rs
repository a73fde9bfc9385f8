use std::{io, path::PathBuf};

use russet_client::{Address, Error as ClientError};
use serde::Serialize;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action} {object}: {cause}")]
    Store { action: &'static str, object: String, cause: String },
    #[error("{object} is missing")]
    Missing { object: String },
    #[error("{object} is damaged: {problem}")]
    Damaged { object: String, problem: String },
    #[error("{object} needs a newer russet: it uses {feature}")]
    TooNew { object: String, feature: String },
    #[error("{object} is encrypted, and no key here opens it\nhelp: set {variable} to a file that holds its key")]
    NoKey { object: String, variable: &'static str },
    #[error(transparent)]
    Server(#[from] russet_client::Error),
    #[error("{address} {problem}")]
    Source { address: Address, problem: String },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Unrestorable(String),
    #[error("{0}")]
    Restore(String),
    /// A standby cannot go on from what it has.
    #[error("a new copy is needed, as {0}")]
    Diverged(String),
    #[error("interrupted")]
    Interrupted,
    /// A restore failed after it had begun to change a live target.
    #[error("{cause}\n{outcome}")]
    Unfinished { cause: Box<Error>, state: TargetState, outcome: String },
}

/// What a restore that failed has left in its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TargetState {
    Untouched,
    PutBack,
    Partial,
}

/// A word of a command that is printed for the user to run.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:@%=+,".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl Error {
    /// Whether a connection, a server's state or the store was at fault, so that trying again can help.
    pub fn is_transient(&self) -> bool {
        const PASSING: [&str; 5] = ["TRYAGAIN", "LOADING", "CLUSTERDOWN", "BUSY", "MASTERDOWN"];
        const LASTING: [&str; 4] = ["AccessDenied", "InvalidAccessKeyId", "NoSuchBucket", "SignatureDoesNotMatch"];
        match self {
            Self::Store { cause, .. } => !LASTING.iter().any(|code| cause.starts_with(code)),
            Self::Server(ClientError::Refused { message, .. }) => PASSING.iter().any(|code| message.starts_with(code)),
            Self::Server(ClientError::Io { .. } | ClientError::Timeout { .. }) | Self::Source { .. } => true,
            Self::Interrupted => true,
            Self::Unfinished { cause, .. } => cause.is_transient(),
            _ => false,
        }
    }

    /// Whether the store gave an object, and this process cannot read it however often it tries.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::NoKey { .. } | Self::TooNew { .. })
    }

    pub fn target_state(&self) -> TargetState {
        if let Self::Unfinished { state, .. } = self { *state } else { TargetState::Untouched }
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    pub(crate) fn at(address: &Address, problem: impl Into<String>) -> Self {
        Self::Source { address: address.clone(), problem: problem.into() }
    }
}

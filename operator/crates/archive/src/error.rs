use std::{io, path::PathBuf};

use russet_client::Address;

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
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    pub(crate) fn at(address: &Address, problem: impl Into<String>) -> Self {
        Self::Source { address: address.clone(), problem: problem.into() }
    }
}

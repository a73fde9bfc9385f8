//! The options that the archive's commands share.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use russet_archive::{Archiving, Origin};

#[derive(clap::Args)]
pub struct SourceOptions {
    /// redis://[user[:password]@]host[:port]; in a cluster, any node
    #[arg(value_name = "SOURCE")]
    pub source: String,

    #[command(flatten)]
    login: LoginOptions,
}

#[derive(clap::Args)]
pub struct LoginOptions {
    /// Read the server's password from this file
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// The history to add to [default: the server's deployment-id, or else HOST-PORT]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    deployment_id: Option<String>,
}

#[derive(clap::Args)]
pub struct SpoolOptions {
    /// How much compressed log each shard may keep in $TMPDIR while uploads fail
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    spool_mib: u32,
}

impl SourceOptions {
    pub fn origin(&self) -> anyhow::Result<Origin> {
        self.login.origin(&self.source)
    }
}

impl LoginOptions {
    /// Each flag, and whether it was given.
    pub fn flags(&self) -> [(&'static str, bool); 2] {
        [("--password-file", self.password_file.is_some()), ("--deployment-id", self.deployment_id.is_some())]
    }

    // The URL is parsed here and not by clap, whose errors would repeat its password.
    pub fn origin(&self, url: &str) -> anyhow::Result<Origin> {
        Ok(Origin::new(url.parse().context("bad SOURCE")?, self.password_file.clone(), self.deployment_id.clone()))
    }
}

impl SpoolOptions {
    pub fn archiving(&self, spec_file: Option<PathBuf>) -> Archiving {
        Archiving { spool_limit: u64::from(self.spool_mib) << 20, spec_file, progress: Default::default() }
    }
}

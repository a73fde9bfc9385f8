//! A command's outcome in a file, where Kubernetes reads a container's termination message.

use std::path::PathBuf;

use anyhow::Context;
use russet_protocol::job::{Failure, TargetState, flag, write_summary};
use serde::Serialize;

use crate::{masking::masked, output::Output};

pub trait Outcome: Serialize {
    fn text(&self) -> String;
}

#[derive(clap::Args)]
pub struct SummaryOptions {
    /// Also write the result, or the error, to this file as JSON of under 4 KiB
    #[arg(long = flag::SUMMARY_FILE, value_name = "FILE")]
    summary_file: Option<PathBuf>,
}

impl SummaryOptions {
    pub fn finish(&self, outcome: anyhow::Result<impl Outcome>, output: Output) -> anyhow::Result<()> {
        let written = self.write(&outcome);
        let result = outcome?;
        output.print(&result, || result.text())?;
        written
    }

    fn write(&self, outcome: &anyhow::Result<impl Outcome>) -> anyhow::Result<()> {
        let Some(file) = &self.summary_file else { return Ok(()) };
        let ending = outcome.as_ref().map_err(failure);
        let summary = write_summary(ending.as_deref())?;
        std::fs::write(file, summary).with_context(|| format!("cannot write {}", file.display()))
    }
}

fn failure(error: &anyhow::Error) -> Failure {
    let cause = error.downcast_ref::<russet_archive::Error>();
    let target = match cause.map(russet_archive::Error::target_state) {
        None | Some(russet_archive::TargetState::Untouched) => TargetState::Untouched,
        Some(russet_archive::TargetState::PutBack) => TargetState::PutBack,
        Some(russet_archive::TargetState::Partial) => TargetState::Partial,
    };
    let transient = cause.is_some_and(russet_archive::Error::is_transient);
    Failure { error: masked(&format!("{error:#}")), target, transient }
}

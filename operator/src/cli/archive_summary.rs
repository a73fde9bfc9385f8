//! A command's outcome in a file, where Kubernetes reads a container's termination message.

use std::path::PathBuf;

use anyhow::Context;
use russet_archive::TargetState;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{masking::masked, output::Output};

/// Kubernetes keeps 4,096 bytes.
const MAX_SUMMARY: usize = 4000;
/// A text that is no longer than this is dropped rather than shortened.
const SHORTEST_TEXT: usize = 200;

pub trait Outcome: Serialize {
    fn text(&self) -> String;
}

#[derive(clap::Args)]
pub struct SummaryOptions {
    /// Also write the result, or the error, to this file as JSON of under 4 KiB
    #[arg(long, value_name = "FILE")]
    summary_file: Option<PathBuf>,
}

impl SummaryOptions {
    pub fn finish(&self, outcome: anyhow::Result<impl Outcome>, output: Output) -> anyhow::Result<()> {
        let summary = match &outcome {
            Ok(result) => serde_json::to_value(result)?,
            Err(error) => failure(error),
        };
        let written = self
            .summary_file
            .as_ref()
            .map(|file| std::fs::write(file, fit(summary)).with_context(|| format!("cannot write {}", file.display())));
        let result = outcome?;
        output.print(&result, || result.text())?;
        written.unwrap_or(Ok(()))
    }
}

/// Says whether trying again can help, and what a restore has left in its target.
fn failure(error: &anyhow::Error) -> Value {
    let cause = error.downcast_ref::<russet_archive::Error>();
    json!({
        "error": masked(&format!("{error:#}")),
        "target": cause.map_or(TargetState::Untouched, russet_archive::Error::target_state),
        "transient": cause.is_some_and(russet_archive::Error::is_transient),
    })
}

/// Shortens or drops the longest fields.
fn fit(mut summary: Value) -> String {
    while summary.to_string().len() > MAX_SUMMARY {
        let fields = summary.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        let Some(longest) = fields.max_by_key(|value| value.to_string().len()) else { break };
        *longest = match longest.as_str().filter(|text| text.len() > SHORTEST_TEXT) {
            Some(text) => text[..text.floor_char_boundary((text.len() * 7 / 8).min(MAX_SUMMARY))].into(),
            None => Value::Null,
        };
        summary["truncated"] = true.into();
    }
    summary.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_that_is_too_long_stays_json_and_keeps_its_short_fields() {
        let fitted = |summary| serde_json::from_str::<Value>(&fit(summary)).unwrap();
        let large = json!({"keys": 7, "spec": {"note": "x".repeat(5000)}});
        assert_eq!(fitted(large), json!({"keys": 7, "spec": null, "truncated": true}));
        for (character, least) in [("\u{1}", 500), ("é", 1500), ("x", 3000)] {
            let error = fitted(json!({"error": character.repeat(5000)}))["error"].clone();
            assert!(
                error.to_string().len() < MAX_SUMMARY && error.as_str().unwrap().starts_with(&character.repeat(least))
            );
        }
        assert_eq!(fitted(json!({"keys": 7})), json!({"keys": 7}));
    }
}

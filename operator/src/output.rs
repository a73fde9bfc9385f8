//! Results, for people or for programs.

use std::io::{ErrorKind, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

impl Output {
    /// Prints a result to stdout: `value` as JSON, or what `text` makes.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let result = match self {
            Self::Text => text(),
            Self::Json => serde_json::to_string_pretty(value)?,
        };
        match writeln!(std::io::stdout(), "{}", crate::masking::masked(result.trim_end())) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    Table::new().load_style(presets::NOTHING).set_header(header).add_rows(rows).trim_fmt()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

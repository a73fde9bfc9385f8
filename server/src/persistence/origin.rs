//! What a snapshot says of where it came from.

use crate::log::Position;
use russet_commands::args::text;
use russet_format::rdb::{Decoder, Item};
use russet_protocol::snapshot_field;
use std::{collections::HashMap, fs::File, io::Read, path::Path};

/// Enough of a file for its auxiliary fields.
const HEAD_LENGTH: u64 = 256 * 1024;
/// The auxiliary fields that the server reads back.
const KEPT_FIELDS: [&str; 8] = [
    "ctime",
    "repl-id",
    "repl-offset",
    "repl-stream-db",
    snapshot_field::POSITION,
    snapshot_field::TIME,
    snapshot_field::DEPLOYMENT,
    snapshot_field::HOLDINGS,
];

#[derive(Default)]
pub struct Origin(HashMap<&'static str, String>);

impl Origin {
    /// Reads a file's first fields, and none of its data.
    pub fn of_file(path: &Path) -> anyhow::Result<Self> {
        let mut head = Vec::new();
        let mut decoder = Decoder::new();
        let mut origin = Self::default();
        File::open(path)?.take(HEAD_LENGTH).read_to_end(&mut head)?;
        decoder.feed(&head);
        while let Ok(Some(Item::Aux { name, value })) = decoder.next_item() {
            origin.note(&name, &value);
        }
        Ok(origin)
    }

    pub fn note(&mut self, name: &[u8], value: &[u8]) {
        let kept = KEPT_FIELDS.into_iter().find(|kept| kept.as_bytes() == name);
        self.0.extend(kept.map(|name| (name, text(value).into_owned())));
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        debug_assert!(KEPT_FIELDS.contains(&name), "{name} is not kept");
        self.0.get(name).map(String::as_str)
    }

    pub fn position(&self) -> Option<Position> {
        let stock = || Some(format!("{}:{}", self.field("repl-id")?, self.field("repl-offset")?));
        self.field(snapshot_field::POSITION).map(str::to_owned).or_else(stock)?.parse().ok()
    }

    pub fn number(&self, name: &str) -> u64 {
        self.field(name).and_then(|number| number.parse().ok()).unwrap_or(0)
    }
}

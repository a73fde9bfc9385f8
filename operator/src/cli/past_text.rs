//! Values and their changes, for people.

use russet_archive::{Change, Difference, FieldChange, KeyChange, Shown, Time, count};

use crate::output::table;

pub fn value(shown: Option<&Shown>) -> String {
    let Some(Shown { kind, length, expires_at, items, more_items }) = shown else { return "(no key)".into() };
    let mut text =
        if *kind == "string" { items.join(" ") } else { format!("{kind} of {length}: {}", items.join(", ")) };
    if *more_items > 0 {
        text += &format!(", and {more_items} more");
    }
    text + &expires_at.map(|time| format!("  (expires {time})")).unwrap_or_default()
}

fn sign(change: Change) -> char {
    match change {
        Change::Added => '+',
        Change::Removed => '-',
        Change::Changed => '~',
    }
}

/// A line for each, indented.
pub fn fields(changes: &[FieldChange], more: usize) -> String {
    let line = |FieldChange { field, change, before, after }: &FieldChange| {
        let values: Vec<&str> = before.iter().chain(after).map(String::as_str).collect();
        let colon = if values.is_empty() { "" } else { ": " };
        format!("    {} {field}{colon}{}\n", sign(*change), values.join(" -> "))
    };
    let rest = (more > 0).then(|| format!("    and {more} more\n"));
    changes.iter().map(line).chain(rest).collect()
}

/// `total` counts those that are not listed too.
pub fn keys(changes: &[KeyChange], total: u64) -> String {
    let mut text = String::new();
    for KeyChange { key, db, change, before, after, fields: changed, more_fields } in changes {
        let place = if *db == 0 { String::new() } else { format!(" (db {db})") };
        let has_same_expiry = before.as_ref().map(|it| it.expires_at) == after.as_ref().map(|it| it.expires_at);
        let values: Vec<String> = before.iter().chain(after).map(|shown| value(Some(shown))).collect();
        let shows_values = !values.is_empty() && (changed.is_empty() || !has_same_expiry);
        let values = if shows_values { format!("  {}", values.join("  ->  ")) } else { String::new() };
        text += &format!("{} {key}{place}{values}\n{}", sign(*change), fields(changed, *more_fields));
    }
    match total - changes.len() as u64 {
        0 => text,
        more => format!("{text}and {}\n", count(more, "more key")),
    }
}

pub fn prefixes(header: [&str; 4], differences: &[Difference]) -> String {
    let row = |Difference { prefix, counts }: &Difference| {
        let prefix = if prefix.is_empty() { "(other)".into() } else { prefix.clone() };
        [prefix, counts.added.to_string(), counts.removed.to_string(), counts.changed.to_string()]
    };
    table(header, differences.iter().map(row))
}

pub fn hole((after, before): &(Time, Time)) -> String {
    format!("the archive has a hole between {after} and {before}: writes of that time may be missing here")
}

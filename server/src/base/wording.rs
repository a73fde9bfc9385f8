//! Wording for messages.

/// `1 key`, `2 keys`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

//! Keys and arguments, as reports show them.

/// Plain text as it is, and anything else quoted as redis-cli takes it.
pub fn printable(bytes: &[u8]) -> String {
    let is_plain = |text: &&str| !text.chars().any(|it| it.is_control() || it.is_whitespace() || "\"'".contains(it));
    str::from_utf8(bytes).ok().filter(is_plain).map_or_else(|| russet_resp::quote(bytes), String::from)
}

/// The same, with no more than `limit` bytes of it, and never empty.
pub fn abridged(bytes: &[u8], limit: usize) -> String {
    match bytes.split_at_checked(limit) {
        Some((start, rest @ [_, ..])) => format!("{}...({})", printable(start), crate::count(rest.len(), "more byte")),
        _ if bytes.is_empty() => "\"\"".into(),
        _ => printable(bytes),
    }
}

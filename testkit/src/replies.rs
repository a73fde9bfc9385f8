//! Replies as text that a test can compare.

use russet_resp::{Frame, format_double};

/// A reply on one line: `nil`, `!ERR text`, `[a b]`.
pub fn show(frame: &Frame) -> String {
    if let Some(bytes) = frame.as_bytes() {
        return str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), Into::into);
    }
    if let Some(items) = frame.as_items() {
        return format!("[{}]", show_all(items));
    }
    match frame {
        Frame::Null => "nil".into(),
        Frame::Error(text) => format!("!{text}"),
        Frame::Integer(number) => number.to_string(),
        _ => format!("{frame:?}"),
    }
}

fn show_all(items: &[Frame]) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// [`show`], for an array whose groups of `group` items come in no particular order. Zero keeps the order.
pub fn show_sorted(frame: &Frame, group: usize) -> String {
    match frame.as_items() {
        Some(items) if group > 0 => {
            let mut groups: Vec<_> = items.chunks(group).map(show_all).collect();
            groups.sort();
            format!("[{}]", groups.join(" "))
        }
        _ => show(frame),
    }
}

/// Each item of a reply as [`show`] spells it, with nested arrays made flat.
pub fn strings(reply: &Frame) -> Vec<String> {
    match reply.as_items() {
        Some(items) => items.iter().flat_map(strings).collect(),
        None => vec![show(reply)],
    }
}

/// Redis spells a few scores with more digits than they need, and sometimes keeps `-0`. This gives each one spelling.
pub fn respelt(frame: Frame) -> Frame {
    let number = frame
        .as_str()
        .filter(|text| text.len() > 15 || text.contains("e+") || *text == "-0")
        .and_then(|text| text.parse::<f64>().ok());
    match (frame, number) {
        (Frame::Array(items), _) => Frame::Array(items.into_iter().map(respelt).collect()),
        (Frame::Bulk(_), Some(number)) => Frame::Bulk(format_double(number + 0.0).into()),
        (frame, _) => frame,
    }
}

//! The text of INFO, as it is written.

use std::fmt::{Display, Write};

#[derive(Default)]
pub struct Report(String);

impl Report {
    pub fn begin_section(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        _ = write!(self.0, "{gap}# {title}\r\n");
    }

    pub fn field(&mut self, name: impl Display, value: impl Display) {
        // A path or a name must not be able to forge a field.
        _ = write!(self.0, "{name}:{}\r\n", value.to_string().replace(['\r', '\n'], " "));
    }

    pub fn fields(&mut self, fields: Vec<(&str, String)>) {
        for (name, value) in fields {
            self.field(name, value);
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// Writes `name: value` pairs.
macro_rules! fields {
    ($out:expr; $($name:ident: $value:expr),* $(,)?) => { $($out.field(stringify!($name), &$value);)* };
}
pub(super) use fields;

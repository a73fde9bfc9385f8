//! From a tree to text, as Redis spells it.

use crate::Value;
use std::sync::Arc;

/// JSON.GET's options. The default has no white space.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub struct TooLong;

impl Value {
    pub fn to_text(&self) -> Vec<u8> {
        self.styled(Style::default(), usize::MAX).unwrap_or_default()
    }

    /// Gives up once the text is longer than `most` bytes.
    pub fn styled(&self, style: Style<'_>, most: usize) -> Result<Vec<u8>, TooLong> {
        let mut printer = Printer { out: Vec::new(), style, most, drain: &mut |_| {} };
        printer.value(self, 0).map(|()| printer.out)
    }

    /// Gives [`Self::to_text`] in pieces of about this size, so that a large document is never text all at once.
    pub fn for_each_piece(&self, size: usize, mut take: impl FnMut(&[u8])) {
        let mut drain = |out: &mut Vec<u8>| {
            if out.len() >= size {
                take(out);
                out.clear();
            }
        };
        let mut printer = Printer { out: Vec::new(), style: Style::default(), most: usize::MAX, drain: &mut drain };
        _ = printer.value(self, 0);
        let rest = printer.out;
        take(&rest);
    }
}

struct Printer<'a> {
    out: Vec<u8>,
    style: Style<'a>,
    most: usize,
    drain: &'a mut dyn FnMut(&mut Vec<u8>),
}

impl Printer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), TooLong> {
        match value {
            Value::Null => self.out.extend(b"null"),
            Value::Bool(true) => self.out.extend(b"true"),
            Value::Bool(false) => self.out.extend(b"false"),
            Value::Number(number) => match number.as_i128() {
                Some(integer) => self.out.extend(itoa::Buffer::new().format(integer).bytes()),
                None => self.out.extend(ryu::Buffer::new().format(number.as_f64().unwrap_or_default()).bytes()),
            },
            Value::String(text) => self.string(text),
            Value::Array(_) => self.container(value, *b"[]", depth)?,
            Value::Object(_) => self.container(value, *b"{}", depth)?,
        }
        (self.drain)(&mut self.out);
        self.check_length()
    }

    fn string(&mut self, text: &Arc<str>) {
        // Writing to a vector cannot fail.
        _ = serde_json::to_writer(&mut self.out, &**text);
    }

    fn container(&mut self, container: &Value, [open, close]: [u8; 2], depth: usize) -> Result<(), TooLong> {
        self.out.push(open);
        for (index, (name, child)) in container.children().enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            self.break_line(depth + 1)?;
            if let Some(name) = name {
                self.string(name);
                self.out.push(b':');
                self.out.extend(self.style.space);
            }
            self.value(child, depth + 1)?;
        }
        if container.child_count() != Some(0) {
            self.break_line(depth)?;
        }
        self.out.push(close);
        Ok(())
    }

    fn break_line(&mut self, depth: usize) -> Result<(), TooLong> {
        self.out.extend(self.style.newline);
        for _ in 0..if self.style.indent.is_empty() { 0 } else { depth } {
            self.out.extend(self.style.indent);
            self.check_length()?;
        }
        self.check_length()
    }

    fn check_length(&self) -> Result<(), TooLong> {
        if self.out.len() > self.most { Err(TooLong) } else { Ok(()) }
    }
}

//! Notes in the write log of who makes its writes. There is one when the writer changes, and one in each second, so
//! that a reader need not start far back.

use russet_protocol::{LogNote, Writer};

#[derive(Default)]
pub struct WriterNotes {
    /// Those of the last client that wrote.
    user: Vec<u8>,
    client: Vec<u8>,
    /// Whether that client has a write in the open unit.
    is_client_writing: bool,
    /// The last note's second, and whether it named that client or the server.
    noted: Option<(u64, bool)>,
}

/// Most clients have no name, and with AVX-512 `memcmp` is very slow on an empty slice, whose pointer is to no page.
#[inline]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && (one.is_empty() || one == other)
}

impl WriterNotes {
    /// For the open unit. One that is not given a writer is the server's own.
    #[inline]
    pub fn name(&mut self, user: &[u8], client: &[u8]) {
        let (user, client) = (Writer::shortened(user), Writer::shortened(client));
        self.is_client_writing = true;
        if !is_same(&self.user, user) || !is_same(&self.client, client) {
            user.clone_into(&mut self.user);
            client.clone_into(&mut self.client);
            self.forget();
        }
    }

    /// The next write gets a note, whoever makes it.
    pub fn forget(&mut self) {
        self.noted = None;
    }

    /// The note that must come before the open unit, which ends in this second of the log's time.
    #[inline]
    pub fn end_unit(&mut self, second: u64) -> Option<LogNote<'_>> {
        let is_client = std::mem::take(&mut self.is_client_writing);
        self.note(second, is_client)
    }

    /// The same for writes that the server adds past the open unit.
    pub fn before_own_writes(&mut self, second: u64) -> Option<LogNote<'_>> {
        self.note(second, false)
    }

    #[inline]
    fn note(&mut self, second: u64, is_client: bool) -> Option<LogNote<'_>> {
        if self.noted.replace((second, is_client)) == Some((second, is_client)) {
            return None;
        }
        Some(LogNote::Writer(is_client.then_some(Writer { user: &self.user, client: &self.client })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_is_noted_when_it_changes_and_once_a_second() {
        let mut notes = WriterNotes::default();
        let steps = [
            (1, Some(("app", "a")), true),
            (1, Some(("app", "a")), false),
            (1, Some(("app", "b")), true),
            (1, None, true),
            (1, None, false),
            (1, Some(("app", "b")), true),
            (2, Some(("app", "b")), true),
            (2, Some(("job", "b")), true),
        ];
        for (second, names, is_noted) in steps {
            let writer = names.map(|(user, client)| Writer { user: user.as_bytes(), client: client.as_bytes() });
            writer.into_iter().for_each(|writer| notes.name(writer.user, writer.client));
            assert_eq!(notes.end_unit(second), is_noted.then_some(LogNote::Writer(writer)), "{second} {names:?}");
        }
    }
}

//! The reply to `REPLAY END`.

use crate::arguments::text;
use russet_resp::{Frame, Reply};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplaySummary {
    /// The database that the log ended in, if that was asked for.
    pub db: Option<usize>,
    pub keys: usize,
    /// Those of the keys that have expired by today's clock.
    pub expired: usize,
    pub bloom_filters: usize,
    pub conflict_count: usize,
    /// The first of the conflicts.
    pub conflicts: Vec<ReplayConflict>,
}

/// A key whose value is in doubt after a skip, and the command that made it so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplayConflict {
    pub command: String,
    pub db: usize,
    pub key: Vec<u8>,
    pub reason: String,
}

impl ReplaySummary {
    pub fn write(&self, reply: &mut Reply) {
        reply.map(5 + usize::from(self.db.is_some()));
        if let Some(db) = self.db {
            reply.field("db").count(db);
        }
        reply.field("keys").count(self.keys);
        reply.field("expired").count(self.expired);
        reply.field("filters").count(self.bloom_filters);
        reply.field("conflicts").count(self.conflict_count);
        reply.field("listed").array(self.conflicts.len());
        for conflict in &self.conflicts {
            reply.array(4);
            reply.bulk(&conflict.command);
            reply.count(conflict.db);
            reply.bulk(&conflict.key);
            reply.bulk(&conflict.reason);
        }
    }

    pub fn read(reply: &Frame) -> Option<Self> {
        let field = |name| count(reply.field(name)?);
        Some(Self {
            db: field("db"),
            keys: field("keys")?,
            expired: field("expired")?,
            bloom_filters: field("filters")?,
            conflict_count: field("conflicts")?,
            conflicts: reply.field("listed")?.as_items()?.iter().map(read_conflict).collect::<Option<_>>()?,
        })
    }
}

fn count(frame: &Frame) -> Option<usize> {
    frame.as_integer()?.try_into().ok()
}

fn read_conflict(listed: &Frame) -> Option<ReplayConflict> {
    let [command, db, key, reason] = listed.as_items()? else { return None };
    Some(ReplayConflict {
        command: command.as_str()?.into(),
        db: count(db)?,
        key: key.as_bytes()?.into(),
        reason: text(reason.as_bytes()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use russet_resp::Protocol;

    #[test]
    fn a_summary_reads_back() {
        let conflict = ReplayConflict { command: "incr".into(), db: 2, key: b"k".into(), reason: "why".into() };
        let summary = ReplaySummary {
            db: Some(3),
            keys: 10,
            expired: 4,
            bloom_filters: 0,
            conflict_count: 7,
            conflicts: vec![conflict],
        };
        let wire = "*12\r\n$2\r\ndb\r\n:3\r\n$4\r\nkeys\r\n:10\r\n$7\r\nexpired\r\n:4\r\n$7\r\nfilters\r\n:0\r\n\
                    $9\r\nconflicts\r\n:7\r\n$6\r\nlisted\r\n*1\r\n*4\r\n$4\r\nincr\r\n:2\r\n$1\r\nk\r\n$3\r\nwhy\r\n";
        let mut reply = Reply::new(Protocol::Resp2);
        summary.write(&mut reply);
        assert_eq!(text(&reply.bytes), wire);
        let (frame, _) = Frame::parse(wire.as_bytes()).unwrap().unwrap();
        assert_eq!(ReplaySummary::read(&frame), Some(summary));
        assert_eq!(ReplaySummary::read(&Frame::Status("OK".into())), None);
    }
}

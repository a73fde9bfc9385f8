//! The archived writes of every shard, in order of time.

use std::{collections::BTreeMap, time::Duration};

use russet_resp::{Limits, RequestParser, parse_integer};

use crate::{
    Archive, Error, Result, Time, Window, WritePosition,
    catalog::Depth,
    format::{Position, ReplicationId, layout},
    pace::LONGEST_INTERVAL,
    records::Records,
};

/// One command, or all of a transaction or a script.
pub struct Write {
    pub position: WritePosition,
    pub shard: String,
    /// A failover left it out of the history that went on.
    pub abandoned: bool,
    pub commands: Vec<Command>,
}

pub struct Command {
    /// `None` where the log that was read has not yet said.
    pub db: Option<u32>,
    pub arguments: Vec<Vec<u8>>,
}

pub struct Writes {
    /// Each with its next write.
    shards: Vec<(Write, ShardWrites)>,
    /// The times in the range for which writes may be missing, or may be dated otherwise; both ends excluded.
    pub holes: Vec<(Time, Time)>,
}

struct ShardWrites {
    name: String,
    records: Records,
    span: (Time, Time),
    /// The offset from which each branch was abandoned.
    abandoned: BTreeMap<ReplicationId, u64>,
    parser: RequestParser,
    buffer: Vec<u8>,
    used: usize,
    /// The time of the last bytes in `buffer`, and the position of `buffer[used]`.
    time: Time,
    position: Option<Position>,
    db: Option<u32>,
}

/// A range with no start begins where the archive does, and the present has had no time to be archived.
fn holes_between(windows: &[Window], since: Time, until: Time, now: Time) -> Vec<(Time, Time)> {
    const USUAL_LAG: Duration = LONGEST_INTERVAL.saturating_add(Duration::from_secs(15));
    let mut holes = Vec::new();
    let start = if since > Time(0) { Some(since) } else { windows.first().map(|window| window.from) };
    let mut known = start.map(Time::previous);
    for window in windows.iter().filter(|window| window.to >= since) {
        holes.extend(known.filter(|known| known.next() < window.from).map(|known| (known, window.from)));
        known = Some(window.to);
    }
    let known = known.unwrap_or(since);
    if known < until.min(now.minus(USUAL_LAG)) {
        holes.push((known, until.min(now).next()));
    }
    holes.retain(|(after, _)| *after < until);
    holes
}

impl Archive {
    /// Both ends are included.
    pub async fn writes(&self, deployment: &str, since: Time, until: Time) -> Result<Writes> {
        let history = self.load_history(deployment, &Depth::between(since, until)).await?;
        let holes = holes_between(&history.windows(), since, until, Time::now());
        let mut shards = Vec::new();
        for (name, shard) in history.shards {
            let mut writes = ShardWrites {
                records: Records::new(self, layout::log(deployment, &name), shard.log_between(since, until)),
                span: (since, until),
                abandoned: shard.abandoned_offsets(),
                parser: RequestParser::default(),
                buffer: Vec::new(),
                used: 0,
                time: since,
                position: None,
                db: shard.snapshots.iter().any(|snapshot| snapshot.cluster.is_some()).then_some(0),
                name,
            };
            shards.extend(writes.next().await?.map(|first| (first, writes)));
        }
        Ok(Writes { shards, holes })
    }
}

impl Writes {
    pub async fn next(&mut self) -> Result<Option<Write>> {
        let earliest = (0..self.shards.len()).min_by_key(|index| self.shards[*index].0.position.time);
        let Some(index) = earliest else { return Ok(None) };
        Ok(Some(match self.shards[index].1.next().await? {
            Some(next) => std::mem::replace(&mut self.shards[index].0, next),
            None => self.shards.remove(index).0,
        }))
    }

    /// For a reader that stops early: proves that the segments it was given writes from are sound.
    pub async fn verify(mut self) -> Result<()> {
        for (_, shard) in &mut self.shards {
            shard.records.verify().await?;
        }
        Ok(())
    }
}

impl ShardWrites {
    async fn next(&mut self) -> Result<Option<Write>> {
        let (mut start, mut commands, mut in_transaction) = (None, Vec::new(), false);
        while let Some((position, arguments)) = self.next_command().await? {
            let at = *start.get_or_insert(position);
            match &arguments.first().map(|name| name.to_ascii_lowercase()).unwrap_or_default()[..] {
                name @ (b"multi" | b"exec") => in_transaction = name == b"multi",
                b"select" => self.db = arguments.get(1).and_then(|db| parse_integer(db)?.try_into().ok()),
                b"ping" | b"replconf" | b"" => {}
                _ => commands.push(Command { db: self.db, arguments }),
            }
            if in_transaction {
                continue;
            } else if !commands.is_empty() && (self.span.0..=self.span.1).contains(&self.time) {
                let abandoned = self.abandoned.get(&at.id).is_some_and(|from| at.offset >= *from);
                let position = WritePosition::new(self.time, at);
                return Ok(Some(Write { position, shard: self.name.clone(), abandoned, commands }));
            }
            (start, commands) = (None, Vec::new());
        }
        Ok(None)
    }

    async fn next_command(&mut self) -> Result<Option<(Position, Vec<Vec<u8>>)>> {
        loop {
            let rest = &self.buffer[self.used..];
            match (self.parser.parse(rest, &Limits::LOG), &mut self.position) {
                (Ok(Some(length)), Some(position)) => {
                    let found = (*position, self.parser.arguments(rest).map(<[u8]>::to_vec).collect());
                    (self.used, position.offset) = (self.used + length, position.offset + length as u64);
                    return Ok(Some(found));
                }
                (Err(fault), _) => {
                    self.records.verify().await?;
                    return Err(Error::Restore(format!("the log of shard {} is not commands: {fault}", self.name)));
                }
                _ => self.buffer.drain(..std::mem::take(&mut self.used)),
            };
            let Some((time, position)) = self.records.peek().await? else { return Ok(None) };
            if self.buffer.is_empty() {
                // After a hole or a fork, the last SELECT is not this log's.
                let goes_on = self.position.is_none_or(|expected| expected.offset == position.offset);
                (self.position, self.db) = (Some(position), self.db.filter(|_| goes_on));
            }
            self.time = time;
            self.buffer.extend_from_slice(self.records.take(u64::MAX));
        }
    }
}

//! The archived writes of every shard, in order of time.

use std::{collections::BTreeMap, fmt, time::Duration};

use russet_protocol::Writer;
use serde::Serialize;

use crate::{
    Archive, Result, Time, Window, WritePosition,
    catalog::{Depth, WRITER_MARGIN},
    format::{ReplicationId, layout},
    pace::LONGEST_INTERVAL,
    printable,
    records::Records,
    units::{Author, Step, Units},
};

/// One command, or all of a transaction or a script.
pub struct Write {
    pub position: WritePosition,
    pub shard: String,
    /// A failover left it out of the history that went on.
    pub abandoned: bool,
    pub by: By,
    pub commands: Vec<Command>,
}

/// Who made a write. Both parts are empty for the server's own writes, and where the log does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct By {
    pub user: Option<String>,
    pub client: Option<String>,
    #[serde(skip)]
    pub is_known: bool,
}

/// The writers that are meant. A list that is empty admits all.
#[derive(Clone, Debug, Default)]
pub struct Writers {
    pub users: Vec<String>,
    /// Patterns, as in KEYS.
    pub clients: Vec<String>,
}

impl From<Author<'_>> for By {
    fn from(author: Author<'_>) -> Self {
        let Author::Client(Writer { user, client }) = author else {
            return Self { is_known: author == Author::Server, ..Self::default() };
        };
        let text = |name: &[u8]| (!name.is_empty()).then(|| String::from_utf8_lossy(name).into());
        Self { user: text(user), client: text(client), is_known: true }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |name: &Option<String>| name.as_deref().map(|name| printable(name.as_bytes()));
        match (shown(&self.user), shown(&self.client)) {
            (Some(user), Some(client)) => write!(f, "{user} ({client})"),
            (Some(user), None) => f.write_str(&user),
            (None, _) => f.write_str(if self.is_known { "the server" } else { "an unknown writer" }),
        }
    }
}

impl Writers {
    pub fn admits_all(&self) -> bool {
        self.users.is_empty() && self.clients.is_empty()
    }

    pub fn admits(&self, by: &By, matches: fn(&[u8], &[u8]) -> bool) -> bool {
        let is_user =
            |name: &String| by.user.as_ref().map(String::as_bytes) == Some(Writer::shortened(name.as_bytes()));
        let is_client =
            |pattern: &String| by.client.as_ref().is_some_and(|it| matches(pattern.as_bytes(), it.as_bytes()));
        (self.users.is_empty() || self.users.iter().any(is_user))
            && (self.clients.is_empty() || self.clients.iter().any(is_client))
    }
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
    planned_bytes: u64,
}

struct ShardWrites {
    name: String,
    units: Units,
    span: (Time, Time),
    /// Where its log ends.
    end: u64,
    /// The offset from which each branch was abandoned.
    abandoned: BTreeMap<ReplicationId, u64>,
}

/// A range with no start begins where the archive does, and the present has had no time to be archived.
pub(crate) fn holes_between(windows: &[Window], since: Time, until: Time, now: Time) -> Vec<(Time, Time)> {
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
        let mut planned_bytes = 0;
        for (name, shard) in history.shards {
            let log = shard.log_between(since.minus(WRITER_MARGIN), until);
            planned_bytes += log.iter().map(|(_, wanted)| wanted.end - wanted.start).sum::<u64>();
            let end = log.last().map_or(0, |(_, wanted)| wanted.end);
            let records = Records::new(self, layout::log(deployment, &name), log);
            let db = shard.snapshots.iter().any(|snapshot| snapshot.cluster.is_some()).then_some(0);
            let units = Units::new(&name, records, db, None);
            let mut writes =
                ShardWrites { name, units, span: (since, until), end, abandoned: shard.abandoned_offsets() };
            shards.extend(writes.next().await?.map(|first| (first, writes)));
        }
        Ok(Writes { shards, holes, planned_bytes })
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

    /// About how many bytes of the log it has read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        let left: u64 = self.shards.iter().map(|(next, shard)| shard.end.saturating_sub(next.position.offset)).sum();
        (self.planned_bytes.saturating_sub(left), self.planned_bytes)
    }

    /// For a reader that stops early: proves that the segments it was given writes from are sound.
    pub async fn verify(mut self) -> Result<()> {
        for (_, shard) in &mut self.shards {
            shard.units.verify().await?;
        }
        Ok(())
    }
}

impl ShardWrites {
    async fn next(&mut self) -> Result<Option<Write>> {
        // A later branch may begin at an earlier time, so the end of the span ends nothing.
        while let Some(step) = self.units.next(Time::MAX).await? {
            let units = &self.units;
            if step != Step::Writes || !(self.span.0..=self.span.1).contains(&units.time()) {
                continue;
            }
            let at = units.position();
            let commands =
                units.writes().map(|it| Command { db: it.db, arguments: it.words().map(Vec::from).collect() });
            return Ok(Some(Write {
                position: WritePosition::new(units.time(), at),
                shard: self.name.clone(),
                abandoned: self.abandoned.get(&at.id).is_some_and(|from| at.offset >= *from),
                by: units.author().into(),
                commands: commands.collect(),
            }));
        }
        Ok(None)
    }
}

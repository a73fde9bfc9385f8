//! The log as whole commands and transactions, each with its time, its database and its writer.

use std::ops::Range;

use russet_format::rdb::{Decoder, Item};
use russet_protocol::{Holdings, LogNote, Writer};
use russet_resp::{Limits, RequestParser, key_slot, parse_integer};

use crate::{
    Archive, Error, Result, Source, Time,
    format::{Position, layout},
    records::Records,
};

/// What a unit of the log is.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// One write, or all those of a transaction or a script.
    Writes,
    /// The shard's slots have changed. These are the ones that it had.
    Slots { before: Option<Holdings> },
    /// The server was refusing clients' writes.
    ReadOnly,
}

/// Who made a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author<'a> {
    /// The log does not say, as a stock server's never does.
    Unknown,
    /// An expiry, an eviction or a move of slots.
    Server,
    Client(Writer<'a>),
}

/// A write of the last unit. `db` is `None` where the log that was read has not yet said.
#[derive(Clone, Copy)]
pub struct Logged<'a> {
    pub db: Option<u32>,
    unit: &'a [u8],
    words: &'a [Range<usize>],
}

impl<'a> Logged<'a> {
    pub fn words(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let unit = self.unit;
        self.words.iter().map(move |word| &unit[word.clone()])
    }

    #[inline]
    pub fn is(&self, name: &str) -> bool {
        self.unit[self.words[0].clone()].eq_ignore_ascii_case(name.as_bytes())
    }
}

/// What earlier units say of later ones.
#[derive(Default)]
struct Context {
    db: Option<u32>,
    holdings: Option<Holdings>,
    /// The last note of a writer, and the second for which it holds.
    writer_note: Vec<u8>,
    writer_second: Option<u64>,
    is_eviction_next: bool,
}

/// A log that comes from a server, and is given to [`Units::feed`].
pub struct Fed;

pub struct Units<R = Records> {
    shard: String,
    records: R,
    parser: RequestParser,
    buffer: Vec<u8>,
    /// Where in `buffer` the unit starts that is being read, and how much of it is whole commands.
    start: usize,
    scanned: usize,
    in_transaction: bool,
    /// The unit's writes: each with its database and its part of `words`, which are counted from `start`.
    writes: Vec<(Option<u32>, Range<usize>)>,
    words: Vec<Range<usize>>,
    is_eviction: bool,
    /// Of `start`, once any of the log has been read.
    position: Option<Position>,
    /// That of the last bytes in `buffer`.
    time: Time,
    is_exhausted: bool,
    context: Context,
}

impl Units {
    /// The log that follows a source's snapshot.
    pub async fn of_source(archive: &Archive, history: &str, source: &Source) -> Result<Self> {
        let snapshot = &source.snapshot;
        let db = selected_db(archive, &(layout::snapshots(history, &snapshot.shard) + &snapshot.file)).await?;
        let holdings = snapshot.cluster.as_ref().and_then(|cluster| cluster.holdings.clone());
        let records = Records::new(archive, layout::log(history, &snapshot.shard), source.log.clone());
        let mut units = Self::new(&snapshot.shard, records, Some(db), holdings);
        units.place_at(snapshot.position, snapshot.time);
        Ok(units)
    }

    /// Says where the log that comes next begins, which must be between two units.
    pub fn place_at(&mut self, position: Position, time: Time) {
        self.buffer.clear();
        self.parser = RequestParser::default();
        self.start = 0;
        self.scanned = 0;
        self.in_transaction = false;
        self.position = Some(position);
        self.time = time;
    }

    /// `records` must start at [`Self::end`].
    pub fn go_on(&mut self, records: Records) {
        self.place_at(self.end(), self.time);
        self.records = records;
        self.is_exhausted = false;
    }

    /// `None` at the end, and before a unit that is later than `limit`.
    pub async fn next(&mut self, limit: Time) -> Result<Option<Step>> {
        loop {
            match self.next_in_buffer() {
                Ok(Some(step)) => return Ok(Some(step)),
                Ok(None) => {}
                Err(fault) => {
                    self.records.verify().await?;
                    return Err(self.not_commands(&fault));
                }
            }
            let record = self.records.peek().await?;
            self.is_exhausted = record.is_none();
            let Some((time, position)) = record.filter(|(time, _)| *time <= limit) else { return Ok(None) };
            self.buffer.drain(..std::mem::take(&mut self.start));
            if self.buffer.is_empty() {
                // After a hole or a fork, what was last said is not of this log.
                if self.position.is_some_and(|expected| expected.offset != position.offset) {
                    self.context = Context::default();
                }
                self.position = Some(position);
            }
            self.time = time;
            self.buffer.extend_from_slice(self.records.take(u64::MAX));
        }
    }

    /// Reads the present segment to its end, which alone proves that what it gave was sound.
    pub async fn verify(&mut self) -> Result<()> {
        self.records.verify().await
    }

    /// Whether [`Self::next`] last found the end, and not its limit.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }
}

impl Units<Fed> {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(bytes);
    }

    /// `None` until more is fed.
    pub fn next_fed(&mut self) -> Result<Option<Step>> {
        self.next_in_buffer().map_err(|fault| self.not_commands(&fault))
    }
}

impl<R> Units<R> {
    pub fn new(shard: &str, records: R, db: Option<u32>, holdings: Option<Holdings>) -> Self {
        Self {
            shard: shard.into(),
            records,
            parser: RequestParser::default(),
            buffer: Vec::new(),
            start: 0,
            scanned: 0,
            in_transaction: false,
            writes: Vec::new(),
            words: Vec::new(),
            is_eviction: false,
            position: None,
            time: Time(0),
            is_exhausted: false,
            context: Context { db, holdings, ..Context::default() },
        }
    }

    fn next_in_buffer(&mut self) -> std::result::Result<Option<Step>, String> {
        loop {
            if !self.in_transaction {
                self.pass_unit();
            }
            let rest = &self.buffer[self.start + self.scanned..];
            match rest.first() {
                None => return Ok(None),
                Some(b'*') => {}
                Some(_) => return Err("a command must be an array".into()),
            }
            let Some(length) = self.parser.parse(rest, &Limits::LOG).map_err(|fault| fault.to_string())? else {
                return Ok(None);
            };
            let unit_address = self.buffer[self.start..].as_ptr().addr();
            let first_word = self.words.len();
            self.words.extend(self.parser.arguments(rest).map(|word| {
                let start = word.as_ptr().addr() - unit_address;
                start..start + word.len()
            }));
            self.scanned += length;
            let step = self.read_command(first_word);
            if !self.in_transaction && !self.writes.is_empty() {
                self.is_eviction = std::mem::take(&mut self.context.is_eviction_next);
                return Ok(Some(Step::Writes));
            }
            if step.is_some() && !self.in_transaction {
                return Ok(step);
            }
        }
    }

    #[inline]
    fn pass_unit(&mut self) {
        let length = std::mem::take(&mut self.scanned);
        self.start += length;
        if let Some(position) = &mut self.position {
            position.offset += length as u64;
        }
        self.writes.clear();
        self.words.clear();
    }

    /// Takes in the command whose words begin at this index.
    #[inline]
    fn read_command(&mut self, first_word: usize) -> Option<Step> {
        let unit = &self.buffer[self.start..];
        let word = |index: usize| self.words.get(first_word + index).map(|word| &unit[word.clone()]);
        let name = word(0)?;
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        if is("ping") {
            return self.context.read_note(word(1)?, self.time);
        } else if is("select") {
            self.context.db = word(1).and_then(|db| parse_integer(db)?.try_into().ok());
        } else if is("multi") || is("exec") {
            self.in_transaction = is("multi");
        } else if !is("replconf") {
            self.writes.push((self.context.db, first_word..self.words.len()));
        }
        None
    }

    fn not_commands(&self, fault: &str) -> Error {
        Error::Restore(format!("the log of shard {} is not commands: {fault}", self.shard))
    }
}

/// The last unit.
impl<R> Units<R> {
    #[inline]
    pub fn writes(&self) -> impl Iterator<Item = Logged<'_>> {
        let unit = &self.buffer[self.start..];
        self.writes.iter().map(move |(db, words)| Logged { db: *db, unit, words: &self.words[words.clone()] })
    }

    pub fn position(&self) -> Position {
        self.position.unwrap_or_default()
    }

    /// Where the log goes on.
    pub fn end(&self) -> Position {
        let Position { id, offset } = self.position();
        Position { id, offset: if self.in_transaction { offset } else { offset + self.scanned as u64 } }
    }

    pub fn time(&self) -> Time {
        self.time
    }

    pub fn author(&self) -> Author<'_> {
        match LogNote::parse(&self.context.writer_note) {
            _ if self.context.writer_second != Some(self.time.0 / 1000) => Author::Unknown,
            Some(LogNote::Writer(writer)) => writer.map_or(Author::Server, Author::Client),
            _ => Author::Unknown,
        }
    }

    pub fn is_eviction(&self) -> bool {
        self.is_eviction
    }

    /// `None` outside a cluster, and for a stock one.
    pub fn holdings(&self) -> Option<&Holdings> {
        self.context.holdings.as_ref()
    }

    /// The epoch in which the shard got a key's slot, or 0 where the log does not say. `None` if it lacks that slot,
    /// so that the key is only on its way here.
    pub fn epoch_of(&self, key: &[u8]) -> Option<u64> {
        self.holdings().map_or(Some(0), |holdings| holdings.epoch_of(key_slot(key)))
    }
}

impl Context {
    #[inline]
    fn read_note(&mut self, text: &[u8], time: Time) -> Option<Step> {
        // Most are time marks, and a record has its time.
        if text.first()?.is_ascii_digit() {
            return None;
        }
        match LogNote::parse(text)? {
            LogNote::Holdings(holdings) => return Some(Step::Slots { before: self.holdings.replace(holdings) }),
            LogNote::ReadOnly => return Some(Step::ReadOnly),
            LogNote::Evicted => self.is_eviction_next = true,
            LogNote::Writer(_) => {
                text.clone_into(&mut self.writer_note);
                self.writer_second = Some(time.0 / 1000);
            }
            _ => {}
        }
        None
    }
}

/// The database in which the log after a snapshot starts. A replica's log does not select it again.
async fn selected_db(archive: &Archive, snapshot: &str) -> Result<u32> {
    let mut reader = archive.read_object(snapshot).await?;
    let mut decoder = Decoder::new();
    while reader.fill().await? {
        decoder.feed(reader.next(u64::MAX));
        while let Some(item) = decoder.next_item().map_err(|fault| reader.damaged(fault))? {
            match item {
                Item::Aux { name, value } if *name == *b"repl-stream-db" => {
                    return Ok(parse_integer(&value).and_then(|db| db.try_into().ok()).unwrap_or(0));
                }
                Item::Aux { .. } => {}
                _ => return Ok(0),
            }
        }
    }
    Ok(0)
}

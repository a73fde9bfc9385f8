//! Decodes an RDB file as its bytes arrive.

use super::{
    Checksum, Dialect, Problem, RdbError, Reader, Stop, Templates,
    codes::{ACTIVE_TIMES, PRODUCERS, kind, opcode},
    read_stream::read_producers,
    read_value,
    skim::Skimmer,
};
use crate::{Bytes, Producers, Value};

/// The name of the [`Item::Aux`] that stands for a module's own data, such as an index definition, which is
/// skipped. Its value is the module type's name. A module whose data is empty gives no item.
pub const MODULE_AUX: &[u8] = b"module-aux";
/// The same for a key of a module's type, from [`Decoder::passing_over_modules`].
pub const MODULE_KEY: &[u8] = b"module-key";

/// Whether bytes after a file's end are the mark of a replica's transfer, or its start. `redis-cli --rdb -` leaves it.
pub fn may_be_end_mark(bytes: &[u8]) -> bool {
    bytes.len() <= 40 && bytes.iter().all(u8::is_ascii_hexdigit)
}

/// A buffer that a huge value has stretched past this size is given back.
const KEPT_CAPACITY: usize = 4 << 20;
const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Item<'a> {
    Aux {
        name: Bytes<'a>,
        value: Bytes<'a>,
    },
    /// A function library's source code.
    Function(Bytes<'a>),
    /// How many keys the file says that a database has.
    Size {
        db: u32,
        keys: u64,
    },
    /// A key whose collection is empty is skipped, as Redis skips it.
    Key {
        db: u32,
        key: Bytes<'a>,
        /// Unix milliseconds.
        expires_at: Option<u64>,
        /// Seconds since its last use.
        idle: Option<u64>,
        frequency: Option<u8>,
        value: Value<'a>,
    },
    /// The end, with the checksum verified.
    End,
}

#[derive(Debug, Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// Where the next record begins in `buffer`.
    position: usize,
    /// The count and checksum of the bytes dropped from the front of `buffer`.
    dropped: u64,
    checksum: Checksum,
    /// Present while the next record is known to be incomplete.
    skimmer: Option<Skimmer>,
    context: Context,
    input_ended: bool,
    finished: bool,
}

/// What earlier records say about later ones.
#[derive(Debug, Default)]
struct Context {
    header: Option<(u16, Dialect)>,
    db: u32,
    expires_at: Option<u64>,
    idle: Option<u64>,
    frequency: Option<u8>,
    active_times: Option<String>,
    producers: Option<Producers<'static>>,
    templates: Templates,
    passes_over_modules: bool,
}

impl Decoder {
    pub fn new() -> Self {
        Self::default()
    }

    /// One that names each key of a type that Russet lacks, and goes on.
    pub fn passing_over_modules() -> Self {
        Self { context: Context { passes_over_modules: true, ..Context::default() }, ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if self.position > 0 && self.position >= self.buffer.len() / 2 {
            self.checksum.update(&self.buffer[..self.position]);
            self.buffer.drain(..self.position);
            self.buffer.shrink_to(KEPT_CAPACITY.max(2 * (self.buffer.len() + bytes.len())));
            self.dropped += std::mem::take(&mut self.position) as u64;
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// From now on, needing more input is an error.
    pub fn end_of_input(&mut self) {
        self.input_ended = true;
    }

    /// Whether [`Item::End`] has been returned.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Once finished, the bytes that were fed after the end.
    pub fn remainder(&self) -> &[u8] {
        if self.finished { &self.buffer[self.position..] } else { &[] }
    }

    /// The count of bytes decoded.
    pub fn offset(&self) -> u64 {
        self.dropped + self.position as u64
    }

    /// `None` when the next item needs more input, and after the end.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, RdbError> {
        while !self.finished {
            let record = &self.buffer[self.position..];
            let offset = self.offset();
            let mut input = Reader { rest: record };
            let ready = self.input_ended || self.skimmer.as_mut().is_none_or(|skimmer| skimmer.is_ready(record));
            if !ready {
                break;
            }
            self.skimmer = None;
            let outcome = match self.context.header {
                None => self.context.read_header(&mut input).map(|()| None),
                Some((version, _)) if record.first() == Some(&opcode::END) => {
                    read_end(&mut input, version, &self.checksum, &self.buffer[..=self.position]).map(Some)
                }
                Some((_, dialect)) => self.context.read_record(&mut input, dialect),
            };
            match outcome {
                Ok(item) => {
                    self.position += record.len() - input.rest.len();
                    self.finished = matches!(item, Some(Item::End));
                    if item.is_some() {
                        return Ok(item);
                    }
                }
                Err(Stop::Failed(problem)) => return Err(RdbError { offset, problem }),
                Err(Stop::NeedsInput) if self.input_ended => {
                    return Err(RdbError { offset, problem: Problem::Truncated });
                }
                Err(Stop::NeedsInput) => {
                    self.skimmer = self.context.header.and(record.first().copied()).map(Skimmer::new);
                    break;
                }
            }
        }
        Ok(None)
    }
}

fn read_end(input: &mut Reader<'_>, version: u16, earlier: &Checksum, last: &[u8]) -> Result<Item<'static>, Stop> {
    input.byte()?;
    if version >= FIRST_VERSION_WITH_CHECKSUM {
        let stored = u64::from_le_bytes(input.array()?);
        let mut checksum = earlier.clone();
        checksum.update(last);
        // `rdbchecksum no` stores zero.
        if stored != 0 && stored != checksum.value() {
            return Err(Problem::Checksum { stored, computed: checksum.value() }.into());
        }
    }
    Ok(Item::End)
}

/// Returns whether there was any. A module that has nothing to keep writes only counts of zero.
fn skip_module_data(input: &mut Reader<'_>) -> Result<bool, Stop> {
    // The first item says whether the data comes before the keys or after them.
    if !input.skip_module_item()? {
        return Ok(false);
    }
    let mut has_data = false;
    loop {
        let is_zero = matches!(input.rest, [1 | 2, 0, ..]);
        if !input.skip_module_item()? {
            return Ok(has_data);
        }
        has_data |= !is_zero;
    }
}

impl Context {
    fn read_header(&mut self, input: &mut Reader<'_>) -> Result<(), Stop> {
        let header: [u8; 9] = input.array()?;
        let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
        let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).ok_or(Problem::NotRdb)?;
        self.header = Some((version, Dialect::of_version(version).ok_or(Problem::Version(version))?));
        Ok(())
    }

    /// Changes `self` only once the record is whole.
    fn read_record<'a>(&mut self, input: &mut Reader<'a>, dialect: Dialect) -> Result<Option<Item<'a>>, Stop> {
        match input.byte()? {
            opcode::AUX => match (input.string()?, input.string()?) {
                (name, times) if name == ACTIVE_TIMES => self.active_times = String::from_utf8(times.into()).ok(),
                (name, stored) if name == PRODUCERS => {
                    let producers = read_producers(&mut Reader { rest: &stored });
                    self.producers = Some(producers.map_err(|_| Problem::Damaged("stream's producers"))?);
                }
                (name, value) => return Ok(Some(Item::Aux { name, value })),
            },
            opcode::FUNCTION => return Ok(Some(Item::Function(input.string()?))),
            opcode::MODULE_AUX => {
                let module = input.module_name()?;
                if skip_module_data(input)? {
                    return Ok(Some(Item::Aux { name: MODULE_AUX.into(), value: module.into_bytes().into() }));
                }
            }
            opcode::SELECT_DB => {
                self.db = input.length()?.try_into().map_err(|_| Problem::Damaged("database number"))?
            }
            opcode::EXPIRY_MS => self.expires_at = Some(input.time()?.max(0) as u64),
            opcode::EXPIRY_SECONDS => self.expires_at = Some(u64::from(u32::from_le_bytes(input.array()?)) * 1000),
            opcode::IDLE => self.idle = Some(input.length()?),
            opcode::FREQUENCY => self.frequency = Some(input.byte()?),
            opcode::RESIZE_DB => {
                let (keys, _expiring) = (input.length()?, input.length()?);
                return Ok(Some(Item::Size { db: self.db, keys }));
            }
            opcode::HASH_TEMPLATE if dialect == Dialect::Redis => self.templates.read_one(input)?,
            opcode::SLOT_INFO => _ = (input.length()?, input.length()?, input.length()?),
            opcode::KEY_META_OR_SLOT_IMPORT if dialect == Dialect::Valkey => {
                input.stored_string()?;
                input.many(|input| input.length().and_then(|_| input.length()).map(drop))?;
            }
            opcode::KEY_META_OR_SLOT_IMPORT => return Err(Problem::Unsupported("a module's key metadata").into()),
            type_byte => {
                let key = input.string()?;
                let mut value = match read_value(input, type_byte, dialect, &self.templates) {
                    Err(Stop::Failed(Problem::Module(name)))
                        if self.passes_over_modules && type_byte == kind::MODULE_2 =>
                    {
                        while input.skip_module_item()? {}
                        (self.expires_at, self.idle, self.frequency) = (None, None, None);
                        return Ok(Some(Item::Aux { name: MODULE_KEY.into(), value: name.into_bytes().into() }));
                    }
                    other => other?,
                };
                if let (Some(times), Value::Stream(stream)) = (self.active_times.take(), &mut value) {
                    let consumers = stream.metadata.groups.iter_mut().flat_map(|group| &mut group.consumers);
                    consumers.zip(times.split(',')).for_each(|(consumer, time)| consumer.active_at = time.parse().ok());
                }
                if let (Some(producers), Value::Stream(stream)) = (self.producers.take(), &mut value) {
                    stream.metadata.producers = Some(producers);
                }
                let (expires_at, idle, frequency) = (self.expires_at.take(), self.idle.take(), self.frequency.take());
                if !value.is_void() {
                    return Ok(Some(Item::Key { db: self.db, key, expires_at, idle, frequency, value }));
                }
            }
        }
        Ok(None)
    }
}

//! Finds the end of a record that arrives in pieces. It resumes where it stopped, so that a huge value is
//! decoded once it is whole and not once per piece.

use super::{
    Reader, Stop, array,
    codes::{kind, opcode},
};
use Part::{ArrayItem, ArrayItems, Length, Many, ModuleData, Raw, Sequence, Text, TextDouble};

#[derive(Debug)]
enum Part {
    Length,
    Text,
    TextDouble,
    Raw(u64),
    /// A count, then these parts that many times.
    Many(&'static [Part]),
    Sequence(&'static [Part]),
    ModuleData,
    /// An array's head, then its items.
    ArrayItems,
    ArrayItem,
}

const ID: Part = Sequence(&[Length, Length]);
const RAW_IDS: Part = Many(&[Raw(16)]);
const NODES: Part = Sequence(&[Many(&[Text, Text]), Length, ID]);
const COUNTERS: Part = Sequence(&[ID, ID, Length]);
const PENDING: Part = Many(&[Raw(24), Length]);
const CONSUMERS_1: Part = Many(&[Text, Raw(8), RAW_IDS]);
const GROUP_3: Part = Sequence(&[Text, ID, Length, PENDING, Many(&[Text, Raw(16), RAW_IDS])]);
const PRODUCERS: Part = Sequence(&[Length, Length, Many(&[Text, Many(&[Text, ID])]), Length, Length]);

/// What follows a record's first byte, for the records that can have many parts. Any other record is cheap to retry.
fn grammar(first: u8) -> &'static [Part] {
    match first {
        kind::STRING | opcode::AUX => &[Text, Text],
        kind::HASH_ZIPMAP..=kind::HASH_ZIPLIST | kind::HASH_LISTPACK | kind::ZSET_LISTPACK | kind::SET_LISTPACK => {
            &[Text, Text]
        }
        kind::LIST | kind::SET | kind::LIST_QUICKLIST_1 => &[Text, Many(&[Text])],
        kind::LIST_QUICKLIST_2 => &[Text, Many(&[Length, Text])],
        kind::ZSET_TEXT_SCORES => &[Text, Many(&[Text, TextDouble])],
        kind::ZSET => &[Text, Many(&[Text, Raw(8)])],
        kind::HASH => &[Text, Many(&[Text, Text])],
        kind::VALKEY_HASH_EXPIRING => &[Text, Many(&[Text, Text, Raw(8)])],
        kind::HASH_EXPIRING => &[Text, Raw(8), Many(&[Length, Text, Text])],
        kind::HASH_LISTPACK_EXPIRING => &[Text, Raw(8), Text],
        kind::STREAM_1 => &[Text, NODES, Many(&[Text, ID, PENDING, CONSUMERS_1])],
        kind::STREAM_2 => &[Text, NODES, COUNTERS, Many(&[Text, ID, Length, PENDING, CONSUMERS_1])],
        kind::STREAM_3 => &[Text, NODES, COUNTERS, Many(&[GROUP_3])],
        kind::STREAM_4 => &[Text, NODES, COUNTERS, Many(&[GROUP_3]), PRODUCERS],
        kind::STREAM_5 => &[Text, NODES, COUNTERS, Many(&[GROUP_3, RAW_IDS]), PRODUCERS],
        kind::ARRAY => &[Text, ArrayItems],
        kind::HASH_TEMPLATE_LISTPACK_BY_ID => &[Text, Text],
        opcode::HASH_TEMPLATE => &[Length, Many(&[Text])],
        kind::MODULE_2 => &[Text, Length, ModuleData],
        opcode::MODULE_AUX => &[Length, ModuleData],
        opcode::KEY_META_OR_SLOT_IMPORT => &[Text, Many(&[Length, Length])],
        _ => &[],
    }
}

#[derive(Debug)]
pub struct Skimmer {
    /// Bytes of the record already passed.
    passed: usize,
    levels: Vec<Level>,
}

#[derive(Debug)]
struct Level {
    parts: &'static [Part],
    next: usize,
    rounds: u64,
}

impl Skimmer {
    pub fn new(first: u8) -> Self {
        Self { passed: 1, levels: vec![Level { parts: grammar(first), next: 0, rounds: 1 }] }
    }

    /// Whether decoding `record` would get further than a request for more input.
    pub fn is_ready(&mut self, record: &[u8]) -> bool {
        !matches!(self.advance(record), Err(Stop::NeedsInput))
    }

    fn advance(&mut self, record: &[u8]) -> Result<(), Stop> {
        let mut input = Reader { rest: record.get(self.passed..).ok_or(Stop::NeedsInput)? };
        while let Some(level) = self.levels.last_mut() {
            if level.rounds == 0 {
                self.levels.pop();
                continue;
            }
            let mut inner = None;
            let mut repeat = false;
            match level.parts.get(level.next) {
                None => {
                    (level.next, level.rounds) = (0, level.rounds - 1);
                    continue;
                }
                Some(Length) => _ = input.length()?,
                Some(Text) => _ = input.stored_string()?,
                Some(TextDouble) => _ = input.text_double()?,
                Some(Raw(size)) => _ = input.take(*size)?,
                Some(Many(parts)) => inner = Some(Level { parts, next: 0, rounds: input.length()? }),
                Some(Sequence(parts)) => inner = Some(Level { parts, next: 0, rounds: 1 }),
                Some(ArrayItems) => {
                    inner =
                        Some(Level { parts: &[Length, ArrayItem], next: 0, rounds: array::read_head(&mut input)?.0 })
                }
                Some(ArrayItem) => _ = array::read_item(&mut input)?,
                Some(ModuleData) => repeat = input.skip_module_item()?,
            }
            level.next += usize::from(!repeat);
            self.levels.extend(inner);
            self.passed = record.len() - input.rest.len();
        }
        Ok(())
    }
}

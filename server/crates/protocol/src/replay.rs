//! `REPLAY`, with which a restore rebuilds data in a server. `docs/managed-nodes.md` describes each step.

use crate::arguments::{CommandError, is, slots};
use russet_resp::{SlotSet, parse_integer};
use std::{borrow::Cow, str::FromStr};

#[derive(Clone, Debug, PartialEq)]
pub enum ReplayCommand<'a> {
    Begin,
    /// Starts one source shard, of which all keys are kept unless it has a filter.
    Source(Option<SlotFilter>),
    /// The next piece of the source's snapshot.
    Snapshot(&'a [u8]),
    /// The next piece of its log.
    Log(&'a [u8]),
    /// Leaves out the next write.
    Skip {
        /// With `None`, the choice of the last skip stands.
        side: Option<Side>,
        /// A removal in a log with no notes may be an eviction.
        may_evict: bool,
    },
    /// Keeps the data so far under this label, should the connection close.
    Keep(&'a [u8]),
    /// Takes over the replay that was kept under this label. The reply says whether there was one.
    Resume(&'a [u8]),
    /// Of the source's snapshot, loads this key alone.
    Only(&'a [u8]),
    /// Drops the write that the log has ended inside, and says how many bytes that was.
    DropTail,
    /// Gives a key as it is so far, from one database or from each that has it.
    Peek {
        key: &'a [u8],
        db: Option<u32>,
    },
    /// Gives some keys of the first database, from this one on, that has any.
    Scan {
        db: u32,
        cursor: u64,
    },
    End(ReplayEnd<'a>),
    /// Gives the id and the words of a client that waits in `RUSSET TIME`, or null.
    Asked,
    /// Ends that wait with a text, or with an error.
    Answer {
        client: u64,
        reply: Result<&'a [u8], &'a [u8]>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SlotFilter {
    pub slots: SlotSet,
    /// The log must not have given any of them away by its end.
    pub are_held: bool,
}

/// Which value a key gets when its true one, without the skipped writes, cannot be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// As it was just before the write that is in doubt.
    Earlier,
    /// As it really became, with the skipped writes.
    Later,
}

/// What is done to the data at the end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplayEnd<'a> {
    /// Only keys that match one of these stay. With none, every key does.
    pub patterns: Vec<&'a [u8]>,
    /// Milliseconds to add to every expiry time.
    pub shift: Option<u64>,
    /// The reply says which database the log ended in.
    pub tells_db: bool,
    /// The data's clock stops at this time, what had expired by then goes, and writes are refused.
    pub frozen_at: Option<u64>,
}

impl<'a> ReplayCommand<'a> {
    /// A piece of data is borrowed, as it may be large.
    pub fn words(&self) -> Vec<Cow<'a, [u8]>> {
        let keyword = |word: &'static str| Cow::Borrowed(word.as_bytes());
        let number = |number: u64| Cow::Owned(number.to_string().into_bytes());
        let mut words = vec![keyword("REPLAY")];
        match self {
            Self::Begin => words.push(keyword("BEGIN")),
            Self::Source(None) => words.push(keyword("SOURCE")),
            Self::Source(Some(filter)) => {
                words.extend([keyword("SOURCE"), filter.slots.to_string().into_bytes().into()]);
                if filter.are_held {
                    words.push(keyword("HELD"));
                }
            }
            Self::Snapshot(piece) => words.extend([keyword("RDB"), Cow::Borrowed(*piece)]),
            Self::Log(piece) => words.extend([keyword("LOG"), Cow::Borrowed(*piece)]),
            Self::Skip { side, may_evict } => {
                words.push(keyword("SKIP"));
                match side {
                    Some(Side::Earlier) => words.push(keyword("EARLIER")),
                    Some(Side::Later) => words.push(keyword("LATER")),
                    None => {}
                }
                if *may_evict {
                    words.push(keyword("EVICTIONS"));
                }
            }
            Self::Keep(label) => words.extend([keyword("KEEP"), Cow::Borrowed(*label)]),
            Self::Resume(label) => words.extend([keyword("RESUME"), Cow::Borrowed(*label)]),
            Self::DropTail => words.push(keyword("DROPTAIL")),
            Self::Only(key) => words.extend([keyword("ONLY"), Cow::Borrowed(*key)]),
            Self::Peek { key, db } => {
                words.extend([keyword("PEEK"), Cow::Borrowed(*key)]);
                words.extend(db.map(|db| number(db.into())));
            }
            Self::Scan { db, cursor } => words.extend([keyword("SCAN"), number((*db).into()), number(*cursor)]),
            Self::Asked => words.push(keyword("ASKED")),
            Self::Answer { client, reply } => {
                let (Ok(text) | Err(text)) = *reply;
                let kind = keyword(if reply.is_ok() { "OK" } else { "ERR" });
                words.extend([keyword("ANSWER"), number(*client), kind, Cow::Borrowed(text)]);
            }
            Self::End(end) => {
                words.push(keyword("END"));
                for pattern in &end.patterns {
                    words.extend([keyword("MATCH"), Cow::Borrowed(*pattern)]);
                }
                if let Some(shift) = end.shift {
                    words.extend([keyword("SHIFT"), number(shift)]);
                }
                if let Some(time) = end.frozen_at {
                    words.extend([keyword("AT"), number(time)]);
                }
                if end.tells_db {
                    words.push(keyword("WITHDB"));
                }
            }
        }
        words
    }

    /// Reads a whole command, whose first word is `REPLAY`.
    pub fn parse(words: &[&'a [u8]]) -> Result<Self, CommandError> {
        let [_, name, arguments @ ..] = words else { return Err(CommandError::Subcommand) };
        match (&name.to_ascii_uppercase()[..], arguments) {
            (b"BEGIN", []) => Ok(Self::Begin),
            (b"SOURCE", _) => parse_filter(arguments).map(Self::Source),
            (b"RDB", [piece]) => Ok(Self::Snapshot(piece)),
            (b"LOG", [piece]) => Ok(Self::Log(piece)),
            (b"SKIP", _) => parse_skip(arguments),
            (b"KEEP", [label]) => Ok(Self::Keep(label)),
            (b"RESUME", [label]) => Ok(Self::Resume(label)),
            (b"DROPTAIL", []) => Ok(Self::DropTail),
            (b"ONLY", [key]) => Ok(Self::Only(key)),
            (b"PEEK", [key]) => Ok(Self::Peek { key, db: None }),
            (b"PEEK", [key, db]) => Ok(Self::Peek { key, db: Some(parse_number(db)?) }),
            (b"SCAN", [db, cursor]) => Ok(Self::Scan { db: parse_number(db)?, cursor: parse_number(cursor)? }),
            (b"ASKED", []) => Ok(Self::Asked),
            (b"ANSWER", [client, kind, text]) => {
                let reply = if is(kind, "OK") { Ok(*text) } else { Err(*text) };
                Ok(Self::Answer { client: parse_number(client)?, reply })
            }
            (b"END", _) => parse_end(arguments).map(Self::End),
            _ => Err(CommandError::Subcommand),
        }
    }
}

fn parse_number<T: FromStr>(word: &[u8]) -> Result<T, CommandError> {
    str::from_utf8(word).ok().and_then(|text| text.parse().ok()).ok_or(CommandError::NotInteger)
}

fn parse_filter(arguments: &[&[u8]]) -> Result<Option<SlotFilter>, CommandError> {
    match arguments {
        [] => Ok(None),
        [list] => Ok(Some(SlotFilter { slots: slots(list)?, are_held: false })),
        [list, option] if is(option, "HELD") => Ok(Some(SlotFilter { slots: slots(list)?, are_held: true })),
        _ => Err(CommandError::SourceSlots),
    }
}

fn parse_skip(options: &[&[u8]]) -> Result<ReplayCommand<'static>, CommandError> {
    let mut side = None;
    let mut may_evict = false;
    for option in options {
        match &option.to_ascii_uppercase()[..] {
            b"EARLIER" => side = Some(Side::Earlier),
            b"LATER" => side = Some(Side::Later),
            b"EVICTIONS" => may_evict = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(ReplayCommand::Skip { side, may_evict })
}

fn parse_end<'a>(options: &[&'a [u8]]) -> Result<ReplayEnd<'a>, CommandError> {
    let mut end = ReplayEnd::default();
    let mut options = options.iter().copied();
    while let Some(option) = options.next() {
        match &option.to_ascii_uppercase()[..] {
            b"MATCH" => end.patterns.push(options.next().ok_or(CommandError::Syntax)?),
            b"SHIFT" => {
                let millis = options.next().ok_or(CommandError::Syntax)?;
                let millis = parse_integer(millis).ok_or(CommandError::NotInteger)?;
                end.shift = Some(u64::try_from(millis).map_err(|_| CommandError::Syntax)?);
            }
            b"AT" => end.frozen_at = Some(parse_number(options.next().ok_or(CommandError::Syntax)?)?),
            b"WITHDB" => end.tells_db = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::split;

    #[test]
    fn commands_read_back() {
        let filter = |are_held| Some(SlotFilter { slots: (0..100).collect(), are_held });
        let shifted = ReplayEnd { patterns: vec![b"a*", b"b*"], shift: Some(1500), ..ReplayEnd::default() };
        let cases = [
            (ReplayCommand::Begin, "REPLAY BEGIN"),
            (ReplayCommand::Source(None), "REPLAY SOURCE"),
            (ReplayCommand::Source(filter(false)), "REPLAY SOURCE 0-99"),
            (ReplayCommand::Source(filter(true)), "REPLAY SOURCE 0-99 HELD"),
            (ReplayCommand::Snapshot(b"REDIS0011"), "REPLAY RDB REDIS0011"),
            (ReplayCommand::Log(b"*1\r\n"), "REPLAY LOG *1\r\n"),
            (ReplayCommand::Skip { side: None, may_evict: false }, "REPLAY SKIP"),
            (ReplayCommand::Skip { side: Some(Side::Earlier), may_evict: false }, "REPLAY SKIP EARLIER"),
            (ReplayCommand::Skip { side: Some(Side::Later), may_evict: true }, "REPLAY SKIP LATER EVICTIONS"),
            (ReplayCommand::Keep(b"first"), "REPLAY KEEP first"),
            (ReplayCommand::Resume(b"first"), "REPLAY RESUME first"),
            (ReplayCommand::DropTail, "REPLAY DROPTAIL"),
            (ReplayCommand::Only(b"k"), "REPLAY ONLY k"),
            (ReplayCommand::Peek { key: b"k", db: None }, "REPLAY PEEK k"),
            (ReplayCommand::Peek { key: b"k", db: Some(3) }, "REPLAY PEEK k 3"),
            (ReplayCommand::Scan { db: 1, cursor: 70 }, "REPLAY SCAN 1 70"),
            (ReplayCommand::Asked, "REPLAY ASKED"),
            (ReplayCommand::Answer { client: 4, reply: Ok(b"done") }, "REPLAY ANSWER 4 OK done"),
            (ReplayCommand::Answer { client: 4, reply: Err(b"no") }, "REPLAY ANSWER 4 ERR no"),
            (ReplayCommand::End(ReplayEnd { frozen_at: Some(9), ..ReplayEnd::default() }), "REPLAY END AT 9"),
            (ReplayCommand::End(ReplayEnd::default()), "REPLAY END"),
            (ReplayCommand::End(shifted), "REPLAY END MATCH a* MATCH b* SHIFT 1500"),
            (ReplayCommand::End(ReplayEnd { tells_db: true, ..ReplayEnd::default() }), "REPLAY END WITHDB"),
        ];
        for (command, line) in cases {
            assert_eq!(command.words(), split(line));
            assert_eq!(ReplayCommand::parse(&split(line)), Ok(command));
        }
    }

    #[test]
    fn malformed_commands_are_refused() {
        let cases = [
            ("replay", CommandError::Subcommand),
            ("replay log", CommandError::Subcommand),
            ("replay source 1 2", CommandError::SourceSlots),
            ("replay skip twice", CommandError::Syntax),
            ("replay end match", CommandError::Syntax),
            ("replay end shift -1", CommandError::Syntax),
            ("replay end shift soon", CommandError::NotInteger),
        ];
        for (line, error) in cases {
            assert_eq!(ReplayCommand::parse(&split(line)), Err(error), "{line}");
        }
    }
}

//! The arguments of data commands, a command to a line, on a key of every type.

use russet_commands::{
    Caller, Context, Effects, Handler, Limits,
    args::Args,
    data::FAMILIES,
    values::{RdbForm, dump},
};
use russet_resp::{Frame, Protocol, Reply, split_words};
use russet_store::{
    Entry, Event, Keyspace,
    stream::{NodeLimits, Retention},
};
use std::{collections::HashMap, sync::LazyLock};

const MOST_BYTES: usize = 1 << 16;
const NOW: u64 = 1_800_000_000_000;
/// A line for each type makes a key, and then uses it.
const USES: &str = include_str!("uses.txt");

static HANDLERS: LazyLock<HashMap<&str, Handler>> = LazyLock::new(|| {
    let commands = FAMILIES.iter().flat_map(|(_, commands)| *commands);
    commands.filter_map(|command| Some((command.signature.name, command.run?))).collect()
});

struct SmallClient;

impl Caller for SmallClient {
    fn is_log(&self) -> bool {
        false
    }

    fn is_script(&self) -> bool {
        false
    }

    fn can_wait(&self) -> bool {
        false
    }

    fn room(&self) -> usize {
        MOST_BYTES
    }

    fn may_read_any_key(&self, _: &Args) -> bool {
        true
    }
}

pub struct Data(Keyspace);

/// Each type's name, with the commands that make its key `k` and those that use it.
fn uses() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    USES.lines().map(|line| {
        let [kind, making, using] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        (kind, making, using)
    })
}

impl Data {
    fn new() -> Self {
        let mut db = Keyspace::new(1, false);
        db.now = NOW;
        Self(db)
    }

    /// With a key for each line of [`USES`], named by its number.
    pub fn filled() -> Self {
        let mut data = Self::new();
        for (number, (_, making, _)) in uses().enumerate() {
            assert!(data.run_all(format!("{making};RENAME k {number}").as_bytes()), "{making}");
        }
        data
    }

    pub fn dumps(&self) -> Vec<Vec<u8>> {
        (0..uses().count()).map(|number| dump(self.0.stored(number.to_string().as_bytes()).unwrap().value())).collect()
    }

    /// The entry's key must be `k`.
    pub fn try_commands_on(entry: Entry) {
        let kind = entry.value().kind().name();
        for (_, _, using) in uses().filter(|(name, ..)| *name == kind) {
            let mut data = Self::new();
            data.0.put(entry.clone(), Event::generic("restore"));
            data.run_all(using.as_bytes());
        }
    }

    /// Returns whether all succeeded.
    fn run_all(&mut self, lines: &[u8]) -> bool {
        let commands = lines.split(|byte| b";\n".contains(byte)).flat_map(split_words);
        commands.filter(|words| !self.run(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())).count() == 0
    }

    fn run(&mut self, args: &Args) -> bool {
        if args.is_empty() {
            return false;
        }
        let Ok(row) = russet_server::command_table().resolve(args) else { return false };
        let Some(handler) = HANDLERS.get(row.name) else { return false };
        row.find_keys(args);
        let limits = Limits {
            max_bulk_length: MOST_BYTES,
            max_output: MOST_BYTES,
            hll_sparse_bytes: 100,
            stream_node: NodeLimits { entries: 3, bytes: 4096 },
            producer_retention: Retention { seconds: 100, most_ids: 3 },
            is_cluster: false,
            rdb_form: RdbForm::Redis,
            bloom_form: RdbForm::Redis,
        };
        let mut reply = Reply::after(Vec::new(), Protocol::Resp3);
        let mut effects = Effects::default();
        effects.set_logging(true);
        let mut context = Context::new(&mut self.0, &mut reply, &mut effects, &limits, &SmallClient);
        let outcome = handler(&mut context, args);
        let is_whole = context.finish().is_none() && reply.bytes.len() < MOST_BYTES;
        if outcome.is_ok() && is_whole {
            let length = Frame::parse(&reply.bytes).map(|frame| frame.map(|(_, length)| length));
            assert_eq!(length.ok().flatten(), Some(reply.bytes.len()), "a command gives one whole reply");
        }
        outcome.is_ok()
    }
}

pub fn run(input: &[u8]) -> bool {
    let mut data = Data::new();
    let is_sound = data.run_all(input);
    if let Some(entry) = data.0.stored(b"k") {
        russet_format::dump::decode(&dump(entry.value())).expect("what is saved can be read");
    }
    is_sound
}

pub fn seeds() -> Vec<Vec<u8>> {
    uses().flat_map(|(_, making, using)| using.split(';').map(move |one| format!("{making};{one}").into())).collect()
}

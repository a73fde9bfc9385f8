//! CLUSTERSCAN, which goes through all of a cluster's keys. Its cursor has the hash tag of a slot, so clients route it
//! as they would a key.

use super::guards::cluster;
use crate::node::parts::{Handler, Parts};
use russet_commands::{
    Error, Outcome,
    args::{ArgList, Args, Options, is, text},
    commands,
    data::Scan,
    error, require,
};
use russet_resp::{SLOT_COUNT, key_slot, parse_integer};
use std::sync::LazyLock;

commands! {
    Handler:
    "clusterscan", -2, [READONLY KEYSPACE], [key(1, NOT_KEY | VARIABLE_FLAGS)], "special >special" => cluster_scan;
}

/// For each slot, a number whose digits hash to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut tags = vec![0; SLOT_COUNT];
    let mut missing = SLOT_COUNT;
    for number in 1..u32::MAX {
        let slot = usize::from(key_slot(number.to_string().as_bytes()));
        missing -= usize::from(std::mem::replace(&mut tags[slot], number) == 0);
        if missing == 0 {
            break;
        }
    }
    tags
});

/// Names this process, as a place within a slot means nothing to another.
static PROCESS: LazyLock<u32> = LazyLock::new(|| fastrand::u32(1..));

/// `PROCESS-{TAG}-PLACE`
#[derive(Clone, Copy)]
struct Cursor {
    slot: u16,
    place: u64,
}

impl Cursor {
    fn parse(arg: &[u8]) -> Option<Self> {
        let given = text(arg);
        let (process, rest) = given.split_once("-{")?;
        let place = rest.split_once("}-")?.1.parse().ok()?;
        Some(Self { slot: key_slot(arg), place: if process.parse() == Ok(*PROCESS) { place } else { 0 } })
    }

    fn spelt(self) -> String {
        let process = if self.place == 0 { 0 } else { *PROCESS };
        format!("{process}-{{{}}}-{}", TAGS[usize::from(self.slot)], self.place)
    }
}

/// The slot that SLOT names, and the options that SCAN has too.
fn split_options<'a>(args: &Args<'a>) -> Outcome<(Option<u16>, ArgList<'a>)> {
    let (mut slot, mut rest) = (None, ArgList::new());
    let mut options = Options(args);
    while let Ok(word) = options.value() {
        let value = options.value()?;
        if !is(word, "slot") {
            rest.extend([word, value]);
            continue;
        }
        let number = parse_integer(value).filter(|number| (0..SLOT_COUNT as i64).contains(number));
        slot = Some(number.ok_or_else(|| error!("ERR Invalid or out of range slot"))? as u16);
    }
    Ok((slot, rest))
}

fn cluster_scan(cx: &mut Parts, args: &Args) -> Outcome {
    let own = cluster(cx)?.routes.shard().clone();
    let (only, options) = split_options(&args[2..])?;
    let scan = Scan::parse(0, &options, None)?;
    let mut found = Vec::new();
    let mut next = Some(Cursor { slot: only.unwrap_or(0), place: 0 });
    let db = &cx.core.db;
    if args[1] != b"0" {
        let given = Cursor::parse(args[1]).ok_or(Error::fixed("ERR Invalid cursor"))?;
        require!(only.is_none_or(|slot| slot == given.slot), "ERR Cursor slot mismatch with SLOT argument");
        next = Some(given);
        let mut steps = scan.count().saturating_mul(10);
        while let Some(Cursor { slot, place }) =
            next.filter(|it| own.contains(it.slot) && found.len() < scan.count() && steps > 0)
        {
            next = match db.scan_slot(slot, place, |entry| found.push(entry)) {
                0 if only.is_some() || usize::from(slot) + 1 == SLOT_COUNT => None,
                0 => Some(Cursor { slot: slot + 1, place: 0 }),
                place => {
                    steps -= 1;
                    Some(Cursor { slot, place })
                }
            };
        }
    }
    found.retain(|entry| scan.admits(entry) && !db.is_due(entry.expires_at()));
    cx.core.reply.array(2);
    cx.core.reply.bulk(next.map_or("0".into(), Cursor::spelt));
    Ok(cx.core.reply.bulks(found.into_iter().map(|entry| entry.key())))
}

//! REPLAY: rebuilding data from an archive's snapshots and logs. `docs/managed-nodes.md` has the protocol.

use super::{loader::Loader, replay_end::Finish};
use crate::{
    args::{Args, integer_between, text},
    clients::ClientKey,
    cluster::Phase,
    engine::Engine,
    error::{Outcome, error, fail, require},
    replication::{LogReader, Unit},
    table::{Flags, Row, commands, container, help},
};
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};
use russet_store::ExpiryMode;

/// Conflicts past this many are only counted.
const MAX_LISTED: usize = 1000;

commands! {
    "replay", -2, [], [] => container;
    "replay|begin", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => begin;
    "replay|end", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, end);
    "replay|help", 2, [LOADING STALE], [] => help;
    "replay|log", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, log);
    "replay|rdb", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, snapshot);
    "replay|skip", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, skip);
    "replay|source", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, next_source);
}

pub struct Replay {
    client: ClientKey,
    source: Option<Source>,
    conflicts: Conflicts,
}

/// The writes that failed or changed nothing, because an earlier one was skipped.
#[derive(Default)]
struct Conflicts {
    count: usize,
    /// The command, its database, its first key and the reason.
    listed: Vec<(&'static str, usize, Vec<u8>, String)>,
}

struct Source {
    filter: Filter,
    loader: Loader,
    reader: LogReader,
    /// The log's database, once it has begun.
    db: Option<usize>,
    skips_next: bool,
    /// Whether a write was skipped, so that later ones may meet other data than they once did.
    has_diverged: bool,
}

struct Filter {
    slots: Option<SlotSet>,
    is_first: bool,
}

impl Engine {
    pub fn is_replaying_for(&self, client: ClientKey) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.client == client)
    }

    pub fn abandon_replay(&mut self) {
        self.replay = None;
        self.discard_data();
        self.phase = Phase::Fenced;
        self.refresh_modes();
    }
}

fn begin(cx: &mut Engine, _: &Args) -> Outcome {
    let is_open = matches!(cx.phase, Phase::Fenced | Phase::Replaying | Phase::Replayed) || cx.settings.replay_only;
    require!(
        is_open && !cx.reentered,
        "ERR REPLAY needs a fenced node or a replay-only server, and this one is {}",
        cx.phase.name()
    );
    cx.discard_data();
    cx.replay = Some(Replay { client: cx.current, source: None, conflicts: Conflicts::default() });
    cx.phase = Phase::Replaying;
    cx.refresh_modes();
    Ok(cx.reply.ok())
}

/// Runs one step of the current client's replay. A failure drops the data.
fn step(cx: &mut Engine, args: &Args, run: fn(&mut Engine, &mut Replay, &Args) -> Outcome) -> Outcome {
    let current = cx.current;
    let mut replay = cx
        .replay
        .take_if(|replay| replay.client == current)
        .ok_or_else(|| error!("ERR REPLAY BEGIN must come first, on this connection"))?;
    run(cx, &mut replay, args).inspect_err(|_| cx.abandon_replay())?;
    cx.replay = Some(replay).filter(|_| cx.phase == Phase::Replaying);
    Ok(())
}

fn next_source(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    require!(args.len() <= 3, "ERR the slots are one argument, such as 0-5460,6000");
    let slots = args.get(2).map(|slots| text(slots).parse()).transpose().map_err(|fault| error!("ERR {fault}"))?;
    let filter = Filter { slots, is_first: replay.source.is_none() };
    end_source(replay)?;
    let (loader, reader) = Default::default();
    replay.source = Some(Source { filter, loader, reader, db: None, skips_next: false, has_diverged: false });
    Ok(cx.reply.ok())
}

fn source(source: &mut Option<Source>) -> Outcome<&mut Source> {
    source.as_mut().ok_or_else(|| error!("ERR REPLAY SOURCE must come first"))
}

fn snapshot(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let Source { filter, loader, .. } = source(&mut replay.source)?;
    let wanted = |key: &[u8]| filter.slots.as_ref().is_none_or(|slots| slots.contains(key_slot(key)));
    loader.feed(cx, args[2], !filter.is_first, wanted).map_err(|fault| error!("ERR {fault:#}"))?;
    require!(loader.decoder.remainder().is_empty(), "ERR bytes follow the end of the snapshot");
    Ok(cx.reply.ok())
}

fn skip(cx: &mut Engine, replay: &mut Replay, _: &Args) -> Outcome {
    let source = source(&mut replay.source)?;
    require!(source.reader.pending().is_empty(), "ERR the position to skip is inside a command or a transaction");
    source.skips_next = true;
    Ok(cx.reply.ok())
}

fn log(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let Source { filter, loader, reader, db, skips_next, has_diverged } = source(&mut replay.source)?;
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    let db = db.get_or_insert_with(|| {
        cx.log.time = loader.origin.number("russet-time");
        loader.origin.number("repl-stream-db") as usize
    });
    reader.feed(args[2]);
    let (now, slots) = (cx.db.now, filter.slots.as_ref());
    let applied: Outcome = cx.applying_log(db, |cx| {
        while let Some(unit) =
            reader.look_ahead(cx).next_unit().map_err(|fault| error!("ERR the log is damaged: {fault}"))?
        {
            let Unit::Commands(commands) = unit else { continue };
            cx.db.now = if cx.log.time == 0 { now } else { cx.log.time };
            // The log has no DEL for a key that only the skip has kept.
            cx.db.expiry = if *has_diverged { ExpiryMode::Remove } else { ExpiryMode::Ignore };
            let mut writes = 0;
            cx.apply_unit(commands, |cx, row, args| {
                writes += 1;
                match *skips_next || !concerns(cx, row, args, slots)? {
                    true => Ok(()),
                    false if *has_diverged => Ok(replay.conflicts.run(cx, row, args, filter.is_first)),
                    false => run(cx, row, args, filter.is_first),
                }
            })?;
            require!(writes > 0 || !*skips_next, "ERR there is no write at the position to skip");
            *has_diverged |= std::mem::take(skips_next);
        }
        Ok(())
    });
    cx.db.now = now;
    applied.map(|()| cx.reply.ok())
}

/// Whether a write is to be run as it is. One that empties slots or databases is done here, for the kept slots alone.
fn concerns(cx: &mut Engine, row: &'static Row, args: &Args, slots: Option<&SlotSet>) -> Outcome<bool> {
    let doomed = match (row.name, slots) {
        ("trimslots", _) => slots.into_iter().fold(trimmed_slots(args)?, |trimmed, kept| trimmed.intersection(kept)),
        ("flushall" | "flushdb", Some(slots)) => slots.clone(),
        (_, None) => return Ok(true),
        (name, Some(slots)) => {
            let keys = row.find_keys(args);
            let inside = keys.iter().filter(|(index, _)| slots.contains(key_slot(args[*index]))).count();
            let spans = name == "swapdb" || (1..keys.len()).contains(&inside);
            require!(!spans, "ERR the logged command '{name}' spans slots that are restored apart");
            return Ok(inside == keys.len());
        }
    };
    let selected = cx.db.selected();
    let databases = if row.name == "flushdb" { selected..selected + 1 } else { 0..cx.db.database_count() };
    databases.for_each(|db| cx.db.flush_slots(db, &doomed));
    Ok(false)
}

/// From `TRIMSLOTS RANGES count first last...`.
fn trimmed_slots(args: &Args) -> Outcome<SlotSet> {
    let (mut slots, slot) = (SlotSet::default(), |arg| integer_between(arg, 0, SLOT_COUNT as i64 - 1));
    for range in args.get(3..).unwrap_or_default().chunks_exact(2) {
        (slot(range[0])?..=slot(range[1])?).for_each(|slot| slots.insert(slot as u16));
    }
    Ok(slots)
}

/// Every shard holds the same function libraries.
fn is_repeat(row: &Row, is_first: bool) -> bool {
    !is_first && row.name.starts_with("function|")
}

fn run(cx: &mut Engine, row: &'static Row, args: &Args, is_first: bool) -> Outcome {
    cx.call(row, args).or_else(|fault| {
        if is_repeat(row, is_first) { Ok(()) } else { fail!("ERR the logged command '{}' failed: {fault}", row.name) }
    })
}

impl Conflicts {
    /// A log holds only writes that changed something, so one that now changes nothing no longer applies.
    fn run(&mut self, cx: &mut Engine, row: &'static Row, args: &Args, is_first: bool) {
        let (changes, expiries) = (cx.db.dirty, cx.db.stats.expired_keys + cx.db.stats.expired_fields);
        let key = row.find_keys(args).first().map(|(index, _)| args[*index]).filter(|_| row.is(Flags::WRITE));
        let reason = match cx.call(row, args) {
            Err(fault) if !is_repeat(row, is_first) => fault.to_string(),
            Ok(()) if key.is_some() && cx.db.dirty == changes && !is_done_by_expiry(cx, row, expiries) => {
                "it no longer changes anything".into()
            }
            _ => return,
        };
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push((row.name, cx.db.selected(), key.unwrap_or_default().into(), reason));
        }
    }
}

/// The log records an expiry as a removal, which finds the key already due.
fn is_done_by_expiry(cx: &Engine, row: &Row, expiries_before: u64) -> bool {
    matches!(row.name, "del" | "unlink" | "hdel")
        && cx.db.stats.expired_keys + cx.db.stats.expired_fields > expiries_before
}

fn end_source(replay: &mut Replay) -> Outcome {
    let Some(Source { loader, reader, skips_next, .. }) = replay.source.take() else { return Ok(()) };
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    require!(reader.pending().is_empty(), "ERR the log ends inside a command or a transaction");
    require!(!skips_next, "ERR there is no write at the position to skip");
    Ok(())
}

fn end(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let finish = Finish::parse(&args[2..])?;
    end_source(replay)?;
    for mut db in 0..cx.db.database_count() {
        cx.applying_log(&mut db, |cx| finish.apply(&mut cx.db));
    }
    let (expired, filters) = cx.count_replayed();
    (cx.phase, cx.log.time) = (if cx.settings.replay_only { Phase::Serving } else { Phase::Replayed }, 0);
    cx.refresh_modes();
    cx.reply.map(5);
    cx.reply.field("keys").count(cx.db.key_count());
    cx.reply.field("expired").count(expired);
    cx.reply.field("filters").count(filters);
    cx.reply.field("conflicts").count(replay.conflicts.count);
    cx.reply.field("listed").array(replay.conflicts.listed.len());
    for (command, db, key, reason) in &replay.conflicts.listed {
        cx.reply.array(4);
        cx.reply.bulk(command);
        cx.reply.count(*db);
        cx.reply.bulk(key);
        cx.reply.bulk(reason);
    }
    Ok(())
}

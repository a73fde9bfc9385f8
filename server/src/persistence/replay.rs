//! REPLAY: rebuilding data from an archive's snapshots and logs. `docs/managed-nodes.md` has the protocol.

use super::{
    loader::Loader,
    replay_end::Finish,
    undo::{Conflict, Notes, Undo},
};
use crate::{
    allocator::used_memory,
    args::{Args, Options, integer_between, is, text},
    clients::ClientKey,
    cluster::{Phase, PhaseEvent},
    engine::Engine,
    error::{Error, Outcome, error, require},
    replication::{LogReader, Unit},
    table::{Row, commands, container, help},
};
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};

/// Conflicts past this many are only counted.
const MAX_LISTED: usize = 1000;

commands! {
    "replay", -2, [], [] => container;
    "replay|begin", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => begin;
    "replay|end", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, end);
    "replay|help", 2, [LOADING STALE], [] => help;
    "replay|log", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, log);
    "replay|rdb", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, snapshot);
    "replay|skip", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, skip);
    "replay|source", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, next_source);
}

pub struct Replay {
    client: ClientKey,
    source: Option<Source>,
    conflicts: Vec<Conflict>,
}

struct Source {
    filter: Filter,
    loader: Loader,
    reader: LogReader,
    /// The log's database, once it has begun.
    db: Option<usize>,
    skips_next: bool,
    notes: Notes,
    /// From the first skip on.
    undo: Option<Undo>,
}

impl Source {
    fn selected_db(&self) -> usize {
        self.db.unwrap_or_else(|| self.loader.origin.number("repl-stream-db") as usize)
    }
}

struct Filter {
    slots: Option<SlotSet>,
    is_first: bool,
    /// The shard is said to hold those slots at the end of its log.
    are_held: bool,
}

impl Engine {
    pub fn is_replaying_for(&self, client: ClientKey) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.client == client)
    }

    pub fn abandon_replay(&mut self) {
        self.replay = None;
        self.discard_data();
        self.change_phase(PhaseEvent::ReplayAbandoned);
    }
}

fn begin(cx: &mut Engine, _: &Args) -> Outcome {
    cx.lifecycle.check_replay(cx.settings.replay_only, cx.reentered)?;
    cx.discard_data();
    cx.replay = Some(Replay { client: cx.current, source: None, conflicts: Vec::new() });
    cx.change_phase(PhaseEvent::ReplayBegan);
    Ok(cx.reply.ok())
}

/// Runs one step of the current client's replay. A failure drops the data.
fn step(cx: &mut Engine, args: &Args, run: fn(&mut Engine, &mut Replay, &Args) -> Outcome) -> Outcome {
    let current = cx.current;
    let mut replay = cx
        .replay
        .take_if(|replay| replay.client == current)
        .ok_or_else(|| error!("ERR REPLAY BEGIN must come first, on this connection"))?;
    run(cx, &mut replay, args).and_then(|()| check_memory(cx)).inspect_err(|_| cx.abandon_replay())?;
    cx.replay = Some(replay).filter(|_| cx.lifecycle.phase() == Phase::Replaying);
    Ok(())
}

/// Data that does not fit would be evicted once the node serves, or would end the process before that. On the way,
/// it may pass the limit a little, as a log removes keys too.
fn check_memory(cx: &Engine) -> Outcome {
    let limit = cx.settings.max_memory;
    let allowed = if cx.lifecycle.phase() == Phase::Replaying { limit.saturating_add(limit / 8) } else { limit };
    let mebibytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
    require!(
        limit == 0 || used_memory() <= allowed,
        "OOM the data has reached {:.1} MiB, and maxmemory is {:.1} MiB",
        mebibytes(used_memory()),
        mebibytes(limit)
    );
    Ok(())
}

fn next_source(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let are_held = args.get(3).is_some_and(|word| is(word, "held"));
    require!(args.len() <= 3 + usize::from(are_held), "ERR the slots are one argument, such as 0-5460,6000");
    let slots = args.get(2).map(|slots| text(slots).parse()).transpose().map_err(|fault| error!("ERR {fault}"))?;
    let filter = Filter { slots, is_first: replay.source.is_none(), are_held };
    end_source(cx, replay)?;
    cx.log.holdings = None;
    let (loader, reader, notes) = Default::default();
    replay.source = Some(Source { filter, loader, reader, db: None, skips_next: false, notes, undo: None });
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

fn skip(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let source = source(&mut replay.source)?;
    require!(source.reader.pending().is_empty(), "ERR the position to skip is inside a command or a transaction");
    let undo = source.undo.get_or_insert_default();
    let mut options = Options(&args[2..]);
    while let Some(word) = options.word() {
        match &word[..] {
            b"earlier" => undo.takes_later = false,
            b"later" => undo.takes_later = true,
            b"evictions" => undo.may_evict = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    source.skips_next = true;
    Ok(cx.reply.ok())
}

fn log(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let Source { filter, loader, reader, db, skips_next, notes, undo } = source(&mut replay.source)?;
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    let db = db.get_or_insert_with(|| {
        notes.time = loader.origin.number("russet-time");
        loader.origin.number("repl-stream-db") as usize
    });
    reader.feed(args[2]);
    let now = cx.db.now;
    let applied: Outcome = cx.applying_log(db, |cx| {
        while let Some(unit) =
            reader.look_ahead(cx).next_unit().map_err(|fault| error!("ERR the log is damaged: {fault}"))?
        {
            let Unit::Commands(commands) = unit else { continue };
            let is_note = notes.read(commands);
            cx.db.now = if notes.time == 0 { now } else { notes.time };
            if let Some(undo) = undo.as_mut().filter(|_| !is_note) {
                undo.begin_unit(commands, cx.db.selected(), notes);
            }
            let mut writes = 0;
            cx.apply_unit(commands, |cx, row, args| {
                writes += 1;
                match undo {
                    Some(undo) if *skips_next => leave_out(cx, row, args, filter, undo),
                    Some(undo) => run_after_skip(cx, row, args, filter, undo),
                    None if concerns(cx, row, args, filter.slots.as_ref())? => run(cx, row, args, filter.is_first),
                    None => Ok(()),
                }
            })?;
            require!(writes > 0 || !*skips_next, "ERR there is no write at the position to skip");
            *skips_next = false;
            if writes > 0 {
                notes.end_write();
            }
        }
        Ok(())
    });
    cx.db.now = now;
    applied.map(|()| cx.reply.ok())
}

fn leave_out(cx: &mut Engine, row: &'static Row, args: &Args, filter: &Filter, undo: &mut Undo) -> Outcome {
    let slots = filter.slots.as_ref();
    match row.name {
        "flushall" | "flushdb" => Ok(undo.skip_flush(cx, row, slots)),
        "trimslots" => Ok(()),
        _ if concerns(cx, row, args, slots)? => undo.skip(cx, row, args),
        _ => Ok(()),
    }
}

fn run_after_skip(cx: &mut Engine, row: &'static Row, args: &Args, filter: &Filter, undo: &mut Undo) -> Outcome {
    if matches!(row.name, "flushall" | "flushdb") {
        undo.before_flush(cx, row)?;
    }
    if !concerns(cx, row, args, filter.slots.as_ref())? || undo.apply(cx, row, args)? {
        return Ok(());
    }
    // A library that a skipped write removed is there to be loaded again, and one that it loaded is not there to go.
    match (row.name, args) {
        ("function|load", [function, load, code]) => cx.apply_write(row, &[function, load, b"REPLACE", code]),
        ("function|delete", _) => run(cx, row, args, false),
        _ => run(cx, row, args, filter.is_first),
    }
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
    cx.apply_write(row, args).or_else(|fault| if is_repeat(row, is_first) { Ok(()) } else { Err(fault) })
}

fn end_source(cx: &mut Engine, replay: &mut Replay) -> Outcome {
    let Some(Source { filter, loader, reader, skips_next, undo, .. }) = replay.source.take() else { return Ok(()) };
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    require!(reader.pending().is_empty(), "ERR the log ends inside a command or a transaction");
    require!(!skips_next, "ERR there is no write at the position to skip");
    if let (Some(slots), Some(holdings), true) = (&filter.slots, &cx.log.holdings, filter.are_held) {
        let gone = slots.difference(&holdings.slots());
        require!(
            gone.is_empty(),
            "ERR the log gives slots {gone} away, and the archive has lost the claim that says so"
        );
    }
    if let Some(undo) = undo {
        replay.conflicts.extend(cx.applying_log(&mut 0, |cx| undo.finish(cx)));
    }
    Ok(())
}

fn end(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let finish = Finish::parse(&args[2..])?;
    let last_db = replay.source.as_ref().map_or(0, Source::selected_db);
    end_source(cx, replay)?;
    replay.conflicts.retain(|conflict| conflict.command.starts_with("flush") || finish.keeps(&conflict.key));
    for mut db in 0..cx.db.database_count() {
        if cx.db.size(db).keys > 0 {
            cx.applying_log(&mut db, |cx| finish.apply(&mut cx.db));
        }
    }
    cx.db.garbage.clear();
    let (expired, filters) = cx.count_replayed();
    cx.log.time = 0;
    cx.change_phase(PhaseEvent::ReplayFinished { is_replay_only: cx.settings.replay_only });
    cx.reply.map(5 + usize::from(finish.tells_db));
    if finish.tells_db {
        cx.reply.field("db").count(last_db);
    }
    cx.reply.field("keys").count(cx.db.key_count());
    cx.reply.field("expired").count(expired);
    cx.reply.field("filters").count(filters);
    cx.reply.field("conflicts").count(replay.conflicts.len());
    replay.conflicts.truncate(MAX_LISTED);
    cx.reply.field("listed").array(replay.conflicts.len());
    for Conflict { command, db, key, reason } in &replay.conflicts {
        cx.reply.array(4);
        cx.reply.bulk(command);
        cx.reply.count(*db);
        cx.reply.bulk(key);
        cx.reply.bulk(reason);
    }
    Ok(())
}

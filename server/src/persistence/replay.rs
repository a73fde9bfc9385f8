//! REPLAY: rebuilding data from an archive's snapshots and logs. `docs/managed-nodes.md` has the protocol.

use super::loader::{Loader, Origin};
use crate::{
    args::{Args, text},
    clients::ClientKey,
    cluster::Phase,
    engine::Engine,
    error::{Outcome, error, fail, require},
    replication::{LogReader, Unit},
    table::{Row, commands, container, help},
};
use russet_resp::{SlotSet, key_slot};

commands! {
    "replay", -2, [], [] => container;
    "replay|begin", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => begin;
    "replay|end", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, end);
    "replay|help", 2, [LOADING STALE], [] => help;
    "replay|log", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, log);
    "replay|rdb", 3, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG], [] => |cx, args| step(cx, args, snapshot);
    "replay|source", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => |cx, args| step(cx, args, next_source);
}

pub struct Replay {
    client: ClientKey,
    source: Option<Source>,
}

struct Source {
    filter: Filter,
    loader: Loader,
    reader: LogReader,
    /// The log's database, once it has begun.
    db: Option<usize>,
}

struct Filter {
    slots: Option<SlotSet>,
    is_first: bool,
}

impl Filter {
    /// The slots to pick as the data arrives. Outside a cluster one write can span slots, so a first source that was
    /// no cluster is replayed whole, and trimmed at its end.
    fn slots(&self, origin: &Origin) -> Option<&SlotSet> {
        self.slots.as_ref().filter(|_| !self.is_first || origin.field("russet-slots").is_some())
    }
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
    (cx.replay, cx.phase) = (Some(Replay { client: cx.current, source: None }), Phase::Replaying);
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
    end_source(cx, replay)?;
    replay.source = Some(Source { filter, loader: Loader::default(), reader: LogReader::default(), db: None });
    Ok(cx.reply.ok())
}

fn source(replay: &mut Replay) -> Outcome<&mut Source> {
    replay.source.as_mut().ok_or_else(|| error!("ERR REPLAY SOURCE must come first"))
}

fn snapshot(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let Source { filter, loader, .. } = source(replay)?;
    let wanted = |origin: &Origin, key: &[u8]| filter.slots(origin).is_none_or(|slots| slots.contains(key_slot(key)));
    loader.feed(cx, args[2], !filter.is_first, wanted).map_err(|fault| error!("ERR {fault:#}"))?;
    require!(loader.decoder.remainder().is_empty(), "ERR bytes follow the end of the snapshot");
    Ok(cx.reply.ok())
}

fn log(cx: &mut Engine, replay: &mut Replay, args: &Args) -> Outcome {
    let Source { filter, loader, reader, db } = source(replay)?;
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    let db = db.get_or_insert_with(|| {
        cx.log.time = loader.origin.number("russet-time");
        loader.origin.number("repl-stream-db") as usize
    });
    reader.feed(args[2]);
    let (now, slots) = (cx.db.now, filter.slots(&loader.origin));
    let applied: Outcome = cx.applying_log(db, |cx| {
        while let Some(unit) = reader.next_unit().map_err(|fault| error!("ERR the log is damaged: {fault}"))? {
            let Unit::Commands(commands) = unit else { continue };
            cx.db.now = if cx.log.time == 0 { now } else { cx.log.time };
            cx.apply_unit(commands, |cx, row, args| apply(cx, row, args, slots, filter.is_first))?;
        }
        Ok(())
    });
    cx.db.now = now;
    applied.map(|()| cx.reply.ok())
}

fn apply(cx: &mut Engine, row: &'static Row, args: &Args, slots: Option<&SlotSet>, is_first: bool) -> Outcome {
    if let Some(slots) = slots {
        let keys = row.find_keys(args);
        let inside = keys.iter().filter(|(index, _)| slots.contains(key_slot(args[*index]))).count();
        match row.name {
            "flushall" => return Ok((0..cx.db.database_count()).for_each(|db| cx.db.flush_slots(db, slots))),
            "flushdb" => return Ok(cx.db.flush_slots(cx.db.selected(), slots)),
            name if name == "swapdb" || (1..keys.len()).contains(&inside) => {
                fail!("ERR the logged command '{name}' spans slots that are restored apart")
            }
            _ if inside < keys.len() => return Ok(()),
            _ => {}
        }
    }
    // Every shard holds the same function libraries.
    let is_repeat = !is_first && row.name.starts_with("function|");
    cx.call(row, args).or_else(|fault| {
        if is_repeat { Ok(()) } else { fail!("ERR the logged command '{}' failed: {fault}", row.name) }
    })
}

fn end_source(cx: &mut Engine, replay: &mut Replay) -> Outcome {
    let Some(Source { filter, loader, reader, .. }) = replay.source.take() else { return Ok(()) };
    require!(loader.decoder.is_finished(), "ERR the snapshot is not whole");
    require!(reader.pending().is_empty(), "ERR the log ends inside a command or a transaction");
    if let (Some(slots), None) = (&filter.slots, filter.slots(&loader.origin)) {
        let unwanted = SlotSet::all().difference(slots);
        cx.applying_log(&mut 0, |cx| (0..cx.db.database_count()).for_each(|db| cx.db.flush_slots(db, &unwanted)));
    }
    Ok(())
}

fn end(cx: &mut Engine, replay: &mut Replay, _: &Args) -> Outcome {
    end_source(cx, replay)?;
    let now = cx.db.now;
    let count_expired = |db| {
        cx.db.within(db, |db| db.entries().filter(|entry| entry.expires_at().is_some_and(|time| time < now)).count())
    };
    let expired = (0..cx.settings.database_count()).map(count_expired).sum();
    (cx.phase, cx.log.time) = (if cx.settings.replay_only { Phase::Serving } else { Phase::Replayed }, 0);
    cx.refresh_modes();
    cx.reply.map(2);
    cx.reply.field("keys").count(cx.db.key_count());
    Ok(cx.reply.field("expired").count(expired))
}

//! Adding entries, and trimming.

use super::{
    ids,
    producers::{Idempotency, producers_of},
    remove::references,
};
use crate::{
    args::{ArgList, Args, Options, integer},
    context::Context,
    error::{Error, Outcome, error, fail, require},
};
use russet_format::StreamId;
use russet_store::stream::{References, Stream, Threshold, Trim, Trimmed};

const MAX_ENTRY: usize = 1 << 30;

/// The options that come before XADD's id, most of which XTRIM shares.
#[derive(Default)]
struct Settings<'a> {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
    must_exist: bool,
    idempotency: Option<Idempotency<'a>>,
}

impl<'a> Settings<'a> {
    /// Stops before the first argument that is no option.
    fn read(options: &mut Options<'a, '_>, adding: bool) -> Outcome<Self> {
        let mut settings = Self::default();
        loop {
            let mut rest = options.clone();
            let Some(word) = rest.word() else { return Ok(settings) };
            match (&word[..], rest.left()) {
                (b"maxlen" | b"minid", 1..) => settings.read_threshold(&word, &mut rest)?,
                (b"limit", 1..) => {
                    let limit = usize::try_from(rest.integer()?);
                    settings.limit = Some(limit.map_err(|_| error!("ERR The LIMIT argument must be >= 0."))?);
                }
                (b"nomkstream", _) if adding => settings.must_exist = true,
                (b"idmp", 2..) | (b"idmpauto", 1..) if adding => {
                    require!(
                        settings.idempotency.is_none(),
                        "ERR syntax error, IDMP/IDMPAUTO specified multiple times"
                    );
                    settings.idempotency = Some(Idempotency::read(&mut rest, word[..] == *b"idmp")?);
                }
                _ if settings.references.is_none() && references(&word).is_some() => {
                    settings.references = references(&word)
                }
                _ => return Ok(settings),
            }
            *options = rest;
        }
    }

    fn read_threshold(&mut self, word: &[u8], options: &mut Options) -> Outcome {
        let conflict = "ERR syntax error, MAXLEN and MINID options at the same time are not compatible";
        require!(self.threshold.is_none(), "{conflict}");
        let mut value = options.value()?;
        if matches!(value, b"~" | b"=") && options.left() > 0 {
            self.approximate = value == b"~";
            value = options.value()?;
        }
        self.threshold = Some(match word {
            b"minid" => Threshold::MinId(ids::exact(value)?),
            _ => Threshold::MaxLength(
                integer(value)?.try_into().map_err(|_| error!("ERR The MAXLEN argument must be >= 0."))?,
            ),
        });
        Ok(())
    }

    fn trim(&self, cx: &Context) -> Outcome<Option<Trim>> {
        let lone_limit = self.limit.is_some_and(|limit| limit > 0) && self.threshold.is_none();
        require!(!lone_limit, "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
        let limit = match (self.limit, self.approximate) {
            // A stock primary turns ~ into an exact threshold, and leaves the LIMIT in.
            _ if cx.caller.is_log() => 0,
            (Some(_), false) => fail!("ERR syntax error, LIMIT cannot be used without the special ~ option"),
            (None, true) if cx.limits.stream_node.entries == 0 => 10_000,
            (None, true) => cx.limits.stream_node.entries.saturating_mul(100).min(1_000_000),
            (limit, _) => limit.unwrap_or(0),
        };
        let limit = if limit == 0 { usize::MAX } else { limit };
        let references = self.references.unwrap_or_default();
        Ok(self.threshold.map(|threshold| Trim { threshold, approximate: self.approximate, limit, references }))
    }
}

/// The options that remove just what this trim did, from a stream with any nodes.
fn exact_trim(trim: Option<Trim>, trimmed: Trimmed) -> Vec<String> {
    let Some(trim) = trim else { return Vec::new() };
    if trimmed.count == 0 {
        return Vec::new();
    }
    let (kind, threshold) = trimmed.last_id.next().map_or(("MAXLEN", "0".into()), |id| ("MINID", id.to_string()));
    let references = match trim.references {
        References::Keep => None,
        References::Delete => Some("DELREF"),
        References::Respect => Some("ACKED"),
    };
    references.into_iter().chain([kind, "=", &threshold]).map(String::from).collect()
}

/// `wanted` is a millisecond and perhaps a sequence, or nothing for the present.
fn next_id(last: StreamId, wanted: Option<(u64, Option<u64>)>, now: u64) -> Outcome<StreamId> {
    let next = last
        .next()
        .ok_or_else(|| error!("ERR The stream has exhausted the last possible ID, unable to add more items"))?;
    let id = match wanted {
        None => next.max(StreamId { ms: now, sequence: 0 }),
        Some((ms, None)) if ms == next.ms => next,
        Some((ms, sequence)) => StreamId { ms, sequence: sequence.unwrap_or(0) },
    };
    require!(id > last, "ERR The ID specified in XADD is equal or smaller than the target stream top item");
    Ok(id)
}

pub fn xadd(cx: &mut Context, args: &Args) -> Outcome {
    let key = args[1];
    let mut options = Options(&args[2..]);
    let settings = Settings::read(&mut options, true)?;
    let wanted = options.value().ok().filter(|id| *id != b"*").map(|id| ids::parts(id, 0)).transpose()?;
    let is_log = cx.caller.is_log();
    let may_name_id = settings.idempotency.is_none() || is_log;
    require!(
        wanted.is_none() || may_name_id,
        "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs"
    );
    let trim = settings.trim(cx)?;
    let fields = options.0;
    if fields.is_empty() || fields.len() % 2 == 1 {
        return Err(Error::arity("xadd"));
    }
    require!(wanted != Some((0, Some(0))), "ERR The ID specified in XADD must be greater than 0-0");
    require!(
        fields.iter().map(|text| text.len()).sum::<usize>() <= MAX_ENTRY,
        "ERR Elements are too large to be stored"
    );

    let limits = cx.limits.stream_node;
    let usual_retention = cx.limits.producer_retention;
    let now = cx.db.now;
    let mut stream = cx.db.edit_or_create::<Stream>(key)?;
    if settings.must_exist && !stream.existed() {
        return Ok(cx.reply.null());
    }
    let claim = settings.idempotency.map(|it| (it.producer, it.id_for(fields)));
    if let Some((producer, own_id)) = claim.as_ref().filter(|_| wanted.is_none()) {
        let producers = producers_of(&mut stream, usual_retention);
        let earlier = producers.entry_of(producer, own_id, now);
        // A stock primary logs a producer's new entry with its id, and a repeated one with `*`.
        if earlier.is_some() || is_log {
            producers.duplicates = producers.duplicates.saturating_add(1);
            return Ok(cx.reply.bulk_or_null(earlier.map(|id| id.to_string())));
        }
    }
    let id = next_id(stream.last_id, wanted, now)?;
    stream.add(id, fields, limits);
    stream.changed("xadd");
    if let Some((producer, own_id)) = &claim {
        producers_of(&mut stream, usual_retention).record(producer, own_id, id, now);
    }
    let trimmed = trim.map(|trim| stream.trim(trim)).unwrap_or_default();
    if trimmed.count > 0 {
        stream.changed("xtrim");
    }
    let id = id.to_string();
    let trim = exact_trim(trim, trimmed);
    let head: ArgList = args[..2].iter().copied().chain(trim.iter().chain([&id]).map(String::as_bytes)).collect();
    cx.effects.log_with(&head, fields.iter().copied());
    // Apart, so that a replica which knows no producers still gets the entry.
    if let Some((producer, own_id)) = &claim {
        cx.effects.log(&[b"XIDMPRECORD", key, producer, own_id, id.as_bytes()]);
    }
    cx.reply.bulk(&id);
    Ok(())
}

pub fn xtrim(cx: &mut Context, args: &Args) -> Outcome {
    let mut options = Options(&args[2..]);
    let settings = Settings::read(&mut options, false)?;
    if options.left() > 0 {
        return Err(Error::SYNTAX);
    }
    let has_strategy = settings.threshold.is_some() || settings.limit.is_some_and(|limit| limit > 0);
    require!(has_strategy, "ERR syntax error, XTRIM must be called with a trimming strategy");
    let trim = settings.trim(cx)?;
    let mut trimmed = Trimmed::default();
    if let (Some(mut stream), Some(trim)) = (cx.db.edit::<Stream>(args[1])?, trim) {
        trimmed = stream.trim(trim);
        if trimmed.count > 0 {
            stream.changed("xtrim");
            cx.effects.log_with(&args[..2], exact_trim(Some(trim), trimmed).iter().map(String::as_bytes));
        }
    }
    cx.reply.count(trimmed.count);
    Ok(())
}

pub fn xsetid(cx: &mut Context, args: &Args) -> Outcome {
    let id = ids::exact(args[2])?;
    let mut options = Options(&args[3..]);
    let mut added = None;
    let mut max_deleted = StreamId::default();
    while let Some(word) = options.word() {
        match &word[..] {
            b"entriesadded" => {
                added =
                    Some(u64::try_from(options.integer()?).map_err(|_| error!("ERR entries_added must be positive"))?);
            }
            b"maxdeletedid" => {
                max_deleted = ids::exact(options.value()?)?;
                require!(
                    id >= max_deleted,
                    "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id"
                );
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_KEY)?;
    require!(
        id >= stream.max_deleted_id,
        "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id"
    );
    let is_below_top = stream.iter().next_back().is_some_and(|top| id < top.id);
    require!(!is_below_top, "ERR The ID specified in XSETID is smaller than the target stream top item");
    let is_too_few = added.is_some_and(|added| added < stream.len() as u64);
    require!(!is_too_few, "ERR The entries_added specified in XSETID is smaller than the target stream length");
    stream.last_id = id;
    stream.entries_added = added.unwrap_or(stream.entries_added);
    if max_deleted != StreamId::default() {
        stream.max_deleted_id = max_deleted;
    }
    stream.changed("xsetid");
    cx.reply.ok();
    Ok(())
}

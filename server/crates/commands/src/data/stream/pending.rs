//! Entries that have been delivered and not acknowledged.

use super::{ids, no_key_or_group, reply_number};
use crate::{
    args::{Args, Options, at_least, integer, is, keyword, text},
    context::Context,
    error::{Error, Outcome, error, fail},
};
use russet_format::StreamId;
use russet_resp::Reply;
use russet_store::{
    Event,
    stream::{Group, Pending, Stream},
};

/// Holds released entries. XPENDING shows them under this name in Redis too.
const NOBODY: &[u8] = b"";

pub fn xack(cx: &mut Context, args: &Args) -> Outcome {
    let mut count = 0;
    if let Some(mut stream) = cx.db.edit::<Stream>(args[1])?
        && let Some(group) = stream.groups.get_mut(args[2])
    {
        count = ids::all_exact(&args[3..])?.into_iter().filter(|id| group.acknowledge(*id)).count();
        if count > 0 {
            stream.changed_as(Event::SILENT);
        }
    }
    cx.reply.count(count);
    Ok(())
}

/// Releases entries, which then look as if they had been idle for ever.
pub fn xnack(cx: &mut Context, args: &Args) -> Outcome {
    let stream = cx.db.edit::<Stream>(args[1])?.filter(|stream| stream.groups.contains_key(args[2]));
    let mut stream = stream.ok_or_else(|| no_key_or_group(args[1], args[2]))?;
    let adjust: fn(u64) -> u64 = match &keyword(args[3])[..] {
        b"silent" => |deliveries| deliveries.saturating_sub(1),
        b"fail" => |deliveries| deliveries,
        b"fatal" => |_| i64::MAX as u64,
        _ => fail!("ERR mode must be SILENT, FAIL, or FATAL"),
    };
    let mut options = Options(&args[4..]);
    let mut ids = None;
    let mut fixed = None;
    let mut force = false;
    while let Ok(option) = options.value() {
        match &keyword(option)[..] {
            b"ids" => ids = Some(ids::counted(&mut options)?),
            b"retrycount" => {
                fixed = Some(at_least(options.value()?, 0, "Invalid RETRYCOUNT value, must be >= 0")? as u64)
            }
            b"force" => force = true,
            _ => fail!("ERR Unrecognized XNACK option '{}'", text(option)),
        }
    }
    let mut count = 0;
    for id in ids::all_exact(ids.ok_or_else(|| error!("ERR syntax error, expected IDS keyword"))?)? {
        let forced = (force && stream.get(id).is_some()).then_some(0);
        let Some(group) = stream.groups.get_mut(args[2]) else { break };
        if let Some(deliveries) = group.pending(id).map(|pending| pending.deliveries).or(forced) {
            group.greet(NOBODY, 0);
            group.assign(id, NOBODY, 0, fixed.unwrap_or(adjust(deliveries)));
            count += 1;
        }
    }
    if count > 0 {
        stream.changed_as(Event::SILENT);
    }
    cx.reply.count(count);
    Ok(())
}

struct Filter<'a> {
    min_idle: i64,
    count: usize,
    first: StreamId,
    last: StreamId,
    consumer: Option<&'a [u8]>,
}

impl<'a> Filter<'a> {
    fn read(mut args: &Args<'a>) -> Outcome<Self> {
        let mut min_idle = 0;
        if !(3..=6).contains(&args.len()) {
            return Err(Error::SYNTAX);
        } else if is(args[0], "idle") {
            min_idle = integer(args[1])?;
            args = &args[2..];
        }
        let [first, last, count, rest @ ..] = args else { return Err(Error::SYNTAX) };
        let count = integer(count)?.max(0) as usize;
        Ok(Self { min_idle, count, first: ids::start(first)?, last: ids::end(last)?, consumer: rest.first().copied() })
    }

    fn reply(&self, reply: &mut Reply, group: &Group, now: u64) {
        let candidates: Box<dyn Iterator<Item = &Pending>> = match self.consumer {
            None => Box::new(group.pending_from(self.first).take_while(|pending| pending.id <= self.last)),
            Some(name) => {
                let held = group.consumer(name).into_iter().flat_map(|own| own.pending_ids(self.first..=self.last));
                Box::new(held.filter_map(|id| group.pending(id)))
            }
        };
        let idle = |pending: &Pending| now.saturating_sub(pending.delivered_at) as i64;
        let found: Vec<_> = candidates.filter(|pending| idle(pending) >= self.min_idle).take(self.count).collect();
        reply.array(found.len());
        for pending in found {
            reply.array(4);
            reply.bulk(pending.id.to_string());
            reply.bulk(&pending.consumer);
            reply.integer(if pending.consumer.is_empty() && pending.delivered_at == 0 { -1 } else { idle(pending) });
            reply_number(reply, Some(pending.deliveries));
        }
    }
}

pub fn xpending(cx: &mut Context, args: &Args) -> Outcome {
    let filter = (args.len() > 3).then(|| Filter::read(&args[3..])).transpose()?;
    let now = cx.db.now;
    let stream = cx.db.read::<Stream>(args[1])?.unwrap_or_default();
    let group = stream.groups.get(args[2]).ok_or_else(|| no_key_or_group(args[1], args[2]))?;
    match filter {
        Some(filter) => filter.reply(cx.reply, group, now),
        None => reply_summary(cx.reply, group),
    }
    Ok(())
}

fn reply_summary(reply: &mut Reply, group: &Group) {
    let all = || group.pending_from(StreamId::default());
    reply.array(4);
    reply.count(group.pending_count());
    [all().next(), all().next_back()].into_iter().for_each(|end| reply.bulk_or_null(end.map(|end| end.id.to_string())));
    if group.pending_count() == 0 {
        return reply.null_array();
    }
    let holders: Vec<_> = group.readers().into_iter().filter(|(_, consumer)| consumer.pending_count() > 0).collect();
    reply.array(holders.len());
    for (name, consumer) in holders {
        reply.bulks([name, consumer.pending_count().to_string().as_bytes()]);
    }
}

//! Giving entries to a consumer.

use super::{ids, no_key_or_group, reply_messages};
use crate::{
    args::{Args, Options, at_least, is, keyword, text},
    context::Context,
    effects::Effects,
    error::{Error, Outcome, error, fail, require},
};
use russet_format::StreamId;
use russet_resp::{Reply, parse_integer};
use russet_store::{
    Edit, Event, Keyspace,
    stream::{Group, Stream},
};

/// XAUTOCLAIM looks at this many pending entries for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_AUTOCLAIM: usize = i64::MAX as usize / 16;

/// The consumer that a command acts for. Every change made through it is also logged.
pub struct Claimant<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
    pub now: u64,
}

#[derive(Default)]
struct Terms {
    min_idle: i64,
    delivered_at: u64,
    deliveries: Option<u64>,
    force: bool,
    just_ids: bool,
}

enum Claim {
    Taken,
    Left,
    /// The entry was pending, but has been deleted.
    Dropped,
}

pub fn once_more(deliveries: u64) -> u64 {
    deliveries.saturating_add(1).min(i64::MAX as u64)
}

impl<'a> Claimant<'a> {
    /// Lends the stream, with the consumer in its group.
    pub fn open<'b>(&'b self, db: &'b mut Keyspace, effects: &mut Effects) -> Outcome<Edit<'b, Stream>> {
        let mut stream = db.edit::<Stream>(self.key)?.ok_or_else(|| no_key_or_group(self.key, self.group))?;
        if self.group(&mut stream)?.greet(self.consumer, self.now) {
            stream.changed("xgroup-createconsumer");
            effects.log(&[b"XGROUP", &b"CREATECONSUMER"[..], self.key, self.group, self.consumer]);
        }
        Ok(stream)
    }

    pub fn group<'b>(&self, stream: &'b mut Stream) -> Outcome<&'b mut Group> {
        stream.groups.get_mut(self.group).ok_or_else(|| no_key_or_group(self.key, self.group))
    }

    pub fn assign(&self, group: &mut Group, ids: &[StreamId], time: u64, deliveries: u64, effects: &mut Effects) {
        ids.iter().for_each(|id| group.assign(*id, self.consumer, time, deliveries));
        if effects.is_enabled() {
            let time = time.to_string();
            let deliveries = deliveries.to_string();
            let ids: Vec<String> = ids.iter().map(StreamId::to_string).collect();
            let words =
                ids.iter().map(String::as_str).chain(["TIME", &time, "RETRYCOUNT", &deliveries, "FORCE", "JUSTID"]);
            effects.log_with(&[b"XCLAIM", self.key, self.group, self.consumer, b"0"], words.map(str::as_bytes));
        }
    }

    pub fn note_activity(&self, group: &mut Group) {
        if let Some(consumer) = group.consumer_mut(self.consumer) {
            consumer.active_at = Some(self.now);
        }
    }

    pub fn log_position(&self, group: &Group, effects: &mut Effects) {
        let id = group.last_delivered_id.to_string();
        let read = group.entries_read.map_or(-1, |read| read as i64).to_string();
        effects.log_with(&[b"XGROUP", b"SETID", self.key, self.group], [&id, "ENTRIESREAD", &read].map(str::as_bytes));
    }

    fn claim(
        &self,
        stream: &mut Edit<'_, Stream>,
        id: StreamId,
        terms: &Terms,
        effects: &mut Effects,
    ) -> Outcome<Claim> {
        let exists = stream.get(id).is_some();
        let group = self.group(stream)?;
        let earlier = match group.pending(id) {
            Some(_) if !exists => {
                group.acknowledge(id);
                effects.log(&[b"XACK", self.key, self.group, id.to_string().as_bytes()]);
                stream.changed_as(Event::SILENT);
                return Ok(Claim::Dropped);
            }
            Some(pending)
                if terms.min_idle <= 0 || self.now.saturating_sub(pending.delivered_at) >= terms.min_idle as u64 =>
            {
                pending.deliveries
            }
            None if exists && terms.force => 1,
            _ => return Ok(Claim::Left),
        };
        let deliveries = terms.deliveries.unwrap_or(if terms.just_ids { earlier } else { once_more(earlier) });
        self.assign(group, &[id], terms.delivered_at, deliveries, effects);
        self.note_activity(group);
        stream.changed_as(Event::SILENT);
        Ok(Claim::Taken)
    }
}

fn number(arg: &[u8], what: &str, command: &str) -> Outcome<i64> {
    parse_integer(arg).ok_or_else(|| error!("ERR Invalid {what} argument for {command}"))
}

fn reply_claimed(reply: &mut Reply, stream: &Stream, ids: &[StreamId], terms: &Terms) {
    match terms.just_ids {
        true => reply.bulks(ids.iter().map(StreamId::to_string)),
        false => reply_messages(reply, ids.iter().filter_map(|id| stream.get(*id))),
    }
}

pub fn xclaim(cx: &mut Context, args: &Args) -> Outcome {
    let claimant = Claimant { key: args[1], group: args[2], consumer: args[3], now: cx.db.now };
    if !cx.db.read::<Stream>(args[1])?.is_some_and(|stream| stream.groups.contains_key(args[2])) {
        return Err(no_key_or_group(args[1], args[2]));
    }
    let mut terms = Terms { min_idle: number(args[4], "min-idle-time", "XCLAIM")?, ..Terms::default() };
    let mut ids: Vec<StreamId> = args[5..].iter().map_while(|arg| ids::exact(arg).ok()).collect();
    let mut options = Options(&args[5 + ids.len()..]);
    let mut time = None;
    let mut position = StreamId::default();
    while let Ok(option) = options.value() {
        let is_last = options.left() == 0;
        let mut value = |what| number(options.value()?, what, "XCLAIM");
        match &keyword(option)[..] {
            b"force" => terms.force = true,
            b"justid" => terms.just_ids = true,
            _ if is_last => fail!("ERR Unrecognized XCLAIM option '{}'", text(option)),
            b"idle" => time = (claimant.now as i64).checked_sub(value("IDLE option")?),
            b"time" => time = Some(value("TIME option")?),
            b"retrycount" => terms.deliveries = value("RETRYCOUNT option")?.try_into().ok(),
            b"lastid" => position = ids::exact(options.value()?)?,
            _ => fail!("ERR Unrecognized XCLAIM option '{}'", text(option)),
        }
    }
    // A log's times stand, though its primary's clock may be ahead of this one.
    let time =
        time.and_then(|time| u64::try_from(time).ok()).filter(|time| cx.caller.is_log() || *time <= claimant.now);
    terms.delivered_at = time.unwrap_or(claimant.now);

    let mut stream = claimant.open(cx.db, cx.effects)?;
    let group = claimant.group(&mut stream)?;
    if position > group.last_delivered_id {
        group.last_delivered_id = position;
        claimant.log_position(group, cx.effects);
        stream.changed_as(Event::SILENT);
    }
    ids.retain(|id| matches!(claimant.claim(&mut stream, *id, &terms, cx.effects), Ok(Claim::Taken)));
    reply_claimed(cx.reply, &stream, &ids, &terms);
    Ok(())
}

pub fn xautoclaim(cx: &mut Context, args: &Args) -> Outcome {
    let claimant = Claimant { key: args[1], group: args[2], consumer: args[3], now: cx.db.now };
    let min_idle = number(args[4], "min-idle-time", "XAUTOCLAIM")?;
    let mut terms = Terms { min_idle, delivered_at: claimant.now, ..Terms::default() };
    let mut next = Some(ids::start(args[5])?);
    let mut options = Options(&args[6..]);
    let mut count = 100;
    while let Ok(option) = options.value() {
        if is(option, "count") {
            count = at_least(options.value()?, 1, "COUNT must be > 0")?;
            require!(count <= MAX_AUTOCLAIM, "ERR COUNT must be > 0");
        } else {
            terms.just_ids = is(option, "justid").then_some(true).ok_or(Error::SYNTAX)?;
        }
    }
    let mut stream = claimant.open(cx.db, cx.effects)?;
    let mut taken = Vec::new();
    let mut dropped = Vec::new();
    let mut attempts = count * ATTEMPTS_PER_CLAIM;
    let cursor = loop {
        let group = claimant.group(&mut stream)?;
        let pending = next.and_then(|first| group.pending_from(first).next()).map(|pending| pending.id);
        if attempts == 0 || taken.len() + dropped.len() >= count {
            break pending;
        }
        let Some(id) = pending else { break None };
        match claimant.claim(&mut stream, id, &terms, cx.effects)? {
            Claim::Taken => taken.push(id),
            Claim::Dropped => dropped.push(id),
            Claim::Left => {}
        }
        next = id.next();
        attempts -= 1;
    };
    cx.reply.array(3);
    cx.reply.bulk(cursor.unwrap_or_default().to_string());
    reply_claimed(cx.reply, &stream, &taken, &terms);
    cx.reply.bulks(dropped.iter().map(StreamId::to_string));
    Ok(())
}

//! XINFO.

use super::{no_group, reply_message, reply_messages, reply_number};
use crate::{
    args::{Args, integer, is},
    context::Context,
    error::{Error, Outcome},
    table::bad_subcommand,
};
use russet_format::StreamId;
use russet_resp::Reply;
use russet_store::stream::{Consumer, Group, Pending, Producers, Stream};

const DEFAULT_COUNT: usize = 10;

pub fn stream(cx: &mut Context, args: &Args) -> Outcome {
    let now = cx.db.now;
    let stream = cx.db.read::<Stream>(args[2])?.ok_or(Error::NO_KEY)?;
    let reply = &mut *cx.reply;
    let full = match args[3..] {
        [] => None,
        [full] if is(full, "full") => Some(DEFAULT_COUNT),
        [full, word, count] if is(full, "full") && is(word, "count") => Some(match integer(count)? {
            0 => usize::MAX,
            count => count.try_into().unwrap_or(DEFAULT_COUNT),
        }),
        _ => return Err(bad_subcommand(args)),
    };
    reply.map(if full.is_some() { 15 } else { 16 });
    reply.field("length").count(stream.len());
    reply.field("radix-tree-keys").count(stream.node_count());
    reply.field("radix-tree-nodes").count(stream.node_count() + 1);
    reply.field("last-generated-id").bulk(stream.last_id.to_string());
    reply.field("max-deleted-entry-id").bulk(stream.max_deleted_id.to_string());
    reply_number(reply.field("entries-added"), Some(stream.entries_added));
    reply.field("recorded-first-entry-id").bulk(stream.first_id().to_string());
    reply_producers(reply, stream.producers.as_deref().unwrap_or(&Producers::new(cx.limits.producer_retention)), now);
    if let Some(count) = full {
        reply_messages(reply.field("entries"), stream.iter().take(count));
        reply.field("groups").array(stream.groups.len());
        stream.groups.iter().for_each(|(name, group)| reply_full_group(reply, &stream, name, group, count));
        return Ok(());
    }
    reply.field("groups").count(stream.groups.len());
    for (name, end) in [("first-entry", stream.iter().next()), ("last-entry", stream.iter().next_back())] {
        match end {
            Some(message) => reply_message(reply.field(name), message),
            None => reply.field(name).null(),
        }
    }
    Ok(())
}

fn reply_producers(reply: &mut Reply, producers: &Producers, now: u64) {
    let (names, ids) = producers.counts(now);
    reply_number(reply.field("idmp-duration"), Some(producers.retention().seconds));
    reply_number(reply.field("idmp-maxsize"), Some(producers.retention().most_ids));
    reply.field("pids-tracked").count(names);
    reply.field("iids-tracked").count(ids);
    reply_number(reply.field("iids-added"), Some(producers.added));
    reply_number(reply.field("iids-duplicates"), Some(producers.duplicates));
}

fn reply_progress(reply: &mut Reply, stream: &Stream, group: &Group) {
    reply.field("last-delivered-id").bulk(group.last_delivered_id.to_string());
    reply_number(reply.field("entries-read"), group.entries_read);
    reply_number(reply.field("lag"), stream.lag(group).map(|lag| lag as u64));
}

fn reply_full_group(reply: &mut Reply, stream: &Stream, name: &[u8], group: &Group, count: usize) {
    reply.map(8);
    reply.field("name").bulk(name);
    reply_progress(reply, stream, group);
    reply.field("pel-count").count(group.pending_count());
    reply.field("nacked-count").count(group.consumer(b"").map_or(0, Consumer::pending_count));
    reply_pending(reply, group.pending_count(), group.pending_from(StreamId::default()), count, true);
    reply.field("consumers").array(group.readers().len());
    for (name, consumer) in group.readers() {
        reply.map(5);
        reply.field("name").bulk(name);
        reply.field("seen-time").integer(consumer.seen_at as i64);
        reply.field("active-time").integer(consumer.active_at.map_or(-1, |time| time as i64));
        let held = consumer.pending_ids(StreamId::ALL).filter_map(|id| group.pending(id));
        reply.field("pel-count").count(consumer.pending_count());
        reply_pending(reply, consumer.pending_count(), held, count, false);
    }
}

fn reply_pending<'a>(
    reply: &mut Reply,
    total: usize,
    all: impl Iterator<Item = &'a Pending>,
    count: usize,
    named: bool,
) {
    reply.field("pending").array(total.min(count));
    for pending in all.take(count) {
        reply.array(3 + usize::from(named));
        reply.bulk(pending.id.to_string());
        if named {
            reply.bulk(&pending.consumer);
        }
        [pending.delivered_at, pending.deliveries].into_iter().for_each(|number| reply.integer(number as i64));
    }
}

pub fn groups(cx: &mut Context, args: &Args) -> Outcome {
    let stream = cx.db.read::<Stream>(args[2])?.ok_or(Error::NO_KEY)?;
    let reply = &mut *cx.reply;
    reply.array(stream.groups.len());
    for (name, group) in &stream.groups {
        reply.map(6);
        reply.field("name").bulk(name);
        reply.field("consumers").count(group.readers().len());
        reply.field("pending").count(group.pending_count());
        reply_progress(reply, &stream, group);
    }
    Ok(())
}

pub fn consumers(cx: &mut Context, args: &Args) -> Outcome {
    let now = cx.db.now;
    let stream = cx.db.read::<Stream>(args[2])?.ok_or(Error::NO_KEY)?;
    let reply = &mut *cx.reply;
    let group = stream.groups.get(args[3]).ok_or_else(|| no_group(args[2], args[3]))?;
    let since = |time: u64| now.saturating_sub(time) as i64;
    reply.array(group.readers().len());
    for (name, consumer) in group.readers() {
        reply.map(4);
        reply.field("name").bulk(name);
        reply.field("pending").count(consumer.pending_count());
        reply.field("idle").integer(since(consumer.seen_at));
        reply.field("inactive").integer(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}

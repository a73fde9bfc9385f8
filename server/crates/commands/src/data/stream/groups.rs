//! Consumer groups: managing them, and reading as one.

use super::{
    claim::{Claimant, once_more},
    ids, no_group, no_key_or_group,
    read::{Answer, Request},
    reply_id_and_fields, reply_message,
};
use crate::{
    args::{Args, Options, owned},
    context::{Context, KeyWait},
    error::{Error, Outcome, error, fail, require},
    table::bad_subcommand,
};
use russet_format::StreamId;
use russet_store::{
    Edit, Event, Keyspace, Kind,
    stream::{Group, Stream},
};

const KEY_REQUIRED: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. \
     Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.",
);

/// Whether to make the stream, and the count of entries read.
fn read_options(args: &Args, creating: bool) -> Outcome<(bool, Option<u64>)> {
    let mut options = Options(&args[5..]);
    let mut make = false;
    let mut read = None;
    while let Some(word) = options.word() {
        match (&word[..], options.left()) {
            (b"mkstream", _) if creating => make = true,
            (b"entriesread", 1..) => {
                let count = options.integer()?;
                require!(count >= -1, "ERR value for ENTRIESREAD must be positive or -1");
                read = count.try_into().ok();
            }
            _ => return Err(bad_subcommand(args)),
        }
    }
    Ok((make, read))
}

fn existing<'a>(db: &'a mut Keyspace, args: &Args<'a>) -> Outcome<Edit<'a, Stream>> {
    db.edit(args[2])?.ok_or(KEY_REQUIRED)
}

fn named<'a>(stream: &'a mut Stream, args: &Args) -> Outcome<&'a mut Group> {
    stream.groups.get_mut(args[3]).ok_or_else(|| no_group(args[2], args[3]))
}

pub fn create(cx: &mut Context, args: &Args) -> Outcome {
    let (make, read) = read_options(args, true)?;
    let mut stream = if make { cx.db.edit_or_create(args[2])? } else { existing(cx.db, args)? };
    let position = if args[4] == b"$" { stream.last_id } else { ids::exact(args[4])? };
    require!(!stream.groups.contains_key(args[3]), "BUSYGROUP Consumer Group name already exists");
    let group = Group::new(position, read.map(|read| read.min(stream.entries_added)));
    stream.groups.insert(args[3].into(), group);
    stream.changed("xgroup-create");
    cx.reply.ok();
    Ok(())
}

pub fn set_id(cx: &mut Context, args: &Args) -> Outcome {
    let (_, read) = read_options(args, false)?;
    let mut stream = existing(cx.db, args)?;
    let Stream { last_id, entries_added, .. } = *stream;
    let group = named(&mut stream, args)?;
    group.last_delivered_id = if args[4] == b"$" { last_id } else { ids::bound(args[4])? };
    group.entries_read = read.map(|read| read.min(entries_added));
    stream.changed("xgroup-setid");
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, args: &Args) -> Outcome {
    let mut stream = existing(cx.db, args)?;
    let found = stream.groups.remove(args[3]).is_some();
    if found {
        stream.changed("xgroup-destroy");
    }
    cx.reply.flag(found);
    Ok(())
}

pub fn create_consumer(cx: &mut Context, args: &Args) -> Outcome {
    let now = cx.db.now;
    let mut stream = existing(cx.db, args)?;
    let group = named(&mut stream, args)?;
    let is_new = group.consumer(args[4]).is_none() && group.greet(args[4], now);
    if is_new {
        stream.changed("xgroup-createconsumer");
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn delete_consumer(cx: &mut Context, args: &Args) -> Outcome {
    let mut stream = existing(cx.db, args)?;
    let released = named(&mut stream, args)?.remove_consumer(args[4]);
    if released.is_some() {
        stream.changed("xgroup-delconsumer");
    }
    cx.reply.count(released.unwrap_or(0));
    Ok(())
}

pub fn xreadgroup(cx: &mut Context, args: &Args) -> Outcome {
    let request = Request::read(cx, args, true)?;
    let [group, consumer] = request.reader.ok_or_else(|| error!("ERR Missing GROUP option for XREADGROUP"))?;
    let mut histories = Vec::new();
    for (key, id) in request.keys.iter().zip(request.ids) {
        let has_group = cx.db.read::<Stream>(key)?.is_some_and(|stream| stream.groups.contains_key(group));
        require!(has_group, "{} in XREADGROUP with GROUP option", no_key_or_group(key, group));
        histories.push(match *id {
            b">" => None,
            [sign @ (b'$' | b'+')] => fail!(
                "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
                 consumer by specifying a proper ID, or use the > ID to get new messages. The {0} ID would just \
                 return an empty result set.",
                char::from(*sign)
            ),
            _ => Some(ids::exact(id)?).filter(|id| *id != StreamId::MAX),
        });
    }
    let mut answer = Answer::default();
    let mut retry_in = None;
    for (key, history) in request.keys.iter().zip(histories) {
        let claimant = Claimant { key, group, consumer, now: cx.db.now };
        match history {
            Some(after) => redeliver(cx, &claimant, after, request.count, &mut answer)?,
            None => retry_in = retry_in.into_iter().chain(deliver(cx, &claimant, &request, &mut answer)?).min(),
        }
    }
    match request.timeout {
        _ if answer.finish(cx.reply) => {}
        Some(timeout) if cx.caller.can_wait() => {
            let keys = owned(request.keys);
            let wait =
                KeyWait { keys, kind: Kind::Stream, wakes_on_removal: true, timeout, retry_in, request: owned(args) };
            cx.follow_up().wait = Some(wait);
        }
        _ => cx.reply.null_array(),
    }
    Ok(())
}

/// A pending entry, with its idle time and its count of deliveries.
type Idle = (StreamId, u64, u64);

/// The pending entries that CLAIM takes, and how long it is until there may be another.
fn find_idle(stream: &mut Stream, claimant: &Claimant, request: &Request) -> Outcome<(Vec<Idle>, Option<u64>)> {
    let Some(min_idle) = request.min_idle else { return Ok(Default::default()) };
    claimant.group(stream)?.order_by_delivery();
    let pending = stream.groups.get(claimant.group).into_iter().flat_map(Group::longest_idle);
    let mut waiting = pending
        .filter(|pending| stream.get(pending.id).is_some())
        .map(|pending| (pending.id, claimant.now.saturating_sub(pending.delivered_at), pending.deliveries))
        .peekable();
    let due = std::iter::from_fn(|| waiting.next_if(|(_, idle, _)| *idle >= min_idle)).take(request.count).collect();
    Ok((due, waiting.next().map(|(_, idle, _)| min_idle.saturating_sub(idle))))
}

/// Entries that are there to claim, and then those that the group has not read. Returns how long it is until one may be
/// claimed.
fn deliver(cx: &mut Context, claimant: &Claimant, request: &Request, answer: &mut Answer) -> Outcome<Option<u64>> {
    let mut stream = claimant.open(cx.db, cx.effects)?;
    let (claimed, retry_in) = find_idle(&mut stream, claimant, request)?;
    let &mut Group { last_delivered_id: mut position, entries_read: mut read, .. } = claimant.group(&mut stream)?;
    let unread = position.next().into_iter().flat_map(|first| stream.range(first..=StreamId::MAX));
    let messages: Vec<_> = unread.take(request.count - claimed.len()).collect();
    if messages.is_empty() && claimed.is_empty() {
        return Ok(retry_in);
    }
    let ids: Vec<StreamId> = messages.iter().map(|message| message.id).collect();
    answer.add(cx.reply, claimant.key);
    cx.reply.array(claimed.len() + messages.len());
    let again = claimed.iter().filter_map(|(id, idle, deliveries)| Some((stream.get(*id)?, [*idle, *deliveries])));
    for (message, past) in again.chain(messages.into_iter().map(|message| (message, [0, 0]))) {
        let past = if request.min_idle.is_some() { &past[..] } else { &[] };
        cx.reply.array(2 + past.len());
        reply_id_and_fields(cx.reply, message);
        past.iter().for_each(|number| cx.reply.integer(*number as i64));
    }
    for (id, _, deliveries) in claimed {
        let group = claimant.group(&mut stream)?;
        claimant.assign(group, &[id], claimant.now, once_more(deliveries), cx.effects);
        claimant.note_activity(group);
    }
    for id in &ids {
        (position, read) = (*id, stream.count_after(position, read, *id));
    }
    let group = claimant.group(&mut stream)?;
    group.last_delivered_id = position;
    group.entries_read = read;
    if !request.no_ack && !ids.is_empty() {
        claimant.assign(group, &ids, claimant.now, 1, cx.effects);
        claimant.note_activity(group);
    }
    claimant.log_position(group, cx.effects);
    stream.changed_as(Event::SILENT);
    Ok(retry_in)
}

/// The consumer's own pending entries. One that has been deleted comes with no fields.
fn redeliver(cx: &mut Context, claimant: &Claimant, after: StreamId, count: usize, answer: &mut Answer) -> Outcome {
    let mut stream = claimant.open(cx.db, cx.effects)?;
    let held = claimant.group(&mut stream)?.consumer(claimant.consumer).zip(after.next());
    let ids: Vec<_> =
        held.into_iter().flat_map(|(own, first)| own.pending_ids(first..=StreamId::MAX)).take(count).collect();
    answer.add(cx.reply, claimant.key);
    cx.reply.array(ids.len());
    for id in ids {
        let Some(message) = stream.get(id) else {
            cx.reply.array(2);
            cx.reply.bulk(id.to_string());
            cx.reply.null_array();
            continue;
        };
        reply_message(cx.reply, message);
        let group = claimant.group(&mut stream)?;
        let deliveries = group.pending(id).map_or(1, |pending| once_more(pending.deliveries));
        claimant.assign(group, &[id], claimant.now, deliveries, cx.effects);
        stream.changed_as(Event::SILENT);
    }
    Ok(())
}

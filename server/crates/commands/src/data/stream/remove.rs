//! Removing entries by id.

use super::ids;
use crate::{
    args::{Args, Options},
    context::Context,
    error::{Error, Outcome, error},
};
use russet_format::StreamId;
use russet_store::{
    Edit, Event,
    stream::{References, Stream},
};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    NotFound = -1,
    Deleted = 1,
    StillNeeded = 2,
}

pub fn references(word: &[u8]) -> Option<References> {
    match word {
        b"keepref" => Some(References::Keep),
        b"delref" => Some(References::Delete),
        b"acked" => Some(References::Respect),
        _ => None,
    }
}

pub fn xdel(cx: &mut Context, args: &Args) -> Outcome {
    let mut count = 0;
    if let Some(mut stream) = cx.db.edit::<Stream>(args[1])? {
        count = ids::all_exact(&args[2..])?.into_iter().filter(|id| stream.delete(*id)).count();
        if count > 0 {
            stream.changed("xdel");
        }
    }
    cx.reply.count(count);
    Ok(())
}

pub fn xdelex(cx: &mut Context, args: &Args) -> Outcome {
    remove_each(cx, args[1], None, &args[2..])
}

pub fn xackdel(cx: &mut Context, args: &Args) -> Outcome {
    remove_each(cx, args[1], Some(args[2]), &args[3..])
}

/// With a group, only entries that are pending in it are touched, and those are acknowledged first.
fn remove_each(cx: &mut Context, key: &[u8], group: Option<&[u8]>, options: &Args) -> Outcome {
    let stream = cx.db.edit::<Stream>(key)?;
    let (policy, ids) = read_options(Options(options))?;
    cx.reply.array(ids.len());
    let Some(mut stream) = stream.filter(|stream| group.is_none_or(|group| stream.groups.contains_key(group))) else {
        ids.iter().for_each(|_| cx.reply.integer(Fate::NotFound as i64));
        return Ok(());
    };
    let length = stream.len();
    for id in ids::all_exact(ids)? {
        cx.reply.integer(remove(&mut stream, group, id, policy) as i64);
    }
    if stream.len() < length {
        stream.changed("xdel");
    }
    Ok(())
}

fn remove(stream: &mut Edit<'_, Stream>, group: Option<&[u8]>, id: StreamId, policy: References) -> Fate {
    if group.is_some_and(|name| !stream.groups.get_mut(name).is_some_and(|group| group.acknowledge(id))) {
        return Fate::NotFound;
    }
    if (policy == References::Delete && stream.release(id)) || group.is_some() {
        stream.changed_as(Event::SILENT);
    }
    if policy == References::Respect && stream.is_needed(id) {
        Fate::StillNeeded
    } else if stream.delete(id) || group.is_some() {
        Fate::Deleted
    } else {
        Fate::NotFound
    }
}

fn read_options<'a, 'b>(mut options: Options<'a, 'b>) -> Outcome<(References, &'b Args<'a>)> {
    let mut policy = None;
    let mut ids = None;
    while let Some(word) = options.word() {
        match references(&word) {
            Some(found) if policy.is_none() => policy = Some(found),
            None if &word[..] == b"ids" => ids = Some(ids::counted(&mut options)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((policy.unwrap_or_default(), ids.ok_or_else(|| error!("ERR IDS option is required"))?))
}

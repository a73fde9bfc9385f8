//! Reading without a group, and what XREAD shares with XREADGROUP.

use super::{ids, reply_messages};
use crate::{
    args::{ArgList, Args, Options, timeout_in_millis},
    context::Context,
    error::{Error, Outcome, error, fail, require},
};
use russet_format::StreamId;
use russet_resp::{Deferred, Reply};
use russet_store::{Kind, stream::Stream};

pub struct Request<'a, 'b> {
    pub count: usize,
    pub timeout: Option<u64>,
    /// The group and the consumer.
    pub reader: Option<[&'a [u8]; 2]>,
    pub no_ack: bool,
    /// Pending entries that have been idle this long are claimed first.
    pub min_idle: Option<u64>,
    pub keys: &'b Args<'a>,
    pub ids: &'b Args<'a>,
}

impl<'a, 'b> Request<'a, 'b> {
    pub fn read(cx: &Context, args: &'b Args<'a>, grouped: bool) -> Outcome<Self> {
        let mut request =
            Self { count: usize::MAX, timeout: None, reader: None, no_ack: false, min_idle: None, keys: &[], ids: &[] };
        let mut options = Options(&args[1..]);
        let only_grouped = |name| {
            require!(grouped, "ERR The {name} option is only supported by XREADGROUP. You called XREAD instead.");
            Ok(())
        };
        loop {
            match (&options.word().ok_or(Error::SYNTAX)?[..], options.left()) {
                (b"block", 1..) => request.timeout = Some(timeout_in_millis(cx.db.now, options.value()?)?),
                (b"count", 1..) => {
                    request.count =
                        usize::try_from(options.integer()?).ok().filter(|count| *count > 0).unwrap_or(usize::MAX)
                }
                (b"group", 2..) => {
                    request.reader =
                        Some(only_grouped("GROUP").and_then(|()| Ok([options.value()?, options.value()?]))?)
                }
                (b"claim", 1..) => {
                    only_grouped("CLAIM")?;
                    let idle =
                        options.integer().map_err(|_| error!("ERR min-idle-time is not an integer or out of range"))?;
                    request.min_idle =
                        Some(idle.try_into().map_err(|_| error!("ERR min-idle-time must be a positive integer"))?);
                }
                (b"noack", _) => request.no_ack = only_grouped("NOACK").map(|()| true)?,
                (b"streams", 1..) => break,
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.left() % 2 == 1 {
            let (name, ids) = if grouped { ("xreadgroup", " or '>'") } else { ("xread", ", '+', or '$'") };
            fail!("ERR Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified.");
        }
        (request.keys, request.ids) = options.0.split_at(options.left() / 2);
        Ok(request)
    }
}

/// The reply's streams: a map in RESP3, and pairs in RESP2.
#[derive(Default)]
pub struct Answer {
    place: Option<Deferred>,
    streams: usize,
}

impl Answer {
    /// The stream's entries come next.
    pub fn add(&mut self, reply: &mut Reply, key: &[u8]) {
        self.place.get_or_insert_with(|| reply.defer());
        self.streams += 1;
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(key);
    }

    /// Returns whether there was anything to say.
    pub fn finish(self, reply: &mut Reply) -> bool {
        let header = if reply.is_resp3() { Reply::map } else { Reply::array };
        self.place.map(|place| reply.close(place, header, self.streams)).is_some()
    }
}

pub fn xlen(cx: &mut Context, args: &Args) -> Outcome {
    cx.reply.count(cx.db.read::<Stream>(args[1])?.map_or(0, |stream| stream.len()));
    Ok(())
}

pub fn xrange(cx: &mut Context, args: &Args, reverse: bool) -> Outcome {
    let (start, end) = if reverse { (args[3], args[2]) } else { (args[2], args[3]) };
    let ids = ids::start(start)?..=ids::end(end)?;
    let mut options = Options(&args[4..]);
    let mut count = usize::MAX;
    while let Some(word) = options.word() {
        match &word[..] {
            b"count" => count = options.integer()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    match cx.db.read::<Stream>(args[1])? {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(stream) if reverse => reply_messages(cx.reply, stream.range(ids).rev().take(count)),
        Some(stream) => reply_messages(cx.reply, stream.range(ids).take(count)),
    }
    Ok(())
}

pub fn xread(cx: &mut Context, args: &Args) -> Outcome {
    let request = Request::read(cx, args, false)?;
    let mut answer = Answer::default();
    let mut positions = Vec::new();
    for (key, id) in request.keys.iter().zip(request.ids) {
        let stream = cx.db.read::<Stream>(key)?.unwrap_or_default();
        let after = match *id {
            b"$" => stream.last_id,
            b"+" => stream.iter().next_back().and_then(|last| last.id.previous()).unwrap_or_default(),
            b">" => fail!(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option."
            ),
            _ => ids::exact(id)?,
        };
        let mut messages = after.next().into_iter().flat_map(|first| stream.range(first..=StreamId::MAX)).peekable();
        if messages.peek().is_some() {
            answer.add(cx.reply, key);
            reply_messages(cx.reply, messages.take(request.count));
        }
        positions.push(after);
    }
    match request.timeout {
        _ if answer.finish(cx.reply) => {}
        None => cx.reply.null_array(),
        Some(timeout) => {
            // `$` means the end of the stream now, and not when the request runs again.
            let positions: Vec<String> = positions.iter().map(StreamId::to_string).collect();
            let head = args[..args.len() - positions.len()].iter().copied();
            let retry: ArgList = head.chain(positions.iter().map(String::as_bytes)).collect();
            cx.block_on_keys(request.keys, Kind::Stream, timeout, &retry)?;
        }
    }
    Ok(())
}

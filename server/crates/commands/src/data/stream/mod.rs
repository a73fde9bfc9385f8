//! Streams. What depends on the clock, or on how entries lie in nodes, is logged in a form that does not.

mod claim;
mod groups;
mod ids;
mod info;
mod pending;
mod producers;
mod read;
mod remove;
mod write;

use crate::{
    args::text,
    context::Handler,
    error::{Error, error},
    table::commands,
};
use russet_resp::Reply;
use russet_store::stream::Message;

commands! {
    Handler:
    "xadd", -5, [WRITE DENYOOM FAST STREAM], [key(1, RW | UPDATE)] => write::xadd;
    "xtrim", -4, [WRITE STREAM], [key(1, RW | DELETE)] => write::xtrim;
    "xsetid", -3, [WRITE DENYOOM FAST STREAM], [key(1, RW | UPDATE)] => write::xsetid;
    "xcfgset", -2, [WRITE FAST STREAM], [key(1, RW | UPDATE)] => producers::xcfgset;
    "xidmprecord", 5, [WRITE DENYOOM FAST STREAM], [key(1, RW | UPDATE)] => producers::xidmprecord;
    "xdel", -3, [WRITE FAST STREAM], [key(1, RW | DELETE)] => remove::xdel;
    "xdelex", -5, [WRITE FAST STREAM], [key(1, RW | DELETE)] => remove::xdelex;
    "xackdel", -6, [WRITE FAST STREAM], [key(1, RW | UPDATE | DELETE)] => remove::xackdel;
    "xlen", 2, [READONLY FAST STREAM], [key(1, RO)] => read::xlen;
    "xrange", -4, [READONLY STREAM], [key(1, RO | ACCESS)] => |cx, args| read::xrange(cx, args, false);
    "xrevrange", -4, [READONLY STREAM], [key(1, RO | ACCESS)] => |cx, args| read::xrange(cx, args, true);
    "xread", -4, [READONLY BLOCKING STREAM], [after("STREAMS", 1, -1, 2, RO | ACCESS)] => read::xread;
    "xreadgroup", -7, [WRITE BLOCKING STREAM], [after("STREAMS", 4, -1, 2, RO | ACCESS)] => groups::xreadgroup;
    "xack", -4, [WRITE FAST STREAM], [key(1, RW | UPDATE)] => pending::xack;
    "xnack", -7, [WRITE FAST STREAM], [key(1, RW | UPDATE)] => pending::xnack;
    "xpending", -3, [READONLY STREAM], [key(1, RO | ACCESS)] => pending::xpending;
    "xclaim", -6, [WRITE FAST STREAM], [key(1, RW | UPDATE)] => claim::xclaim;
    "xautoclaim", -6, [WRITE FAST STREAM], [key(1, RW | DELETE)] => claim::xautoclaim;
    "xgroup", -2, [], [];
    "xgroup|create", -5, [WRITE DENYOOM STREAM], [key(2, RW | INSERT)] => groups::create;
    "xgroup|setid", -5, [WRITE STREAM], [key(2, RW | UPDATE)] => groups::set_id;
    "xgroup|destroy", 4, [WRITE STREAM], [key(2, RW | DELETE)] => groups::destroy;
    "xgroup|createconsumer", 5, [WRITE DENYOOM STREAM], [key(2, RW | INSERT)] => groups::create_consumer;
    "xgroup|delconsumer", 5, [WRITE STREAM], [key(2, RW | DELETE)] => groups::delete_consumer;
    "xgroup|help", 2, [LOADING STALE STREAM], [];
    "xinfo", -2, [], [];
    "xinfo|stream", -3, [READONLY STREAM], [key(2, RO | ACCESS)] => info::stream;
    "xinfo|groups", 3, [READONLY STREAM], [key(2, RO | ACCESS)] => info::groups;
    "xinfo|consumers", 4, [READONLY STREAM], [key(2, RO | ACCESS)] => info::consumers;
    "xinfo|help", 2, [LOADING STALE STREAM], [];
}

fn reply_message(reply: &mut Reply, message: Message<'_>) {
    reply.array(2);
    reply_id_and_fields(reply, message);
}

fn reply_id_and_fields(reply: &mut Reply, message: Message<'_>) {
    reply.bulk(message.id.to_string());
    reply.array(2 * message.field_count);
    message.fields().flat_map(<[_; 2]>::from).for_each(|text| reply.bulk(text));
}

fn reply_messages<'a>(reply: &mut Reply, messages: impl Iterator<Item = Message<'a>>) {
    let place = reply.defer();
    let count = messages.map(|message| reply_message(reply, message)).count();
    reply.close(place, Reply::array, count);
}

/// A stored counter or time, which Redis shows as signed.
fn reply_number(reply: &mut Reply, number: Option<u64>) {
    match number {
        Some(number) => reply.integer(number as i64),
        None => reply.null(),
    }
}

fn no_key_or_group(key: &[u8], group: &[u8]) -> Error {
    error!("NOGROUP No such key '{}' or consumer group '{}'", text(key), text(group))
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    error!("NOGROUP No such consumer group '{}' for key name '{}'", text(group), text(key))
}

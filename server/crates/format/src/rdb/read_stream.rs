//! Reads a stream. Each of its five layouts adds to the one before: counters, consumers' active times, the cache
//! of idempotent producers, and entries released by XNACK.

use super::{
    Problem, Reader, Stop,
    codes::{entry_flag, kind},
    packed::{Element, Packing, owned},
};
use crate::{
    Bytes, Consumer, ConsumerGroup, PendingEntry, Producer, Producers, Stream, StreamEntry, StreamId, StreamMetadata,
};

/// Entries share their node's field names, so a small node could ask for any amount of memory.
const MAX_NODE_EXPANSION: usize = 1024;

/// What Redis stores by default for a stream that has had none.
const UNUSED_PRODUCERS: Producers<'static> =
    Producers { seconds: 100, most_ids: 100, known: Vec::new(), added: 0, duplicates: 0 };

pub fn read_stream<'a>(input: &mut Reader<'a>, layout: u8) -> Result<Stream<'a>, Stop> {
    let mut entries = Vec::new();
    for _ in 0..input.length()? {
        let base = input.string()?.as_ref().try_into().map_err(|_| Problem::Damaged("stream node id"))?;
        let base = StreamId::from_be_bytes(base);
        match input.string()? {
            Bytes::Borrowed(blob) => entries.extend(node(base, blob)?),
            Bytes::Owned(blob) => entries.extend(node(base, &blob)?.into_iter().map(|entry| StreamEntry {
                id: entry.id,
                fields: entry.fields.into_iter().map(|(field, value)| (owned(field), owned(value))).collect(),
            })),
        }
    }
    let (length, last_id) = (input.length()?, id(input)?);
    let ordered = entries.is_sorted_by(|a, b| a.id < b.id) && entries.last().is_none_or(|last| last.id <= last_id);
    if length != entries.len() as u64 || !ordered {
        return Err(Problem::Damaged("stream").into());
    }
    let (first_id, max_deleted_id, entries_added) = match layout {
        kind::STREAM_1 => (entries.first().map(|first| first.id).unwrap_or_default(), StreamId::default(), length),
        _ => (id(input)?, id(input)?, input.length()?),
    };
    let mut groups = input.many(|input| group(input, layout))?;
    // The first layout has no counts. They start from the entries that are left, for a group at either end of those.
    for group in groups.iter_mut().filter(|_| layout == kind::STREAM_1) {
        group.entries_read = match group.last_delivered_id {
            id if id == last_id || length == 0 => Some(length),
            id => (id <= first_id).then_some((id == first_id).into()),
        };
    }
    let producers = if layout >= kind::STREAM_4 { Some(read_producers(input)?) } else { None };
    let producers = producers.filter(|producers| *producers != UNUSED_PRODUCERS);
    let metadata = StreamMetadata { last_id, first_id, max_deleted_id, entries_added, groups, producers };
    Ok(Stream { entries, metadata })
}

fn id(input: &mut Reader<'_>) -> Result<StreamId, Stop> {
    Ok(StreamId { ms: input.length()?, sequence: input.length()? })
}

fn raw_id(input: &mut Reader<'_>) -> Result<StreamId, Stop> {
    Ok(StreamId::from_be_bytes(input.array()?))
}

fn node(base: StreamId, blob: &[u8]) -> Result<Vec<StreamEntry<'_>>, Problem> {
    let budget = blob.len().saturating_mul(MAX_NODE_EXPANSION);
    node_entries(base, &Packing::Listpack.elements(blob)?, budget).ok_or(Problem::Damaged("stream node"))
}

/// `<live> <deleted> <count> <name>* 0`, then for each entry
/// `<flags> <ms - base> <sequence - base> (<value>* | <count> (<name> <value>)*) <elements in the entry>`.
fn node_entries<'a>(base: StreamId, mut rest: &[Element<'a>], mut budget: usize) -> Option<Vec<StreamEntry<'a>>> {
    let integer = |rest: &mut &[Element<'a>]| rest.split_off_first()?.integer();
    let count = |rest: &mut &[Element<'a>]| usize::try_from(integer(rest)?).ok();
    let (live, _deleted, name_count) = (count(&mut rest)?, count(&mut rest)?, count(&mut rest)?);
    let names = rest.split_off(..name_count)?;
    let names_size: usize = names.iter().map(|name| name.bytes().len()).sum();
    integer(&mut rest)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let flags = integer(&mut rest)?;
        let ms = base.ms.wrapping_add_signed(integer(&mut rest)?);
        let sequence = base.sequence.wrapping_add_signed(integer(&mut rest)?);
        let fields = if flags & entry_flag::SAME_FIELDS != 0 {
            budget = budget.checked_sub(names_size)?;
            names
                .iter()
                .zip(rest.split_off(..names.len())?)
                .map(|(name, value)| (name.bytes(), value.bytes()))
                .collect()
        } else {
            let elements = count(&mut rest)?.checked_mul(2)?;
            rest.split_off(..elements)?
                .as_chunks()
                .0
                .iter()
                .map(|[name, value]| (name.bytes(), value.bytes()))
                .collect()
        };
        integer(&mut rest)?;
        if flags & entry_flag::DELETED == 0 {
            entries.push(StreamEntry { id: StreamId { ms, sequence }, fields });
        }
    }
    (entries.len() == live).then_some(entries)
}

fn group<'a>(input: &mut Reader<'a>, layout: u8) -> Result<ConsumerGroup<'a>, Stop> {
    let (name, last_delivered_id) = (input.string()?, id(input)?);
    let entries_read = if layout == kind::STREAM_1 { u64::MAX } else { input.length()? };
    let pending = input.many(|input| {
        Ok(PendingEntry { id: raw_id(input)?, delivered_at: input.time()? as u64, deliveries: input.length()? })
    })?;
    let mut consumers = input.many(|input| {
        let (name, seen_at) = (input.string()?, input.time()?);
        let active_at = if layout >= kind::STREAM_3 { input.time()? } else { seen_at };
        Ok(Consumer {
            name,
            seen_at: seen_at as u64,
            active_at: active_at.try_into().ok(),
            pending: input.many(raw_id)?,
        })
    })?;
    if layout >= kind::STREAM_5 {
        adopt_released(&mut consumers, input.many(raw_id)?);
    }
    let mut owned: Vec<StreamId> = consumers.iter().flat_map(|consumer| &consumer.pending).copied().collect();
    owned.sort_unstable();
    if !owned.is_sorted_by(|a, b| a < b) || !owned.iter().eq(pending.iter().map(|entry| &entry.id)) {
        return Err(Problem::Damaged("consumer group").into());
    }
    let entries_read = (entries_read != u64::MAX).then_some(entries_read);
    Ok(ConsumerGroup { name, last_delivered_id, entries_read, pending, consumers })
}

/// Released entries stay pending under the empty name, which is how XPENDING shows them.
fn adopt_released(consumers: &mut Vec<Consumer<'_>>, mut released: Vec<StreamId>) {
    if released.is_empty() {
        return;
    }
    let unnamed = consumers.iter().position(|consumer| consumer.name.is_empty()).map(|index| consumers.remove(index));
    let mut unnamed =
        unnamed.unwrap_or(Consumer { name: Bytes::default(), seen_at: 0, active_at: None, pending: Vec::new() });
    unnamed.pending.append(&mut released);
    unnamed.pending.sort_unstable();
    consumers.insert(0, unnamed);
}

pub fn read_producers(input: &mut Reader<'_>) -> Result<Producers<'static>, Stop> {
    let (seconds, most_ids) = (input.length()?, input.length()?);
    let known = input.many(|input| {
        let name = owned(input.string()?);
        Ok(Producer { name, ids: input.many(|input| Ok((owned(input.string()?), id(input)?)))? })
    })?;
    Ok(Producers { seconds, most_ids, known, added: input.length()?, duplicates: input.length()? })
}

//! Writes a stream: listpack nodes of entries, then the metadata.

use super::{
    codes::{ACTIVE_TIMES, PRODUCERS, entry_flag},
    encode::{OLDEST_STREAM, STREAM, STREAM_WITH_ACTIVE_TIMES, STREAM_WITH_PRODUCERS, ValueType, aux, length, string},
    listpack::Builder,
};
use crate::{ConsumerGroup, Producers, Stream, StreamEntry, StreamId, StreamMetadata};
use std::borrow::Borrow;

// Redis's defaults for a node.
const NODE_ENTRIES: usize = 100;
const NODE_BYTES: usize = 4096;

/// The oldest type that loses nothing, or else the newest that a reader of this version knows.
pub fn stream_type(metadata: &StreamMetadata<'_>, reader: u16) -> ValueType {
    let mut consumers = metadata.groups.iter().flat_map(|group| &group.consumers);
    let has_active_times = consumers.any(|consumer| consumer.active_at != Some(consumer.seen_at));
    let types = [
        (STREAM_WITH_PRODUCERS, metadata.producers.is_some()),
        (STREAM_WITH_ACTIVE_TIMES, has_active_times),
        (STREAM, true),
    ];
    let fitting = types.into_iter().find(|(value_type, is_needed)| *is_needed && value_type.version <= reader);
    fitting.map_or(OLDEST_STREAM, |(value_type, _)| value_type)
}

/// Goes before the key of a [`STREAM`], so that Russet loses nothing of it and every peer still loads it.
pub fn active_times(out: &mut Vec<u8>, times: impl Iterator<Item = Option<u64>>) {
    let times: Vec<_> = times.map(|time| time.map_or(String::new(), |time| time.to_string())).collect();
    aux(out, ACTIVE_TIMES, times.join(","));
}

/// As [`active_times`].
pub fn producers_field(out: &mut Vec<u8>, stored: &Producers<'_>) {
    let mut field = Vec::new();
    producers(&mut field, stored);
    aux(out, PRODUCERS, field);
}

fn producers(out: &mut Vec<u8>, stored: &Producers<'_>) {
    [stored.seconds, stored.most_ids, stored.known.len() as u64].into_iter().for_each(|number| length(out, number));
    for producer in &stored.known {
        string(out, &producer.name);
        length(out, producer.ids.len() as u64);
        for (own, entry) in &producer.ids {
            string(out, own);
            id(out, *entry);
        }
    }
    [stored.added, stored.duplicates].into_iter().for_each(|number| length(out, number));
}

pub fn stream(out: &mut Vec<u8>, value_type: ValueType, stream: &Stream<'_>) {
    let (mut count, mut bytes) = (0, 0);
    let nodes = stream.entries.chunk_by(|entry, _| {
        count += 1;
        bytes += entry.fields.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        let has_room = count < NODE_ENTRIES && bytes < NODE_BYTES;
        if !has_room {
            (count, bytes) = (0, 0);
        }
        has_room
    });
    let nodes: Vec<_> = nodes.collect();
    length(out, nodes.len() as u64);
    nodes.into_iter().for_each(|entries| stream_node(out, entries));
    stream_metadata(out, value_type, stream.entries.len() as u64, &stream.metadata);
}

/// One node: at least one entry, in ascending order, and less than 4 GiB in all.
pub fn stream_node<'a>(out: &mut Vec<u8>, entries: impl IntoIterator<Item = impl Borrow<StreamEntry<'a>>>) {
    let mut entries = entries.into_iter().peekable();
    let Some(first) = entries.peek().map(Borrow::<StreamEntry>::borrow) else { return };
    let base = first.id;
    let names: Vec<_> = first.fields.iter().map(|(name, _)| name.clone()).collect();
    let (mut body, mut count) = (Builder::default(), 0);
    for entry in entries {
        let StreamEntry { id, fields } = entry.borrow();
        let same_fields = fields.iter().map(|(name, _)| name).eq(&names);
        body.integer(if same_fields { entry_flag::SAME_FIELDS } else { 0 });
        body.integer(id.ms.wrapping_sub(base.ms) as i64);
        body.integer(id.sequence.wrapping_sub(base.sequence) as i64);
        let field_count = fields.len() as i64;
        if !same_fields {
            body.integer(field_count);
        }
        for (name, value) in fields {
            if !same_fields {
                body.text(name);
            }
            body.text(value);
        }
        body.integer(if same_fields { 3 + field_count } else { 4 + 2 * field_count });
        count += 1;
    }
    let mut node = Builder::default();
    [count, 0, names.len() as i64].into_iter().for_each(|number| node.integer(number));
    names.iter().for_each(|name| node.text(name));
    node.integer(0);
    node.append(&body);
    string(out, &base.to_be_bytes());
    length(out, node.size() as u64);
    node.write(out);
}

/// What follows the nodes. `value_type` is the one that began the key, and `entries` counts those in the nodes.
pub fn stream_metadata(out: &mut Vec<u8>, value_type: ValueType, entries: u64, metadata: &StreamMetadata<'_>) {
    length(out, entries);
    id(out, metadata.last_id);
    if value_type != OLDEST_STREAM {
        id(out, metadata.first_id);
        id(out, metadata.max_deleted_id);
        length(out, metadata.entries_added);
    }
    length(out, metadata.groups.len() as u64);
    metadata.groups.iter().for_each(|each| group(out, value_type, each));
    if let Some(stored) = metadata.producers.as_ref().filter(|_| value_type == STREAM_WITH_PRODUCERS) {
        producers(out, stored);
    }
}

fn id(out: &mut Vec<u8>, id: StreamId) {
    length(out, id.ms);
    length(out, id.sequence);
}

fn group(out: &mut Vec<u8>, value_type: ValueType, group: &ConsumerGroup<'_>) {
    string(out, &group.name);
    id(out, group.last_delivered_id);
    if value_type != OLDEST_STREAM {
        length(out, group.entries_read.unwrap_or(u64::MAX));
    }
    let mut pending = group.pending.clone();
    pending.sort_unstable_by_key(|entry| entry.id);
    length(out, pending.len() as u64);
    for entry in pending {
        out.extend(entry.id.to_be_bytes());
        out.extend(entry.delivered_at.to_le_bytes());
        length(out, entry.deliveries);
    }
    length(out, group.consumers.len() as u64);
    for consumer in &group.consumers {
        string(out, &consumer.name);
        out.extend(consumer.seen_at.to_le_bytes());
        if value_type.version >= STREAM_WITH_ACTIVE_TIMES.version {
            out.extend(consumer.active_at.unwrap_or(u64::MAX).to_le_bytes());
        }
        length(out, consumer.pending.len() as u64);
        out.extend(consumer.pending.iter().flat_map(|id| id.to_be_bytes()));
    }
}

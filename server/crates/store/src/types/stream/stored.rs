//! A stream as RDB holds it.

use super::{Group, Message, NodeLimits, Producers, Stream};
use russet_format::{self as format, ConsumerGroup, PendingEntry, StreamId, StreamMetadata};

impl Stream {
    /// `None` when two groups, or two consumers of a group, have one name.
    pub fn from_stored(stored: &format::Stream<'_>) -> Option<Self> {
        let mut stream = Self::default();
        for entry in &stored.entries {
            let fields: Vec<&[u8]> = entry.fields.iter().flat_map(|(name, value)| [&**name, &**value]).collect();
            stream.add(entry.id, &fields, NodeLimits::default());
        }
        for group in &stored.metadata.groups {
            if stream.groups.insert(group.name.to_vec(), load_group(group)?).is_some() {
                return None;
            }
        }
        let StreamMetadata { last_id, max_deleted_id, entries_added, .. } = stored.metadata;
        let producers = stored.metadata.producers.as_ref().map(|stored| Producers::from_stored(stored).into());
        Some(Self { last_id, max_deleted_id, entries_added, producers, ..stream })
    }

    /// The entries of each node.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = impl Iterator<Item = Message<'_>>> {
        self.nodes.iter().map(|node| node.iter())
    }

    /// Whether a consumer's two times differ, which the oldest form that every peer loads cannot say.
    pub fn has_active_times(&self) -> bool {
        let mut consumers = self.groups.values().flat_map(Group::consumers);
        consumers.any(|(_, consumer)| consumer.active_at != Some(consumer.seen_at))
    }

    pub fn metadata(&self) -> StreamMetadata<'_> {
        let Self { last_id, max_deleted_id, entries_added, .. } = *self;
        let groups = self.groups.iter().map(|(name, group)| store_group(name, group)).collect();
        let producers = self.producers.as_deref().map(Producers::stored);
        StreamMetadata { last_id, first_id: self.first_id(), max_deleted_id, entries_added, groups, producers }
    }
}

fn load_group(stored: &ConsumerGroup<'_>) -> Option<Group> {
    let mut group = Group::new(stored.last_delivered_id, stored.entries_read);
    for consumer in &stored.consumers {
        group.greet(&consumer.name, consumer.seen_at).then_some(())?;
        group.consumer_mut(&consumer.name)?.active_at = consumer.active_at;
        for id in &consumer.pending {
            let pending = stored.pending[stored.pending.binary_search_by_key(id, |pending| pending.id).ok()?];
            group.assign(*id, &consumer.name, pending.delivered_at, pending.deliveries);
        }
    }
    Some(group)
}

fn store_group<'a>(name: &'a [u8], group: &'a Group) -> ConsumerGroup<'a> {
    let pending = group.pending_from(StreamId::default());
    let consumers = group.consumers().map(|(name, consumer)| format::Consumer {
        name: name.into(),
        seen_at: consumer.seen_at,
        active_at: consumer.active_at,
        pending: consumer.pending_ids(StreamId::ALL).collect(),
    });
    ConsumerGroup {
        name: name.into(),
        last_delivered_id: group.last_delivered_id,
        entries_read: group.entries_read,
        pending: pending
            .map(|one| PendingEntry { id: one.id, delivered_at: one.delivered_at, deliveries: one.deliveries })
            .collect(),
        consumers: consumers.collect(),
    }
}

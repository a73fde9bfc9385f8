//! A consumer group: how far it has read, and which consumer holds each entry that is not acknowledged.

use crate::rank_tree::RankTree;
use russet_format::StreamId;
use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

#[derive(Clone, Default)]
pub struct Group {
    pub last_delivered_id: StreamId,
    /// How many of the entries ever added come up to `last_delivered_id`, when that is known.
    pub entries_read: Option<u64>,
    /// By id. Each is also listed by its consumer.
    pending: RankTree<Pending>,
    /// The same by their time of delivery, once that order has been asked for.
    by_delivery: Option<RankTree<(u64, StreamId)>>,
    consumers: BTreeMap<Arc<[u8]>, Consumer>,
}

#[derive(Clone)]
pub struct Pending {
    pub id: StreamId,
    pub consumer: Arc<[u8]>,
    pub delivered_at: u64,
    pub deliveries: u64,
}

#[derive(Clone, Default)]
pub struct Consumer {
    pub seen_at: u64,
    /// When it last got an entry.
    pub active_at: Option<u64>,
    pending: RankTree<StreamId>,
}

impl Consumer {
    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_ids(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamId> + '_ {
        let first = self.pending.partition_point(|id| id < ids.start());
        self.pending.range(first..usize::MAX).copied().take_while(move |id| id <= ids.end())
    }
}

impl Group {
    pub fn new(last_delivered_id: StreamId, entries_read: Option<u64>) -> Self {
        Self { last_delivered_id, entries_read, ..Self::default() }
    }

    /// In order of name.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter().map(|(name, consumer)| (&**name, consumer))
    }

    /// All but the one that only holds released entries, which has no name and was never seen.
    pub fn readers(&self) -> Vec<(&[u8], &Consumer)> {
        self.consumers().filter(|(name, consumer)| !name.is_empty() || consumer.seen_at > 0).collect()
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Notes that a consumer was seen. Returns whether it is new.
    pub fn greet(&mut self, name: &[u8], now: u64) -> bool {
        match self.consumers.get_mut(name) {
            Some(consumer) => {
                consumer.seen_at = now;
                false
            }
            None => self.consumers.insert(name.into(), Consumer { seen_at: now, ..Consumer::default() }).is_none(),
        }
    }

    /// Returns how many pending entries went with it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let held = self.consumers.remove(name)?.pending;
        held.range(0..held.len()).for_each(|id| _ = self.acknowledge(*id));
        Some(held.len())
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(self.rank(id)).filter(|pending| pending.id == id)
    }

    pub fn pending_from(&self, first: StreamId) -> impl DoubleEndedIterator<Item = &Pending> {
        self.pending.range(self.rank(first)..usize::MAX)
    }

    /// Has [`Self::longest_idle`] work from here on.
    pub fn order_by_delivery(&mut self) {
        if self.by_delivery.is_none() {
            let mut times: Vec<_> = self.pending.range(0..usize::MAX).map(|it| (it.delivered_at, it.id)).collect();
            times.sort_unstable();
            let order = self.by_delivery.insert(RankTree::default());
            times.into_iter().for_each(|time| order.insert(order.len(), time));
        }
    }

    /// The pending entries, from the one that was delivered longest ago.
    pub fn longest_idle(&self) -> impl Iterator<Item = &Pending> {
        self.by_delivery.iter().flat_map(|order| order.range(0..usize::MAX)).filter_map(|(_, id)| self.pending(*id))
    }

    /// Makes an entry pending with this consumer, which must exist, whoever held it before.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], delivered_at: u64, deliveries: u64) {
        let Some(name) = self.consumers.get_key_value(consumer).map(|(name, _)| name.clone()) else { return };
        self.acknowledge(id);
        self.pending.insert(self.rank(id), Pending { id, consumer: name, delivered_at, deliveries });
        if let Some(order) = &mut self.by_delivery {
            order.insert(order.partition_point(|other| *other < (delivered_at, id)), (delivered_at, id));
        }
        if let Some(Consumer { pending, .. }) = self.consumers.get_mut(consumer) {
            pending.insert(pending.partition_point(|held| *held < id), id);
        }
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let rank = self.rank(id);
        if self.pending.get(rank).is_none_or(|pending| pending.id != id) {
            return false;
        }
        let Some(removed) = self.pending.remove(rank) else { return false };
        if let Some(order) = &mut self.by_delivery {
            order.remove(order.partition_point(|other| *other < (removed.delivered_at, id)));
        }
        if let Some(Consumer { pending, .. }) = self.consumers.get_mut(&removed.consumer) {
            pending.remove(pending.partition_point(|held| *held < id));
        }
        true
    }

    /// Whether the group has yet to read an entry, or to acknowledge it.
    pub fn needs(&self, id: StreamId) -> bool {
        id > self.last_delivered_id || self.pending(id).is_some()
    }

    pub(super) fn memory(&self) -> usize {
        let per_pending = size_of::<Pending>() + size_of::<StreamId>();
        size_of::<Self>() + self.pending.len() * per_pending + self.consumers.len() * 2 * size_of::<Consumer>()
    }

    fn rank(&self, id: StreamId) -> usize {
        self.pending.partition_point(|pending| pending.id < id)
    }
}

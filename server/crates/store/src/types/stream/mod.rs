//! A stream: entries in order of id, in nodes that clones share, and its consumer groups.

mod group;
mod node;
mod producers;
mod progress;
mod stored;
#[cfg(test)]
mod tests;
mod trim;

pub use group::{Consumer, Group, Pending};
pub use node::Message;
pub use producers::{Producers, Retention};
pub use trim::{References, Threshold, Trim, Trimmed};

use super::Shape;
use crate::Compactor;
use node::Node;
use russet_format::StreamId;
use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
};
use triomphe::Arc;

/// When a node is full. Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub entries: usize,
    pub bytes: usize,
}

/// RDB cannot hold a node of 4 GiB.
const MAX_NODE_BYTES: usize = 1 << 30;

impl Default for NodeLimits {
    fn default() -> Self {
        Self { entries: 100, bytes: 4096 }
    }
}

#[derive(Clone, Default)]
pub struct Stream {
    /// None is empty.
    nodes: VecDeque<Arc<Node>>,
    len: usize,
    /// No entry has a higher id.
    pub last_id: StreamId,
    /// The highest that XDEL has removed.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
    pub groups: BTreeMap<Vec<u8>, Group>,
    pub producers: Option<Box<Producers>>,
}

impl Stream {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// `fields` alternates names and values. `id` must be above every entry's.
    pub fn add(&mut self, id: StreamId, fields: &[&[u8]], limits: NodeLimits) {
        let size: usize = fields.iter().map(|text| text.len()).sum();
        let max_bytes = if limits.bytes == 0 { MAX_NODE_BYTES } else { limits.bytes.min(MAX_NODE_BYTES) };
        let has_room =
            |node: &Node| (limits.entries == 0 || node.added < limits.entries) && node.size() + size < max_bytes;
        match self.nodes.back_mut() {
            // XSETID can go back to before entries that were removed.
            Some(node) if has_room(node) || node.last_id >= id => Arc::make_mut(node).push(id, fields),
            _ => self.nodes.push_back(Arc::new(Node::new(id, fields))),
        }
        (self.len, self.last_id, self.entries_added) = (self.len + 1, id, self.entries_added.saturating_add(1));
    }

    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl DoubleEndedIterator<Item = Message<'_>> {
        let first = self.node_index(*ids.start());
        let end = (self.node_index(*ids.end()) + 1).clamp(first, self.nodes.len());
        self.nodes.range(first..end).flat_map(|node| node.iter()).filter(move |message| ids.contains(&message.id))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Message<'_>> {
        self.nodes.iter().flat_map(|node| node.iter())
    }

    pub fn get(&self, id: StreamId) -> Option<Message<'_>> {
        let mut messages = self.nodes.get(self.node_index(id))?.iter();
        messages.find(|message| message.id >= id).filter(|message| message.id == id)
    }

    /// Zero when there is no entry.
    pub fn first_id(&self) -> StreamId {
        self.iter().next().map(|first| first.id).unwrap_or_default()
    }

    /// Removes an entry as XDEL does. Returns whether it was there.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let removed = self.remove(id);
        if removed {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        removed
    }

    /// Whether any group has yet to read an entry, or to acknowledge it.
    pub fn is_needed(&self, id: StreamId) -> bool {
        self.groups.values().any(|group| group.needs(id))
    }

    /// Acknowledges an entry in every group. Returns whether any had it pending.
    pub fn release(&mut self, id: StreamId) -> bool {
        self.groups.values_mut().map(|group| group.acknowledge(id)).filter(|found| *found).count() > 0
    }

    fn remove(&mut self, id: StreamId) -> bool {
        let index = self.node_index(id);
        let Some(node) = self.nodes.get_mut(index) else { return false };
        let removed = Arc::make_mut(node).remove(id);
        if node.len() == 0 {
            self.nodes.remove(index);
        }
        self.len -= usize::from(removed);
        removed
    }

    /// The only node that can hold `id`, or the count of nodes.
    fn node_index(&self, id: StreamId) -> usize {
        self.nodes.partition_point(|node| node.last_id < id)
    }
}

impl Shape for Stream {
    fn is_void(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn memory(&self) -> usize {
        let nodes = self.nodes.iter().map(|node| size_of::<Node>() + node.size());
        let groups = self.groups.values().map(Group::memory);
        let producers = self.producers.as_deref().map_or(0, Producers::memory);
        super::sampled_memory(self.nodes.len(), nodes) + super::sampled_memory(self.groups.len(), groups) + producers
    }

    fn compact(&mut self, compactor: &mut Compactor, cursor: u64) -> u64 {
        compactor.chunks(&mut self.nodes, cursor, Node::compact)
    }

    fn allocations(&self) -> usize {
        let first_group = self.groups.values().next().map_or(0, Group::pending_count);
        3 * self.nodes.len() + self.groups.len() * (1 + first_group / 32)
    }
}

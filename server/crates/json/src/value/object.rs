//! An object's members, in the order that Redis keeps them in: as they came, with the last filling the gap of one that
//! is removed.

use super::{ALLOCATION, Value};
use std::{collections::HashMap, sync::Arc};

/// Up to this many members are searched one by one.
const UNINDEXED: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Object {
    members: Vec<(Arc<str>, Value)>,
    #[expect(clippy::box_collection, reason = "few objects have one, and the rest should not pay for its size")]
    positions: Option<Box<HashMap<Arc<str>, usize>>>,
    weight: usize,
}

fn name_weight(name: &str) -> usize {
    size_of::<Arc<str>>() + ALLOCATION + name.len()
}

impl Object {
    pub fn members(&self) -> &[(Arc<str>, Value)] {
        &self.members
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        Some(&self.members[self.position(name)?].1)
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, name: Arc<str>, value: Value) -> Option<Value> {
        self.weight += value.weight();
        if let Some(position) = self.position(&name) {
            let old = std::mem::replace(&mut self.members[position].1, value);
            self.weight -= old.weight();
            return Some(old);
        }
        self.weight += name_weight(&name);
        if self.positions.is_none() && self.members.len() >= UNINDEXED {
            self.positions = Some(Box::new(self.members.iter().map(|(name, _)| name.clone()).zip(0..).collect()));
        }
        if let Some(positions) = &mut self.positions {
            positions.insert(name.clone(), self.members.len());
        }
        self.members.push((name, value));
        None
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let position = self.position(name)?;
        let (_, value) = self.members.swap_remove(position);
        self.weight -= name_weight(name) + value.weight();
        if let Some(positions) = &mut self.positions {
            positions.remove(name);
            positions.extend(self.members.get(position).map(|(moved, _)| (moved.clone(), position)));
        }
        if self.members.capacity() > 4 * self.members.len() {
            self.shrink_to_fit();
        }
        Some(value)
    }

    fn position(&self, name: &str) -> Option<usize> {
        match &self.positions {
            Some(positions) => positions.get(name).copied(),
            None => self.members.iter().position(|(known, _)| **known == *name),
        }
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    /// Whoever changes the member must keep the weight true.
    pub(crate) fn member_and_weight(&mut self, name: &str) -> Option<(&mut Value, &mut usize)> {
        let position = self.position(name)?;
        Some((&mut self.members[position].1, &mut self.weight))
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.members.shrink_to_fit();
        if let Some(positions) = &mut self.positions {
            positions.shrink_to_fit();
        }
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.members.len() == other.members.len()
            && self.members.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}

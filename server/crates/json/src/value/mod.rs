//! A document as a tree. Clones share their containers until one side writes, and each container knows its weight.

mod object;

pub use object::Object;

use serde_json::Number;
use std::{ops::Range, sync::Arc};

/// The counts of an `Arc`, and what the allocator rounds up.
const ALLOCATION: usize = 24;

/// An integer never equals a number with a fraction, and the order of an object's members does not count.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    Array(Arc<Array>),
    Object(Arc<Object>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Array {
    items: Vec<Value>,
    weight: usize,
}

/// From a container to one of its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Name(Arc<str>),
    Index(usize),
}

impl Value {
    /// What JSON.TYPE says.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(number) if number.is_f64() => "number",
            Self::Number(_) => "integer",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// `None` unless it is finite.
    pub fn float(number: f64) -> Option<Self> {
        Number::from_f64(number).map(Self::Number)
    }

    /// About how many bytes of memory it takes, in constant time.
    pub fn weight(&self) -> usize {
        let beside = match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => 0,
            Self::String(text) => ALLOCATION + text.len(),
            Self::Array(array) => ALLOCATION + size_of::<Array>() + array.weight,
            Self::Object(object) => ALLOCATION + size_of::<Object>() + object.weight(),
        };
        size_of::<Self>() + beside
    }

    /// How deep its containers nest. A scalar has 0.
    pub fn depth(&self) -> usize {
        match self {
            Self::Array(_) | Self::Object(_) => 1 + self.children().map(|(_, it)| it.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// The count of a container's items or members.
    pub fn child_count(&self) -> Option<usize> {
        match self {
            Self::Array(array) => Some(array.items.len()),
            Self::Object(object) => Some(object.members().len()),
            _ => None,
        }
    }

    /// Each with its name, if it is an object's.
    pub fn children(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Self)> {
        let items = self.as_array().map_or(&[][..], Array::items);
        let members = self.as_object().map_or(&[][..], Object::members);
        items.iter().map(|item| (None, item)).chain(members.iter().map(|(name, value)| (Some(name), value)))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Array> {
        if let Self::Array(array) = self { Some(Arc::make_mut(array)) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Object> {
        if let Self::Object(object) = self { Some(Arc::make_mut(object)) } else { None }
    }

    /// Changes the value at a place. `None` if there is none.
    pub fn edit<R>(&mut self, place: &[Step], change: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let (child, weight) = match place.first() {
            None => return Some(change(self)),
            Some(Step::Name(name)) => self.as_object_mut()?.member_and_weight(name)?,
            Some(Step::Index(index)) => {
                let Array { items, weight } = self.as_array_mut()?;
                (items.get_mut(*index)?, weight)
            }
        };
        *weight -= child.weight();
        let result = child.edit(&place[1..], change);
        *weight += child.weight();
        result
    }

    /// Returns whether there was a value at that place. The root cannot be removed.
    pub fn remove(&mut self, place: &[Step]) -> bool {
        let Some((last, parent)) = place.split_last() else { return false };
        let removed = self.edit(parent, |parent| match last {
            Step::Name(name) => parent.as_object_mut()?.remove(name),
            Step::Index(index) => parent.as_array_mut()?.remove(*index),
        });
        removed.flatten().is_some()
    }

    /// Applies a merge patch, as in RFC 7396.
    pub fn merge(&mut self, patch: &Self) {
        let Some(patch) = patch.as_object() else { return self.clone_from(patch) };
        if self.as_object().is_none() {
            *self = Object::default().into();
        }
        let Some(object) = self.as_object_mut() else { return };
        for (name, change) in patch.members() {
            if *change == Self::Null {
                object.remove(name);
                continue;
            }
            let mut member = object.insert(name.clone(), Self::Null).unwrap_or_default();
            member.merge(change);
            object.insert(name.clone(), member);
        }
    }
}

impl Array {
    pub fn items(&self) -> &[Value] {
        &self.items
    }

    /// `index` is at most the length.
    pub fn insert(&mut self, index: usize, values: &[Value]) {
        self.weight += total_weight(values);
        self.items.splice(index..index, values.iter().cloned());
    }

    pub fn remove(&mut self, index: usize) -> Option<Value> {
        self.weight -= self.items.get(index)?.weight();
        let removed = self.items.remove(index);
        self.shed_room();
        Some(removed)
    }

    /// `kept` must be within the array.
    pub fn keep(&mut self, kept: Range<usize>) {
        self.weight -= total_weight(&self.items[..kept.start]) + total_weight(&self.items[kept.end..]);
        self.items.truncate(kept.end);
        self.items.drain(..kept.start);
        self.shed_room();
    }

    fn shed_room(&mut self) {
        if self.items.capacity() > 4 * self.items.len() {
            self.items.shrink_to(2 * self.items.len());
        }
    }
}

fn total_weight(values: &[Value]) -> usize {
    values.iter().map(Value::weight).sum()
}

impl From<Vec<Value>> for Value {
    fn from(mut items: Vec<Value>) -> Self {
        items.shrink_to_fit();
        Self::Array(Arc::new(Array { weight: total_weight(&items), items }))
    }
}

impl From<Object> for Value {
    fn from(mut object: Object) -> Self {
        object.shrink_to_fit();
        Self::Object(Arc::new(object))
    }
}

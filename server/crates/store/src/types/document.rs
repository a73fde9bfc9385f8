//! A JSON document. A small one is its text, which takes a fraction of a tree's memory and is quick to parse.

use super::Shape;
use crate::Compactor;
use russet_json::{Bounds, Value};
use std::borrow::Cow;

/// About a kilobyte of text.
const MAX_TEXT_WEIGHT: usize = 4096;
/// Of a tree's weight, roughly.
const BYTES_PER_ALLOCATION: usize = 64;

#[derive(Clone)]
pub enum Document {
    /// Empty where there is no document.
    Text(Vec<u8>),
    Tree(Value),
}

impl Default for Document {
    fn default() -> Self {
        Self::Text(Vec::new())
    }
}

impl Document {
    pub fn new(root: Value) -> Self {
        if root.weight() <= MAX_TEXT_WEIGHT { Self::Text(root.to_text()) } else { Self::Tree(root) }
    }

    pub fn root(&self) -> Cow<'_, Value> {
        match self {
            Self::Text(text) => Cow::Owned(russet_json::parse(text, Bounds::STORED).unwrap_or_default()),
            Self::Tree(root) => Cow::Borrowed(root),
        }
    }

    pub fn change<R>(&mut self, change: impl FnOnce(&mut Value) -> R) -> R {
        let mut root = match std::mem::take(self) {
            Self::Tree(root) => root,
            text => text.root().into_owned(),
        };
        let result = change(&mut root);
        *self = Self::new(root);
        result
    }
}

impl Shape for Document {
    fn is_void(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty())
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Tree(root) => root.weight(),
        }
    }

    fn allocations(&self) -> usize {
        self.memory() / BYTES_PER_ALLOCATION
    }

    fn compact(&mut self, compactor: &mut Compactor, _: u64) -> u64 {
        if let Self::Text(text) = self {
            compactor.bytes(text);
        }
        0
    }

    fn inline(&self) -> Option<(&[u8], [u8; 2])> {
        if let Self::Text(text) = self { Some((text, [0; 2])) } else { None }
    }

    fn from_inline(stored: &[u8]) -> Self {
        Self::Text(stored[..stored.len().saturating_sub(2)].to_vec())
    }
}

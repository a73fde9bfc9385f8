//! A sequence with logarithmic access by position: a B-tree whose branches count their items.
//! Clones share nodes until one side writes. The caller keeps whatever order it needs.

use std::ops::Range;
use triomphe::Arc;

const MAX_WIDTH: usize = 64;

#[derive(Clone)]
enum Node<T> {
    Leaf(Vec<T>),
    Branch(Vec<Child<T>>),
}

#[derive(Clone)]
struct Child<T> {
    len: usize,
    /// A copy of the last item below, so that a search stays in the branch's memory.
    last: T,
    node: Arc<Node<T>>,
}

#[derive(Clone)]
pub struct RankTree<T> {
    root: Node<T>,
    len: usize,
}

impl<T> Default for RankTree<T> {
    fn default() -> Self {
        Self { root: Node::Leaf(Vec::new()), len: 0 }
    }
}

/// The child that holds `index`, and the index within it. An index past the end falls in the last child.
fn locate<T>(children: &[Child<T>], mut index: usize) -> (usize, usize) {
    for (position, child) in children.iter().enumerate().take(children.len() - 1) {
        if index < child.len {
            return (position, index);
        }
        index -= child.len;
    }
    (children.len() - 1, index)
}

impl<T: Clone> Node<T> {
    fn width(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn last(&self) -> Option<&T> {
        match self {
            Self::Leaf(items) => items.last(),
            Self::Branch(children) => children.last().map(|child| &child.last),
        }
    }

    /// `None` for an empty node.
    fn into_child(self) -> Option<Child<T>> {
        let len = match &self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.iter().map(|child| child.len).sum(),
        };
        Some(Child { len, last: self.last()?.clone(), node: Arc::new(self) })
    }

    fn split(mut self, at: usize) -> impl Iterator<Item = Child<T>> {
        let tail = match &mut self {
            Self::Leaf(items) => {
                let tail = items.split_off(at);
                items.shrink_to_fit();
                Self::Leaf(tail)
            }
            Self::Branch(children) => Self::Branch(children.split_off(at)),
        };
        [self, tail].into_iter().filter_map(Self::into_child)
    }

    fn insert(&mut self, index: usize, item: T) {
        match self {
            Self::Leaf(items) => {
                if items.len() == items.capacity() {
                    items.reserve_exact(8);
                }
                items.insert(index, item);
            }
            Self::Branch(children) => {
                let (position, index) = locate(children, index);
                let child = &mut children[position];
                let appended = index == child.len;
                if appended {
                    child.last = item.clone();
                }
                child.len += 1;
                Arc::make_mut(&mut child.node).insert(index, item);
                if child.node.width() >= MAX_WIDTH {
                    // Items that arrive in order would otherwise leave every node half empty.
                    let at = if appended { MAX_WIDTH - 8 } else { MAX_WIDTH / 2 };
                    let full = Arc::unwrap_or_clone(children.remove(position).node);
                    children.splice(position..position, full.split(at));
                }
            }
        }
    }

    fn remove(&mut self, index: usize) -> T {
        let children = match self {
            Self::Leaf(items) => return items.remove(index),
            Self::Branch(children) => children,
        };
        let (position, index) = locate(children, index);
        let child = &mut children[position];
        let item = Arc::make_mut(&mut child.node).remove(index);
        child.len -= 1;
        match child.node.last() {
            None => drop(children.remove(position)),
            Some(last) => {
                if index == child.len {
                    child.last = last.clone();
                }
                if child.node.width() < MAX_WIDTH / 4 && children.len() > 1 {
                    Self::rebalance(children, position.min(children.len() - 2));
                }
            }
        }
        item
    }

    /// Joins two neighbours, and splits them evenly if that is too wide.
    fn rebalance(children: &mut Vec<Child<T>>, left: usize) {
        let right = Arc::unwrap_or_clone(children.remove(left + 1).node);
        let mut joined = Arc::unwrap_or_clone(children.remove(left).node);
        match (&mut joined, right) {
            (Self::Leaf(items), Self::Leaf(more)) => items.extend(more),
            (Self::Branch(items), Self::Branch(more)) => items.extend(more),
            _ => unreachable!("all leaves are at one depth"),
        }
        let width = joined.width();
        children.splice(left..left, joined.split(if width > MAX_WIDTH * 3 / 4 { width / 2 } else { width }));
    }
}

impl<T: Clone> RankTree<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Inserts before `index`, or at the end if that is past it.
    pub fn insert(&mut self, index: usize, item: T) {
        self.root.insert(index.min(self.len), item);
        self.len += 1;
        if self.root.width() >= MAX_WIDTH {
            let full = std::mem::replace(&mut self.root, Node::Leaf(Vec::new()));
            self.root = Node::Branch(full.split(MAX_WIDTH / 2).collect());
        }
    }

    pub fn remove(&mut self, index: usize) -> Option<T> {
        if index >= self.len {
            return None;
        }
        let item = self.root.remove(index);
        self.len -= 1;
        while let Node::Branch(children) = &mut self.root
            && children.len() <= 1
        {
            self.root = children.pop().map_or(Node::Leaf(Vec::new()), |only| Arc::unwrap_or_clone(only.node));
        }
        Some(item)
    }

    /// The count of leading items that `before` accepts. It must accept a prefix and nothing else.
    pub fn partition_point(&self, mut before: impl FnMut(&T) -> bool) -> usize {
        let (mut node, mut skipped) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(items) => return skipped + items.partition_point(before),
                Node::Branch(children) => {
                    let position = children.partition_point(|child| before(&child.last));
                    skipped += children[..position].iter().map(|child| child.len).sum::<usize>();
                    let Some(child) = children.get(position) else { return skipped };
                    node = &child.node;
                }
            }
        }
    }

    /// The leaf that holds `index`, and the index within it.
    fn leaf(&self, mut index: usize) -> (&[T], usize) {
        let mut node = &self.root;
        loop {
            match node {
                Node::Leaf(items) => return (items, index),
                Node::Branch(children) => {
                    let (position, within) = locate(children, index);
                    (node, index) = (&children[position].node, within);
                }
            }
        }
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        let (items, index) = self.leaf(index);
        items.get(index)
    }

    pub fn range(&self, indices: Range<usize>) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        Iter { tree: self, indices: indices.start..indices.end.min(self.len), front: [].iter(), back: [].iter() }
    }
}

struct Iter<'a, T> {
    tree: &'a RankTree<T>,
    indices: Range<usize>,
    front: std::slice::Iter<'a, T>,
    back: std::slice::Iter<'a, T>,
}

impl<'a, T: Clone> Iterator for Iter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        let index = self.indices.next()?;
        if self.front.len() == 0 {
            let (items, index) = self.tree.leaf(index);
            self.front = items[index..].iter();
        }
        self.front.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<T: Clone> DoubleEndedIterator for Iter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let index = self.indices.next_back()?;
        if self.back.len() == 0 {
            let (items, index) = self.tree.leaf(index);
            self.back = items[..=index].iter();
        }
        self.back.next_back()
    }
}

impl<T: Clone> ExactSizeIterator for Iter<'_, T> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_vector_and_leaves_clones_alone() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut tree, mut model) = (RankTree::default(), Vec::new());
        for insert_share in [0.95, 0.3, 0.8, 0.0, 0.0] {
            let (clone, model_of_clone) = (tree.clone(), model.clone());
            for step in 0..12_000 {
                if random.f64() < insert_share {
                    let value = if step % 3 == 0 { 1_000_000 + step } else { random.u32(..1_000_000) };
                    let index = model.partition_point(|item| *item < value);
                    assert_eq!(tree.partition_point(|item| *item < value), index);
                    tree.insert(index, value);
                    model.insert(index, value);
                } else if !model.is_empty() {
                    let index = [0, model.len() - 1, random.usize(..model.len())][random.usize(..3)];
                    assert_eq!(tree.remove(index), Some(model.remove(index)));
                }
            }
            assert!(tree.range(0..usize::MAX).rev().eq(model.iter().rev()));
            assert!(clone.range(0..usize::MAX).eq(&model_of_clone));
        }
        assert_eq!(tree.len(), 0);
    }
}

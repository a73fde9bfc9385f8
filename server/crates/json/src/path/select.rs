//! Finding the values that a path names, at a bounded cost.

use super::{PathError, Place, Segment, Step};
use crate::Value;
use std::sync::Arc;

/// What any search may spend. A larger document adds its weight, which is worth some dozens of visits to each value.
const BASE_BUDGET: usize = 1 << 20;

/// What a search keeps of the way to each value.
pub trait Trail: Default + Clone {
    fn then(&self, step: impl FnOnce() -> Step) -> Self;
    fn cost(&self) -> usize;
}

impl Trail for () {
    fn then(&self, _: impl FnOnce() -> Step) {}

    fn cost(&self) -> usize {
        0
    }
}

impl Trail for Place {
    fn then(&self, step: impl FnOnce() -> Step) -> Self {
        self.iter().cloned().chain([step()]).collect()
    }

    fn cost(&self) -> usize {
        self.len()
    }
}

type Found<'a, T> = Vec<(T, &'a Value)>;

pub struct Search<'a> {
    pub root: &'a Value,
    budget: usize,
}

/// An index from the end stops at the start, and one past the end at the length.
fn position(index: i64, length: usize) -> usize {
    match usize::try_from(index) {
        Ok(index) => index.min(length),
        Err(_) => length.saturating_sub(index.unsigned_abs() as usize),
    }
}

fn step_to(name: Option<&Arc<str>>, index: usize) -> Step {
    name.map_or(Step::Index(index), |name| Step::Name(name.clone()))
}

impl<'a> Search<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, budget: BASE_BUDGET.saturating_add(root.weight()) }
    }

    pub fn spend(&mut self, cost: usize) -> Result<(), PathError> {
        self.budget = self.budget.checked_sub(cost).ok_or(PathError::TooCostly)?;
        Ok(())
    }

    pub(super) fn run<T: Trail>(&mut self, segments: &[Segment], start: &'a Value) -> Result<Found<'a, T>, PathError> {
        let mut found = vec![(T::default(), start)];
        for segment in segments {
            self.spend(1)?;
            let mut next = Vec::new();
            for (trail, value) in found {
                self.apply(segment, trail, value, &mut next)?;
            }
            found = next;
        }
        Ok(found)
    }

    fn apply<T: Trail>(
        &mut self,
        segment: &Segment,
        trail: T,
        value: &'a Value,
        found: &mut Found<'a, T>,
    ) -> Result<(), PathError> {
        let items = value.as_array().map_or(&[][..], |array| array.items());
        let item = |index: usize| Some((trail.then(|| Step::Index(index)), items.get(index)?));
        let before = found.len();
        match segment {
            Segment::Names(names) => {
                self.spend(names.len())?;
                for name in names {
                    let member = value.as_object().and_then(|object| object.get(name));
                    found.extend(member.map(|member| (trail.then(|| Step::Name(name.clone())), member)));
                }
            }
            Segment::Indexes(indexes) => {
                self.spend(indexes.len())?;
                found.extend(indexes.iter().filter_map(|index| item(position(*index, items.len()))));
            }
            Segment::Slice { start, end, step } => {
                let indexes = position(*start, items.len())..position(*end, items.len());
                found.extend(indexes.step_by(*step).filter_map(item));
            }
            Segment::Children | Segment::Filter(_) => {
                for (index, (name, child)) in value.children().enumerate() {
                    if let Segment::Filter(filter) = segment
                        && !filter.accepts(child, self)?
                    {
                        continue;
                    }
                    found.push((trail.then(|| step_to(name, index)), child));
                }
            }
            Segment::Descendants => return self.descend(trail, value, found),
        }
        self.spend(1 + (found.len() - before) * (1 + trail.cost()))
    }

    /// A selector always follows, and finds nothing in a scalar. So those are left out.
    fn descend<T: Trail>(&mut self, trail: T, value: &'a Value, found: &mut Found<'a, T>) -> Result<(), PathError> {
        self.spend(1 + trail.cost() + value.child_count().unwrap_or(0))?;
        found.push((trail.clone(), value));
        for (index, (name, child)) in value.children().enumerate() {
            if child.child_count().is_some() {
                self.descend(trail.then(|| step_to(name, index)), child, found)?;
            }
        }
        Ok(())
    }
}

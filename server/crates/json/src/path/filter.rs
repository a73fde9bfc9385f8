//! The tests of `[?(...)]`. One that compares lists of values holds if it does for any two of them.

use super::{PathError, Segment, select::Search};
use crate::Value;
use regex::{Regex, RegexBuilder};
use std::{cell::RefCell, cmp::Ordering, sync::Arc};

const MAX_REGEX_BYTES: usize = 1 << 20;
/// In visits of values.
const COMPILING_COST: usize = 2000;
/// Comparing or searching this much weight costs one visit.
const WEIGHT_PER_VISIT: usize = 64;

#[derive(Debug)]
pub enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Exists(Term),
    Compare(Term, Operator, Term),
    Matches { text: Term, pattern: Term, last_compiled: RefCell<Option<Compiled>> },
}

/// A pattern that is not valid matches nothing.
#[derive(Debug)]
pub struct Compiled {
    source: Arc<str>,
    regex: Option<Regex>,
}

#[derive(Debug)]
pub(super) enum Term {
    Literal(Value),
    Current(Vec<Segment>),
    Root(Vec<Segment>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Below,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Above,
}

impl Term {
    fn values<'a: 'b, 'b>(&'b self, current: &'a Value, search: &mut Search<'a>) -> Result<Vec<&'b Value>, PathError> {
        search.spend(1)?;
        let found = match self {
            Self::Literal(value) => return Ok(vec![value]),
            Self::Current(segments) => search.run(segments, current)?,
            Self::Root(segments) => search.run(segments, search.root)?,
        };
        Ok(found.into_iter().map(|((), value)| value).collect())
    }
}

impl Filter {
    pub(super) fn matches(text: Term, pattern: Term) -> Self {
        Self::Matches { text, pattern, last_compiled: RefCell::default() }
    }

    pub fn accepts<'a>(&self, current: &'a Value, search: &mut Search<'a>) -> Result<bool, PathError> {
        match self {
            Self::Any(choices) => any(choices, |choice| choice.accepts(current, search)),
            Self::All(tests) => Ok(!any(tests, |test| Ok(!test.accepts(current, search)?))?),
            Self::Exists(term) => Ok(!term.values(current, search)?.is_empty()),
            Self::Compare(left, operator, right) => {
                let holds = any_pair(left, right, current, search, |left, right, search| {
                    search.spend(1 + left.weight().min(right.weight()) / WEIGHT_PER_VISIT)?;
                    Ok(match operator {
                        Operator::Equal | Operator::Unequal => are_equal(left, right),
                        Operator::Below => order(left, right).is_some_and(Ordering::is_lt),
                        Operator::AtMost => order(left, right).is_some_and(Ordering::is_le),
                        Operator::AtLeast => order(left, right).is_some_and(Ordering::is_ge),
                        Operator::Above => order(left, right).is_some_and(Ordering::is_gt),
                    })
                })?;
                Ok(holds != (*operator == Operator::Unequal))
            }
            Self::Matches { text, pattern, last_compiled } => {
                any_pair(text, pattern, current, search, |text, pattern, search| {
                    search.spend(1)?;
                    let (Value::String(text), Value::String(source)) = (text, pattern) else { return Ok(false) };
                    search.spend((text.len() + source.len()) / WEIGHT_PER_VISIT)?;
                    let mut compiled = last_compiled.borrow_mut();
                    if compiled.as_ref().is_none_or(|last| last.source != *source) {
                        search.spend(COMPILING_COST + source.len())?;
                        let regex = RegexBuilder::new(source).size_limit(MAX_REGEX_BYTES).build().ok();
                        *compiled = Some(Compiled { source: source.clone(), regex });
                    }
                    Ok(compiled.iter().flat_map(|last| &last.regex).any(|regex| regex.is_match(text)))
                })
            }
        }
    }
}

fn any<T>(items: &[T], mut test: impl FnMut(&T) -> Result<bool, PathError>) -> Result<bool, PathError> {
    items.iter().map(&mut test).find(|outcome| *outcome != Ok(false)).unwrap_or(Ok(false))
}

fn any_pair<'a>(
    left: &Term,
    right: &Term,
    current: &'a Value,
    search: &mut Search<'a>,
    test: impl Fn(&Value, &Value, &mut Search<'a>) -> Result<bool, PathError>,
) -> Result<bool, PathError> {
    let (lefts, rights) = (left.values(current, search)?, right.values(current, search)?);
    any(&rights, |right| any(&lefts, |left| test(left, right, search)))
}

/// Only scalars of one type have an order.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Null, Value::Null) => Some(Ordering::Equal),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Number(left), Value::Number(right)) => match left.as_i128().zip(right.as_i128()) {
            Some((left, right)) => Some(left.cmp(&right)),
            None => left.as_f64().partial_cmp(&right.as_f64()),
        },
        _ => None,
    }
}

/// Here 1 equals 1.0.
fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        _ if left.child_count() != right.child_count() => false,
        (Value::Array(left), Value::Array(right)) => {
            left.items().iter().zip(right.items()).all(|(left, right)| are_equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.members().iter().all(|(name, left)| right.get(name).is_some_and(|right| are_equal(left, right)))
        }
        _ => order(left, right) == Some(Ordering::Equal),
    }
}

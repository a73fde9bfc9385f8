//! Changing each value of one type that a path names.

use super::{Allowance, NO_KEY, no_path_or, not_a_document};
use crate::{context::Context, error::Outcome};
use russet_json::{Path, Value, inner_first};
use russet_resp::Reply;
use russet_store::Document;

pub struct Edit<'a> {
    pub key: &'a [u8],
    pub path: &'a [u8],
    pub event: &'static str,
    /// Other values are left alone.
    pub fits: fn(&Value) -> bool,
    /// It moves an array's items, so the values within go first.
    pub moves_items: bool,
    /// What it puts into each value.
    pub added: &'a [Value],
}

/// A result for each value that the path named and that fitted.
pub struct Results<R> {
    pub each: Vec<Option<R>>,
    /// Which of them came last.
    last: Option<usize>,
    is_legacy: bool,
}

impl<'a> Edit<'a> {
    pub fn new(key: &'a [u8], path: &'a [u8], event: &'static str, fits: fn(&Value) -> bool) -> Self {
        Self { key, path, event, fits, moves_items: false, added: &[] }
    }

    /// `change` must leave its value alone when it fails.
    pub fn run<R>(&self, cx: &mut Context, change: impl FnMut(&mut Value) -> Outcome<R>) -> Outcome<Results<R>> {
        let allowance = Allowance::of(cx);
        let mut document = cx.db.edit::<Document>(self.key).map_err(not_a_document)?.ok_or(NO_KEY)?;
        let path = Path::parse(self.path)?;
        let results = document.change(|root| self.apply(root, &path, allowance, change))?;
        if results.last.is_some() {
            document.changed(self.event);
        }
        Ok(results)
    }

    fn apply<R>(
        &self,
        root: &mut Value,
        path: &Path,
        allowance: Allowance,
        mut change: impl FnMut(&mut Value) -> Outcome<R>,
    ) -> Outcome<Results<R>> {
        let found = path.places(root)?;
        let each = found.iter().map(|_| None).collect();
        let mut results = Results { each, last: None, is_legacy: Path::is_legacy(self.path) };
        let fitting = found.into_iter().enumerate().filter(|(_, (_, value))| (self.fits)(value));
        let mut places: Vec<_> = fitting.map(|(index, (place, _))| (index, place)).collect();
        if self.moves_items {
            places.sort_by(|(_, one), (_, other)| inner_first(one, other));
        }
        allowance.check_growth(root, places.len(), self.added.iter().map(Value::weight).sum())?;
        let deepest = places.iter().map(|(_, place)| place.len()).max();
        if let Some((outer, inner @ 1..)) = deepest.zip(self.added.iter().map(Value::depth).max()) {
            allowance.check_depth(outer + 1 + inner)?;
        }
        // A clone makes the next write copy its containers, so one change goes without.
        let before = (places.len() > 1).then(|| root.clone());
        for (index, place) in places {
            match root.edit(&place, &mut change).transpose() {
                Ok(result) => results.each[index] = result,
                Err(error) => {
                    before.into_iter().for_each(|before| *root = before);
                    return Err(error);
                }
            }
            results.last = Some(index);
        }
        Ok(results)
    }
}

impl<R> Results<R> {
    /// The one result of a legacy path. `problem` says what the values were not.
    pub fn last(mut self, problem: &str) -> Outcome<R> {
        self.last.and_then(|last| self.each[last].take()).ok_or_else(|| no_path_or(problem))
    }

    pub fn reply(self, reply: &mut Reply, problem: &str, write: impl Fn(&mut Reply, R)) -> Outcome {
        if self.is_legacy {
            return self.last(problem).map(|result| write(reply, result));
        }
        Ok(reply_each(reply, self.each, write))
    }
}

pub fn reply_each<R>(reply: &mut Reply, each: Vec<Option<R>>, write: impl Fn(&mut Reply, R)) {
    reply.array(each.len());
    for result in each {
        match result {
            Some(result) => write(reply, result),
            None => reply.null(),
        }
    }
}

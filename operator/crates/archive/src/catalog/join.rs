//! Joins segments that follow each other as they are listed, so that a log of any length takes little memory.

use crate::{Time, format::Segment};

/// How many stretches back a segment's branch is looked for, as several archivers may write at once.
const LOOK_BACK: usize = 8;

pub(crate) struct Joiner {
    /// No stretch runs across one of these times.
    times: Vec<Time>,
    /// A segment that holds one of these offsets stays by itself, so that its times are known. In order.
    offsets: Vec<u64>,
    stretches: Vec<Segment>,
}

impl Joiner {
    pub fn new(times: Vec<Time>, mut offsets: Vec<u64>) -> Self {
        offsets.sort_unstable();
        Self { times, offsets, stretches: Vec::new() }
    }

    /// Segments come in the order of their names.
    pub fn add(&mut self, next: Segment) {
        let mut recent = (0..self.stretches.len()).rev().take(LOOK_BACK);
        let index = recent.find(|index| self.stretches[*index].id == next.id);
        match index.filter(|index| self.may_join(&self.stretches[*index], &next)) {
            Some(index) => {
                let stretch = &mut self.stretches[index];
                stretch.end = stretch.end.max(next.end);
                stretch.last = next.last;
                stretch.pieces += next.pieces;
            }
            None => self.stretches.push(next),
        }
    }

    pub fn finish(self) -> Vec<Segment> {
        self.stretches
    }

    fn may_join(&self, stretch: &Segment, next: &Segment) -> bool {
        let follows = (stretch.start..=stretch.end).contains(&next.start) && stretch.last <= next.last;
        let is_alike = next.parent.is_none() && next.unsupported == stretch.unsupported;
        // While a clock is wrong, every segment is late and has the same time.
        let hides_no_hole = if next.late { stretch.is_undated() && next.last == stretch.last } else { true };
        let crosses_time = self.times.iter().any(|time| (stretch.first..=next.last).contains(time));
        follows && is_alike && hides_no_hole && !crosses_time && !self.has_landmark(stretch) && !self.has_landmark(next)
    }

    fn has_landmark(&self, segment: &Segment) -> bool {
        let first = self.offsets.partition_point(|offset| *offset < segment.start);
        self.offsets.get(first).is_some_and(|offset| *offset <= segment.end)
    }
}

//! Which segments to merge, and which are spare.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    Time,
    format::{LONGEST_SPAN, ReplicationId, Segment},
};

const MINUTE: u64 = 60_000;
/// The segments that end in one such span are merged once it is over. So a week of log is under 100 objects.
const SPANS: [u64; 5] = [LONGEST_SPAN, 240 * MINUTE, 30 * MINUTE, 5 * MINUTE, MINUTE];
/// These count bytes of log. A restore reads its last segment to the end, and gains nothing from a longer one.
const LARGEST_MERGED: u64 = 256 << 20;
const LARGEST_PART: u64 = 32 << 20;
/// Bounds the work that a kill can waste.
const MOST_PARTS: usize = 3600;
/// The end of a branch stays in short segments, as the next branch may yet turn out to begin in one of them.
const LOOSE_END: Duration = Duration::from_secs(5);

/// One segment, and others that together hold nothing else.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub whole: Segment,
    pub parts: Vec<Segment>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Work {
    /// Their wholes are yet to be written.
    pub merges: Vec<Group>,
    /// Their wholes are in the store.
    pub merged: Vec<Group>,
}

/// What is known of the log around the segments.
#[derive(Default)]
pub struct Surroundings {
    /// The offsets of snapshots and forks. A restore's plan needs the times of the segments that hold them.
    pub landmarks: BTreeSet<u64>,
    /// The last time of each branch.
    pub ends: BTreeMap<ReplicationId, Time>,
    /// The names of segments that cannot be read.
    pub unreadable: BTreeSet<String>,
}

impl Surroundings {
    pub fn note(&mut self, segment: &Segment) {
        self.ends.insert(segment.id, segment.last);
        if segment.parent.is_some() {
            self.landmarks.insert(segment.start);
        }
    }

    fn lets_merge(&self, segment: &Segment) -> bool {
        let holds_landmark = self.landmarks.range(segment.start..=segment.end).next().is_some();
        let is_at_end = self.ends.get(&segment.id).is_none_or(|end| *end < segment.last.plus(LOOSE_END));
        let is_large = segment.end - segment.start > LARGEST_PART;
        let is_unreadable = !self.unreadable.is_empty() && self.unreadable.contains(&segment.file_name());
        !(holds_landmark || is_at_end || is_large || is_unreadable || segment.unsupported)
    }
}

/// The end of the longest span that holds `time` and is over by `now`.
pub fn end_of_span(time: Time, now: Time) -> Option<Time> {
    SPANS.into_iter().map(|span| Time((time.0 / span + 1).saturating_mul(span))).find(|end| *end <= now)
}

/// For the segments that end in one span.
pub fn plan(mut segments: Vec<Segment>, surroundings: &Surroundings) -> Work {
    segments.sort_by_key(|it| (it.id, it.start, it.first, Reverse(it.end), Reverse(it.last)));
    let mut merged: Vec<Group> = Vec::new();
    for segment in segments {
        match merged.last_mut().filter(|group| covers(&group.whole, &segment)) {
            Some(group) => group.parts.push(segment),
            None => merged.push(Group { whole: segment, parts: Vec::new() }),
        }
    }

    let mut merges = Vec::new();
    let mut open: Option<Group> = None;
    for segment in merged.iter().map(|group| group.whole) {
        let may_merge = surroundings.lets_merge(&segment);
        match open.as_mut().filter(|group| may_merge && goes_on(group, &segment)) {
            Some(group) => {
                group.whole.end = segment.end;
                group.whole.last = segment.last;
                group.parts.push(segment);
            }
            None => {
                merges.extend(open.take());
                open = may_merge.then(|| Group { whole: segment, parts: vec![segment] });
            }
        }
    }
    merges.extend(open);
    merges.retain(|group| group.parts.len() > 1);
    merged.retain(|group| !group.parts.is_empty());
    Work { merges, merged }
}

/// What a name says beyond offsets and times is about the segment's start.
fn flags(segment: &Segment) -> (Option<ReplicationId>, bool, bool) {
    (segment.parent, segment.late, segment.unsupported)
}

fn is_plain(segment: &Segment) -> bool {
    flags(segment) == (None, false, false)
}

fn covers(whole: &Segment, part: &Segment) -> bool {
    let has_its_bytes = whole.id == part.id && whole.start <= part.start && part.end <= whole.end;
    let has_its_times = whole.first <= part.first && part.last <= whole.last;
    let begins_alike = (whole.start, whole.first, flags(whole)) == (part.start, part.first, flags(part));
    has_its_bytes && has_its_times && (begins_alike || (is_plain(part) && !whole.unsupported))
}

fn goes_on(Group { whole, parts }: &Group, next: &Segment) -> bool {
    let leaves_no_gap = next.id == whole.id && next.start <= whole.end;
    let is_later = next.end >= whole.end && next.first >= whole.first && next.last >= whole.last;
    leaves_no_gap && is_later && is_plain(next) && parts.len() < MOST_PARTS && next.end - whole.start <= LARGEST_MERGED
}

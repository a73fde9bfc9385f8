//! Which segments come next for a reader that keeps up with a shard's log.

use std::{cmp::Reverse, ops::Range};

use crate::{
    Time,
    format::{Position, ReplicationId, Segment},
};

/// Each is read whole before any is used, and then again.
const MOST_PIECES: usize = 16;

/// The branches to follow, each with the offset at which it is left.
pub type Route = Vec<(ReplicationId, u64)>;

#[derive(Debug, PartialEq)]
pub enum Next {
    Read(Vec<(Segment, Range<u64>)>),
    /// The log goes on, at a time after the limit.
    Later,
    /// There is no more of it. It is known to be complete before this time.
    End(Option<Time>),
}

pub fn next(listed: &[Segment], route: &Route, position: Position, limit: Time) -> Next {
    let mut offset = position.offset;
    let mut pieces = Vec::new();
    while let Some(&(id, end)) = route.iter().find(|(_, end)| *end > offset).filter(|_| pieces.len() < MOST_PIECES) {
        let holding = listed.iter().filter(|it| it.id == id && (it.start..it.end).contains(&offset));
        // Of a merged segment and its parts, the part has less to pass over.
        match holding.max_by_key(|segment| (segment.start, Reverse(segment.end))) {
            Some(segment) if segment.first <= limit => {
                pieces.push((*segment, offset..segment.end.min(end)));
                offset = segment.end.min(end);
            }
            _ if !pieces.is_empty() => break,
            Some(_) => return Next::Later,
            None => {
                let last = listed.iter().filter(|it| it.id == id && it.end == offset).map(|it| it.last).max();
                return Next::End(last);
            }
        }
    }
    Next::Read(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_followed_across_a_fork_and_not_past_the_limit_or_a_gap() {
        let [old, new] = ["a", "b"].map(|digit| digit.repeat(40).parse::<ReplicationId>().unwrap());
        let segment = |id, start, end, first, last| Segment {
            end,
            last: Time(last),
            ..Segment::starting(id, start, Time(first))
        };
        let listed = [
            segment(old, 0, 20, 1, 2),
            segment(old, 0, 10, 1, 1),
            segment(old, 10, 20, 2, 2),
            segment(old, 20, 30, 3, 3),
            segment(new, 25, 40, 4, 5),
            segment(new, 40, 40, 6, 7),
            segment(new, 50, 60, 8, 9),
        ];
        let route = vec![(old, 25), (new, u64::MAX)];
        let from = |offset, limit| next(&listed, &route, Position { id: old, offset }, Time(limit));
        assert_eq!(from(12, 9), Next::Read(vec![(listed[2], 12..20), (listed[3], 20..25), (listed[4], 25..40)]));
        assert_eq!(from(20, 3), Next::Read(vec![(listed[3], 20..25)]));
        assert_eq!(from(25, 3), Next::Later);
        assert_eq!(from(40, 9), Next::End(Some(Time(7))));
    }
}

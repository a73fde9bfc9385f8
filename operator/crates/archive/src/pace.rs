//! How often a shard's log is uploaded. Stores charge by the request.

use std::time::Duration;

use crate::parse_duration;

/// Bounds the writes that are lost with the machine.
pub const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// Also that of a shard which has long been idle. A restore to the present waits for its next segment.
pub const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    let is_in_range = (USUAL_INTERVAL..=LONGEST_INTERVAL).contains(&interval);
    if is_in_range { Ok(interval) } else { Err("it must be from 1s to 1m".into()) }
}

/// `idle_for` is the time since the last write was stored, unless one waits.
pub fn time_between_segments(interval: Duration, idle_for: Option<Duration>) -> Duration {
    let while_idle = idle_for.map(|time| (time / 4).clamp(SHORTEST_IDLE_INTERVAL, LONGEST_INTERVAL));
    while_idle.unwrap_or_default().max(interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_shard_slows_to_a_segment_a_minute_and_a_write_is_stored_at_once() {
        let seconds = |interval, idle_for: Option<u64>| {
            time_between_segments(Duration::from_secs(interval), idle_for.map(Duration::from_secs)).as_secs()
        };
        assert_eq!([None, Some(0), Some(80), Some(240), Some(86_400)].map(|idle| seconds(1, idle)), [1, 5, 20, 60, 60]);
        assert_eq!([None, Some(0), Some(240)].map(|idle| seconds(30, idle)), [30, 30, 60]);
        assert_eq!(["1s", "1m", "500ms", "2m"].map(|text| parse_interval(text).is_ok()), [true, true, false, false]);
    }
}

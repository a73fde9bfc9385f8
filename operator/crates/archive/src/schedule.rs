use std::str::FromStr;

use jiff::{Timestamp, tz::TimeZone};
use russet_format::rdb::Checksum;

use crate::Time;

const WEEK_MILLIS: u64 = 7 * 24 * 3_600_000;

/// A cron expression, in UTC. A sixth field, in front, is the second.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule(Box<croner::Cron>);

impl Schedule {
    /// The last time that it came due, up to and including `now`.
    pub fn last_due(&self, now: Time) -> Option<Time> {
        let now = TimeZone::UTC.to_datetime(Timestamp::from_second((now.0 / 1000).try_into().ok()?).ok()?);
        let due = TimeZone::UTC.to_timestamp(self.0.find_previous_occurrence(&now, true).ok()?).ok()?;
        due.as_millisecond().try_into().ok().map(Time)
    }
}

/// The last time that a history's verification came due. With no schedule that is weekly, at a moment that its name
/// gives, so that many deployments are not all restored at once.
pub fn verification_due(schedule: Option<&Schedule>, history: &str, now: Time) -> Option<Time> {
    if let Some(schedule) = schedule {
        return schedule.last_due(now);
    }
    let mut checksum = Checksum::default();
    checksum.update(history.as_bytes());
    let offset = checksum.value() % (WEEK_MILLIS / 1000) * 1000;
    Some(Time(now.0.checked_sub(offset)? / WEEK_MILLIS * WEEK_MILLIS + offset))
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |problem| format!("'{text}' is not a schedule: {problem}\nhelp: write '0 3 * * *' or @daily");
        let schedule = Self(Box::new(text.trim().parse().map_err(|error| refusal(format!("{error}")))?));
        schedule.last_due(Time::now()).map(|_| schedule).ok_or_else(|| refusal("it never comes due".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse_time;

    #[test]
    fn with_no_schedule_each_history_is_verified_weekly_at_a_time_of_its_own() {
        let now = parse_time("2026-12-25T03:00:00Z", Time(0)).unwrap();
        let due = |history: &str, now| verification_due(None, history, now).unwrap();
        let last = due("shop", now);
        assert!((now.0 - WEEK_MILLIS + 1..=now.0).contains(&last.0));
        let next = Time(last.0 + WEEK_MILLIS);
        assert_eq!([due("shop", next.previous()), due("shop", next)], [last, next]);
        let hours = (0..100).map(|number| due(&format!("{number:016x}"), now).0 / 3_600_000);
        assert!(hours.collect::<std::collections::BTreeSet<_>>().len() > 50);
    }

    #[test]
    fn the_last_due_time_is_in_utc() {
        let now = parse_time("2026-12-25T03:00:00.250Z", Time(0)).unwrap();
        for (text, due) in [("0 3 * * *", "25T03:00:00"), ("30 3 * * *", "24T03:30:00"), ("@daily", "25T00:00:00")] {
            assert_eq!(
                text.parse::<Schedule>().unwrap().last_due(now).unwrap().to_string(),
                format!("2026-12-{due}.000Z")
            );
        }
        assert!(["", "daily", "61 * * * *", "0 0 31 2 *"].iter().all(|text| text.parse::<Schedule>().is_err()));
    }
}

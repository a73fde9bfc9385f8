use std::str::FromStr;

use jiff::{Timestamp, tz::TimeZone};

use crate::Time;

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

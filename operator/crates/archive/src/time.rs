//! Moments and durations, as they are stored and as people type them.

use std::{fmt, time::Duration};

use jiff::{Span, SpanRelativeTo, Timestamp, civil::DateTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Unix milliseconds. Its text form is RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("'{0}' has no time zone\nhelp: add Z for UTC, or an offset such as +08:00, after the time of day")]
    NoZone(String),
    #[error("'{0}' is not a time\nhelp: write 2026-12-25T10:15:30.250Z, '2026-12-25 10:15:30+08:00' or '10m ago'")]
    Moment(String),
    #[error("'{0}' is not a duration\nhelp: write 90s, 10m, 1h30m or 7d")]
    Duration(String),
    #[error(
        "'{0}' is ambiguous, as M may mean months or minutes\nhelp: write days, such as 180d, or minutes, such as 6m"
    )]
    MonthsOrMinutes(String),
}

impl Time {
    pub const MAX: Self = Self(u64::MAX);

    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond().max(0) as u64)
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// Zero when `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Whether a capital M is a unit by itself, with no hours before it to show that it means minutes.
fn has_bare_capital_m(text: &str) -> bool {
    let mut units = text.split(|it: char| !it.is_ascii_alphabetic()).filter(|unit| !unit.is_empty());
    let is_time_of_day = |unit: &str| unit.starts_with(['h', 'H']) || unit.ends_with(['t', 'T']);
    units.find(|unit| *unit == "M" || is_time_of_day(unit)) == Some("M")
}

pub fn parse_duration(text: &str) -> Result<Duration, TimeError> {
    if has_bare_capital_m(text) {
        return Err(TimeError::MonthsOrMinutes(text.into()));
    }
    let span = text.trim().to_lowercase().parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.and_then(Duration::try_from).map_err(|_| TimeError::Duration(text.into()))
}

/// A fraction of a millisecond is dropped, so nothing later than the typed time is restored.
pub fn parse_time(text: &str, now: Time) -> Result<Time, TimeError> {
    let typed = text.trim().to_lowercase();
    if typed == "now" {
        return Ok(now);
    }
    if typed.ends_with("ago") && has_bare_capital_m(text) {
        return Err(TimeError::MonthsOrMinutes(text.into()));
    }
    if let Some(Ok(age)) = typed.strip_suffix("ago").map(parse_duration) {
        return Ok(now.minus(age));
    }
    let joined = typed.replace("utc", "z").replace(" z", "z").replace(" +", "+").replace(" -", "-");
    match joined.parse::<Timestamp>().map(|time| u64::try_from(time.as_millisecond())) {
        Ok(Ok(ms)) => Ok(Time(ms)),
        Err(_) if joined.parse::<DateTime>().is_ok() => Err(TimeError::NoZone(text.into())),
        _ => Err(TimeError::Moment(text.into())),
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.0.try_into().ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
        write!(f, "{:.3}", time.unwrap_or(Timestamp::MAX))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer)?.as_millisecond().try_into().map(Self).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_moment() {
        let now = parse_time("2026-12-26T10:15:30Z", Time(0)).unwrap();
        for text in [
            "2026-12-25T10:15:30Z",
            "2026-12-25t10:15:30.000999z",
            " 2026-12-25 18:15:30+08:00\r\n",
            "2026-12-25 05:15:30 -0500",
            "2026-12-25 10:15:30 UTC",
            "1d ago",
            "23h60m AGO",
            "24 hours ago",
        ] {
            assert_eq!(parse_time(text, now).unwrap().to_string(), "2026-12-25T10:15:30.000Z", "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for text in ["2026-12-25 10:15:30", "2026-12-25"] {
            assert_eq!(parse_time(text, Time(0)), Err(TimeError::NoZone(text.into())));
        }
        for text in ["6M", " 6 M", "1y6M", "P6M"] {
            assert_eq!(parse_duration(text), Err(TimeError::MonthsOrMinutes(text.into())));
        }
        assert_eq!(parse_time("6M ago", Time(0)), Err(TimeError::MonthsOrMinutes("6M ago".into())));
        for text in ["90m", "1H30M", "PT90M", "90 MIN"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        for text in ["", "10m", "-10m ago", "1 month ago", "1766657730", "1969-01-01T00:00:00Z"] {
            assert_eq!(parse_time(text, Time(0)), Err(TimeError::Moment(text.into())));
        }
    }
}

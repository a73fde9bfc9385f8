//! The schedules, durations and moments in a spec.

use jiff::{Span, SpanRelativeTo, Timestamp, tz::TimeZone};
use kube::core::Rule;

use crate::rules::{matches, rule};

pub(crate) const CRON: &str = r"^\s*(@[a-zA-Z]+|\S+(\s+\S+){4,5})\s*$";

const DURATION: &str = "^([0-9]+[wdhms])+$";
const INTERVAL: &str = "^(([1-9]|[1-5][0-9]|60)s|1m)$";
/// People write it for minutes and for months.
const CAPITAL_M: &str = "[0-9] *M([^A-Za-z]|$)";

const AMBIGUOUS: &str = "is ambiguous, as M could be minutes or months; write m for minutes, or days such as 180d";
const NOT_A_DURATION: &str = "must be a duration in w, d, h, m (minutes) or s, such as 7d or 36h";
const NOT_AN_INTERVAL: &str = "must be from 1s to 60s, or 1m";
const NOT_A_TIME: &str =
    "must have its zone, as 2026-12-25T10:15:30.250Z and '2026-12-25 18:15:30+08:00' do, or be like '10m ago'";
const NOT_A_SCHEDULE: &str =
    "must be a cron expression such as '0 3 * * *': minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7";

/// From the last field of a cron expression back: the numbers that are out of its range.
const OUT_OF_RANGE: [&str; 6] =
    ["[89]|[1-9][0-9]", "0|1[3-9]|[2-9][0-9]", "0|3[2-9]|[4-9][0-9]", "2[4-9]|[3-9][0-9]", "[6-9][0-9]", "[6-9][0-9]"];

fn unambiguous_rule() -> Rule {
    rule(&format!("!self.matches('{CAPITAL_M}')"), AMBIGUOUS)
}

pub(crate) fn time_rules() -> [Rule; 2] {
    [rule("self.matches('(?i)^(now|.* ago|.*:[0-9.]+ ?(z|utc|[+-][0-9:]+))$')", NOT_A_TIME), unambiguous_rule()]
}

pub(crate) fn duration_rules() -> [Rule; 2] {
    [rule(&format!("self.matches('{DURATION}')"), NOT_A_DURATION), unambiguous_rule()]
}

pub(crate) fn interval_rule() -> Rule {
    rule(&format!("self.matches('{INTERVAL}')"), NOT_AN_INTERVAL)
}

pub(crate) fn check_interval(text: &str) -> Result<(), &'static str> {
    if matches(INTERVAL, text) { Ok(()) } else { Err(NOT_AN_INTERVAL) }
}

/// Each matches a schedule that has such a number in one field. A step follows a slash, and may be larger.
fn out_of_range_patterns() -> impl Iterator<Item = String> {
    OUT_OF_RANGE.iter().enumerate().map(|(later_fields, numbers)| {
        format!("(^|[ ,-])0*({numbers}|[1-9][0-9][0-9]+)([^0-9 ][^ ]*)?( +[^ ]+){{{later_fields}}} *$")
    })
}

pub(crate) fn schedule_rule() -> Rule {
    let checks: Vec<_> = out_of_range_patterns().map(|pattern| format!("!self.matches('{pattern}')")).collect();
    rule(&checks.join(" && "), NOT_A_SCHEDULE)
}

pub(crate) fn check_schedule(text: &str) -> Result<(), String> {
    let start = TimeZone::UTC.to_datetime(Timestamp::UNIX_EPOCH);
    let first = text.trim().parse::<croner::Cron>().and_then(|cron| cron.find_next_occurrence(&start, true));
    first.map(drop).map_err(|error| format!("{NOT_A_SCHEDULE} ({error})"))
}

/// `None` unless it is a duration, and more than nothing.
pub(crate) fn millis_in(text: &str) -> Option<u64> {
    let span = text.trim().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok().filter(|duration| duration.is_positive())?.as_millis().try_into().ok()
}

fn is_duration(text: &str) -> bool {
    millis_in(text).is_some()
}

pub(crate) fn check_duration(text: &str) -> Result<(), &'static str> {
    if matches(CAPITAL_M, text) {
        Err(AMBIGUOUS)
    } else if matches(DURATION, text) && is_duration(text) {
        Ok(())
    } else {
        Err(NOT_A_DURATION)
    }
}

pub(crate) fn check_time(text: &str) -> Result<(), &'static str> {
    if matches(CAPITAL_M, text) {
        return Err(AMBIGUOUS);
    }
    let text = text.to_lowercase().replace("utc", "z").replace(" z", "z").replace(" +", "+").replace(" -", "-");
    let is_age = text.strip_suffix(" ago").is_some_and(is_duration);
    if text == "now" || is_age || text.parse::<Timestamp>().is_ok() { Ok(()) } else { Err(NOT_A_TIME) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_server_s_rule_and_the_parser_agree_on_each_field_s_range() {
        let is_refused = |text: &str| out_of_range_patterns().any(|pattern| matches(&pattern, text));
        for field in 0..6 {
            for number in (0..=62).chain([99, 100, 1000]) {
                let mut fields = ["*"; 6].map(String::from);
                fields[field] = number.to_string();
                let text = fields.join(" ");
                assert_eq!(is_refused(&text), check_schedule(&text).is_err(), "{text}");
            }
        }
        for text in ["@daily", "*/90 03 L JAN-JUN *", "0,30 9-17 * * 5#3", "0 0 15W * *", " 00  00 01 01 * "] {
            assert!(!is_refused(text), "{text}");
        }
        assert!(["0,60 * * * *", "0 9-24 * * *", "0 24/2 * * *"].into_iter().all(is_refused));
    }
}

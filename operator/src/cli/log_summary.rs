//! `russet log --summary`: writes over time, by command.

use std::{cmp::Reverse, collections::BTreeMap};

use russet_archive::{By, Time, count};
use serde::Serialize;

use crate::output::table;

/// In seconds. Each is a multiple of the one before, so rows can be joined as the span grows.
const INTERVALS: [u64; 10] = [1, 10, 60, 600, 3600, 21_600, 86_400, 604_800, 2_419_200, 31_449_600];
const MOST_ROWS: u64 = 90;
const BAR_WIDTH: u64 = 50;
/// For the commonest commands, and last for all the others.
const MARKS: [char; 6] = ['#', '=', '+', '*', 'o', '.'];
/// Further writers are counted without their clients' names.
const MOST_WRITERS: usize = 10_000;
const LISTED_WRITERS: usize = 10;

type ByCommand = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Tally {
    /// An index into `INTERVALS`.
    interval: usize,
    /// By the second at which each begins.
    rows: BTreeMap<u64, ByCommand>,
    writers: BTreeMap<By, Writer>,
}

#[derive(Clone, Serialize)]
struct Writer {
    #[serde(flatten)]
    by: By,
    writes: u64,
    first: Time,
    last: Time,
}

#[derive(Serialize)]
struct Row {
    time: Time,
    writes: u64,
    commands: ByCommand,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    interval_seconds: u64,
    writes: u64,
    commands: ByCommand,
    /// Those with no writes are here too.
    rows: Vec<Row>,
    /// Those with the most writes.
    writers: Vec<Writer>,
}

impl Tally {
    pub fn add(&mut self, time: Time, command: String, by: &By) {
        *self.rows.entry(self.start_of(time.0 / 1000)).or_default().entry(command).or_default() += 1;
        while self.row_count() > MOST_ROWS && self.interval + 1 < INTERVALS.len() {
            self.widen();
        }
        let has_room = self.writers.len() < MOST_WRITERS || self.writers.contains_key(by);
        let by = if has_room { by.clone() } else { By { client: None, ..by.clone() } };
        let writer = self.writers.entry(by).or_insert_with_key(|by| Writer {
            by: by.clone(),
            writes: 0,
            first: time,
            last: time,
        });
        writer.writes += 1;
        writer.first = writer.first.min(time);
        writer.last = writer.last.max(time);
    }

    fn start_of(&self, second: u64) -> u64 {
        second - second % INTERVALS[self.interval]
    }

    fn row_count(&self) -> u64 {
        let ends = self.rows.keys().next().zip(self.rows.keys().next_back());
        ends.map_or(0, |(first, last)| (last - first) / INTERVALS[self.interval] + 1)
    }

    fn widen(&mut self) {
        self.interval += 1;
        for (second, commands) in std::mem::take(&mut self.rows) {
            let start = self.start_of(second);
            add_up(self.rows.entry(start).or_default(), &commands);
        }
    }

    pub fn summary(mut self) -> Summary {
        let interval_seconds = INTERVALS[self.interval];
        let first = self.rows.keys().next().copied().unwrap_or_default();
        let mut all = ByCommand::new();
        let mut rows = Vec::new();
        for second in (0..self.row_count()).map(|row| first + row * interval_seconds) {
            let commands = self.rows.remove(&second).unwrap_or_default();
            add_up(&mut all, &commands);
            rows.push(Row { time: Time(second * 1000), writes: commands.values().sum(), commands });
        }
        let mut writers: Vec<Writer> = self.writers.into_values().filter(|writer| writer.by.is_known).collect();
        writers.sort_by_key(|writer| Reverse(writer.writes));
        writers.truncate(LISTED_WRITERS);
        Summary { interval_seconds, writes: all.values().sum(), commands: all, rows, writers }
    }
}

fn add_up(sums: &mut ByCommand, more: &ByCommand) {
    for (command, writes) in more {
        *sums.entry(command.clone()).or_default() += writes;
    }
}

fn commonest(commands: &ByCommand) -> Vec<(&str, u64)> {
    let mut all: Vec<_> = commands.iter().map(|(command, writes)| (command.as_str(), *writes)).collect();
    all.sort_by_key(|(_, writes)| Reverse(*writes));
    all
}

impl Summary {
    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return "no writes".into();
        }
        let marked: Vec<&str> = commonest(&self.commands).iter().take(MARKS.len() - 1).map(|(name, _)| *name).collect();
        let most = self.rows.iter().map(|row| row.writes).max().unwrap_or(1);
        let row = |row: &Row| {
            let mut shares: Vec<u64> =
                marked.iter().map(|name| row.commands.get(*name).copied().unwrap_or(0)).collect();
            shares.push(row.writes - shares.iter().sum::<u64>());
            // Rounded up, so that one FLUSHALL among a million writes still shows.
            let length = |writes: &u64| (writes * BAR_WIDTH).div_ceil(most) as usize;
            let bar = shares.iter().zip(MARKS).map(|(writes, mark)| mark.to_string().repeat(length(writes))).collect();
            let top: Vec<_> =
                commonest(&row.commands).iter().take(3).map(|(name, writes)| format!("{name} {writes}")).collect();
            [row.time.to_string().replace(".000Z", "Z"), row.writes.to_string(), bar, top.join(", ")]
        };
        let names = marked.iter().copied().chain((self.commands.len() > marked.len()).then_some("others"));
        let legend: Vec<String> = names.zip(MARKS).map(|(name, mark)| format!("{mark} {name}")).collect();
        let rows = table(["FROM", "WRITES", &legend.join("  "), "MOSTLY"], self.rows.iter().map(row));
        let writer =
            |it: &Writer| [it.by.to_string(), it.writes.to_string(), it.first.to_string(), it.last.to_string()];
        let writers = table(["WRITER", "WRITES", "FIRST", "LAST"], self.writers.iter().map(writer));
        let headline =
            format!("{}, in rows of {}", count(self.writes, "write"), count(self.interval_seconds, "second"));
        format!("{headline}\n\n{rows}\n\n{}", if self.writers.is_empty() { "" } else { &writers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_widen_with_the_span_and_keep_every_write() {
        let mut tally = Tally::default();
        for second in 0..3600 {
            tally.add(Time(second * 1000), "SET".into(), &By::default());
        }
        (0..600).for_each(|_| tally.add(Time(125_000), "DEL".into(), &By::default()));
        let summary = tally.summary();
        assert_eq!((summary.interval_seconds, summary.rows.len(), summary.writes), (60, 60, 4200));
        assert_eq!(summary.rows[2].commands, [("DEL".into(), 600), ("SET".into(), 60)].into());
        assert!(summary.text().contains(&format!(" {}{} ", "#".repeat(5), "=".repeat(46))));
    }
}

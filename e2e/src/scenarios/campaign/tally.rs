//! A campaign's figures, as a Markdown table.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::Value;

use super::{
    draw::{Fault, Round, Work},
    target::Target,
};

#[derive(Default)]
pub struct Tally(BTreeMap<(IsAlone, Fault), Vec<Outcome>>);

/// A RedisStandalone has nothing to fail over to, so its pauses stand apart.
type IsAlone = bool;

struct Outcome {
    work: Work,
    healing: Duration,
    report: Value,
}

impl Tally {
    pub fn add(&mut self, round: &Round, healing: Duration, report: &Value) {
        let outcomes = self.0.entry((round.target == Target::Standalone, round.fault)).or_default();
        outcomes.push(Outcome { work: round.work, healing, report: report.clone() });
    }
}

fn median_and_most(seconds: impl Iterator<Item = f64>) -> String {
    let mut seconds: Vec<_> = seconds.collect();
    seconds.sort_by(f64::total_cmp);
    format!("{:.1}, {:.1}", seconds[seconds.len() / 2], seconds[seconds.len() - 1])
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Fault | Times | During work | Writes | Lost | Pause, s | Healed, s |")?;
        for ((is_alone, fault), outcomes) in &self.0 {
            let figures = |name| outcomes.iter().map(move |it| it.report[name].as_u64().unwrap_or_default());
            let kind = if *is_alone { ", standalone" } else { "" };
            let [writes, lost] = ["acknowledged", "lost"].map(|name| figures(name).sum::<u64>());
            let (times, busy) = (outcomes.len(), outcomes.iter().filter(|it| it.work != Work::Nothing).count());
            let pause = median_and_most(figures("longestPauseMs").map(|millis| millis as f64 / 1000.0));
            let healed = median_and_most(outcomes.iter().map(|it| it.healing.as_secs_f64()));
            writeln!(f, "| {fault:?}{kind} | {times} | {busy} | {writes} | {lost} | {pause} | {healed} |")?;
        }
        Ok(())
    }
}

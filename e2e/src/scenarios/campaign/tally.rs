//! A campaign's figures, as a Markdown table.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::Value;

use super::draw::{Fault, Round, Work};

#[derive(Default)]
pub struct Tally(BTreeMap<Fault, Vec<Outcome>>);

struct Outcome {
    work: Work,
    healing: Duration,
    report: Value,
}

impl Tally {
    pub fn add(&mut self, round: &Round, healing: Duration, report: &Value) {
        self.0.entry(round.fault).or_default().push(Outcome { work: round.work, healing, report: report.clone() });
    }
}

fn median_and_most(seconds: impl Iterator<Item = f64>) -> String {
    let mut seconds: Vec<_> = seconds.collect();
    seconds.sort_by(f64::total_cmp);
    format!("{:.1}, {:.1}", seconds[seconds.len() / 2], seconds[seconds.len() - 1])
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Fault | Times | During work | Writes | Lost | Confirmed | Confirmed and lost | Pause, s | Healed, s |"
        )?;
        for (fault, outcomes) in &self.0 {
            let figures = |name| outcomes.iter().map(move |it| it.report[name].as_u64().unwrap_or_default());
            let [writes, lost, confirmed, both] =
                ["acknowledged", "lost", "confirmed", "confirmedAndLost"].map(|name| figures(name).sum::<u64>());
            let (times, busy) = (outcomes.len(), outcomes.iter().filter(|it| it.work != Work::Nothing).count());
            let pause = median_and_most(figures("longestPauseMs").map(|millis| millis as f64 / 1000.0));
            let healed = median_and_most(outcomes.iter().map(|it| it.healing.as_secs_f64()));
            writeln!(
                f,
                "| {fault:?} | {times} | {busy} | {writes} | {lost} | {confirmed} | {both} | {pause} | {healed} |"
            )?;
        }
        Ok(())
    }
}

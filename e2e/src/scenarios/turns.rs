//! Sharing the scenarios out among runs that each fit the time that CI has.

use std::cmp::Reverse;

use super::Listed;

const SECONDS_PER_TURN: u32 = 420;

/// The longest go first, each to the first turn that has room.
pub fn of(scenarios: &[Listed]) -> Vec<Vec<Listed>> {
    let mut longest_first = scenarios.to_vec();
    longest_first.sort_by_key(|(_, _, seconds)| Reverse(*seconds));
    let mut turns: Vec<Vec<Listed>> = Vec::new();
    for scenario in longest_first {
        match turns.iter_mut().find(|turn| length(turn) + scenario.2 <= SECONDS_PER_TURN) {
            Some(turn) => turn.push(scenario),
            None => turns.push(vec![scenario]),
        }
    }
    turns
}

fn length(turn: &[Listed]) -> u32 {
    turn.iter().map(|(_, _, seconds)| seconds).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenarios::{ALL, chosen_by};

    #[test]
    fn every_scenario_has_one_turn_and_every_turn_fits() {
        let turns: Vec<_> = (0..of(ALL).len() as u64).map(|commit| chosen_by(&[], || commit)).collect();
        assert!(turns.iter().all(|turn| length(turn) <= SECONDS_PER_TURN));
        let mut names: Vec<_> = turns.concat().into_iter().map(|(name, ..)| name).collect();
        names.sort();
        assert_eq!(names, ALL.iter().map(|(name, ..)| *name).collect::<Vec<_>>());
    }
}

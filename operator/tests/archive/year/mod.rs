//! The real agent and a real server live through a year, on a clock that skips ahead whenever both are at rest.
//!
//! `RUSSET_DAYS` sets the length, `RUSSET_BUSY_SECONDS` how much of the first and the last day has a segment each
//! second, and `RUSSET_TARGETS` the count of restores. The other times have one each half hour.

mod life;
mod restores;

use std::collections::BTreeMap;

use russet_archive::Time;
use testkit::{MINIO, REDIS, number_from_env};

use self::life::{Life, Moment};
use crate::rig::{Store, files_under};

const DAY: u64 = 86_400;
const LONG_STEP: u64 = 1800;
const IDLE_STEP: u64 = 5;
/// An idle shard slows down in the first of these, and is watched in the second.
const IDLE_SECONDS: [u64; 2] = [300, 1800];

#[derive(Clone, Copy)]
struct Stretch {
    steps: u64,
    seconds_each: u64,
}

impl Stretch {
    fn of(seconds: u64, seconds_each: u64) -> Self {
        Self { steps: seconds / seconds_each, seconds_each }
    }

    fn seconds(self) -> u64 {
        self.steps * self.seconds_each
    }
}

/// Writes at each step, and keeps the model's data at some of them, which include the last.
fn write_through(life: &mut Life, stretch: Stretch, count: u64) -> Vec<Moment> {
    let mut chosen: Vec<u64> = (1..count).map(|_| life.random.u64(..stretch.steps.max(1))).collect();
    chosen.push(stretch.steps.saturating_sub(1));
    let mut moments = Vec::new();
    for step in 0..stretch.steps {
        life.pass(stretch.seconds_each);
        for _ in chosen.iter().filter(|chosen| **chosen == step) {
            let is_before_write = life.random.bool();
            moments.push(life.write_at_a_moment(is_before_write));
        }
        life.write();
    }
    moments
}

/// Returns how many segments it has stored.
fn stay_idle(life: &mut Life, seconds: u64) -> usize {
    let mut ends = vec![life.archived_to()];
    for _ in 0..seconds / IDLE_STEP {
        life.pass(IDLE_STEP);
        life.wake();
        ends.push(life.archived_to());
    }
    ends.dedup();
    ends.len() - 1
}

/// Of any kind, in the fullest week before the last day.
fn most_objects_in_a_week(life: &Life) -> usize {
    let mut weeks = BTreeMap::<u64, usize>::new();
    for path in files_under(&life.archive.path("archive")) {
        let time: u64 = path.file_name().unwrap().to_str().unwrap()[..13].parse().unwrap();
        if let Some(age) = ((Time::now().0 - time) / 1000).checked_sub(DAY) {
            *weeks.entry(age / (7 * DAY)).or_default() += 1;
        }
    }
    weeks.into_values().max().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn an_archive_stays_small_and_every_moment_stays_as_it_ages() {
    require!(REDIS, MINIO);
    let days = number_from_env("RUSSET_DAYS", 10).max(4);
    let busy = Stretch::of(number_from_env("RUSSET_BUSY_SECONDS", 1200).min(DAY), 1);
    let per_stretch = number_from_env("RUSSET_TARGETS", 10) / 5;
    let rest_of_day = Stretch::of(DAY - busy.seconds(), LONG_STEP);
    let middle = Stretch::of((days - 2) * DAY / 2, LONG_STEP);
    let halves = Stretch::of(middle.seconds() / 2, LONG_STEP);
    let stretches = [rest_of_day, busy, middle, halves, halves, rest_of_day, busy];
    let mut life = Life::begin(stretches.map(Stretch::seconds).iter().chain(&IDLE_SECONDS).sum());
    let store = Store::start(MINIO).unwrap();

    life.kills_compaction = true;
    write_through(&mut life, rest_of_day, 0);
    let first_day = write_through(&mut life, busy, per_stretch);
    life.stop_agent();
    store.upload(&life.archive.path("archive"), &store.archive("young"));
    let mut moments = write_through(&mut life, middle, per_stretch);

    life.kills_compaction = false;
    life.stop_agent();
    moments.extend(write_through(&mut life, halves, per_stretch));
    let mut memory = vec![life.agent_memory()];
    moments.extend(write_through(&mut life, halves, per_stretch));
    memory.push(life.agent_memory());
    let idle_segments = IDLE_SECONDS.map(|seconds| stay_idle(&mut life, seconds))[1];
    write_through(&mut life, rest_of_day, 0);
    moments.extend(write_through(&mut life, busy, per_stretch));
    memory.push(life.agent_memory());
    life.expect_health();
    life.stop_agent();

    let (most_objects, kills) = (most_objects_in_a_week(&life), life.kills);
    eprintln!("{days} days: compaction was killed {kills} times, and the fullest week has {most_objects} objects");
    eprintln!("idle for 30 minutes: {idle_segments} segments; the agent's memory, in KiB: {memory:?}");
    assert!(kills > 0 && most_objects < 1000 && (25..=32).contains(&idle_segments));
    assert_eq!(life.archive.windows().len(), 1);

    store.upload(&life.archive.path("archive"), &store.archive("old"));
    moments.extend(first_day.iter().cloned());
    restores::check(&store, &life.server, &moments, &first_day);
    // A segment that is being written holds 2 MiB.
    assert!(memory.iter().all(|it| it.allocated < memory[0].allocated + 3072));
    assert!(memory[1].resident < memory[0].resident + 4096 && memory[2].resident < memory[0].resident + 16_384);
}

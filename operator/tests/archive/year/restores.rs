//! Restores from the old archive, through a relay that counts requests and can delay them. Times are only printed.

use std::time::{Duration, Instant};

use tempfile::TempDir;
use testkit::{REDIS, eventually};

use super::life::{COUNTERS, Moment};
use crate::rig::{Archive, Fault, Relay, Server, Store};

const DELAY: Fault = Fault::Delay(Duration::from_millis(30));

/// Returns the time that it took, and how many log objects it read.
fn restore(archive: &Archive, relay: &Relay, Moment { time, counters }: &Moment) -> (Duration, usize) {
    let directory = TempDir::new().unwrap();
    relay.take_requests();
    let began = Instant::now();
    archive.run(&format!("restore ARCHIVE --time {time} --to-rdb {}", directory.path().display()));
    let took = began.elapsed();
    let keys: String = (0..COUNTERS).map(|index| format!(" {index}")).collect();
    let values = Server::load(REDIS, &directory.path().join("dump.rdb")).run(&format!("MGET{keys}"));
    let found: Vec<i64> = values.as_items().unwrap().iter().map(|it| it.as_str().unwrap().parse().unwrap()).collect();
    assert!(found == *counters, "at {time}");
    (took, relay.take_requests().matches(".log.zst HTTP").count())
}

fn time_to_plan(archive: &Archive, moment: &Moment) -> Duration {
    let began = Instant::now();
    archive.run(&format!("restore ARCHIVE --time {} --dry-run", moment.time));
    began.elapsed()
}

fn median_and_most(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.2?}, at most {:.2?}", times[times.len() / 2], times[times.len() - 1])
}

/// `first_day` has the moments that the archive of one day's age holds too.
pub fn check(store: &Store, server: &Server, moments: &[Moment], first_day: &[Moment]) {
    let (old, relay) = store.relayed_archive("old", u64::MAX);
    let mut reads: Vec<(usize, &Moment)> = moments.iter().map(|it| (restore(&old, &relay, it).1, it)).collect();
    reads.sort_by_key(|(count, _)| *count);
    let (most_read, hardest) = reads[reads.len() - 1];
    eprintln!("{} restores equal the model, and read at most {most_read} log objects", moments.len());
    assert!((1..100).contains(&most_read));

    relay.set(DELAY);
    let timed: Vec<&Moment> = moments.iter().step_by(10).chain([hardest]).collect();
    let plans = median_and_most(timed.iter().map(|moment| time_to_plan(&old, moment)).collect());
    let restores = median_and_most(timed.iter().map(|moment| restore(&old, &relay, moment).0).collect());
    eprintln!("with 30 ms a request, plans: {plans}; restores: {restores}");

    let (young, young_relay) = store.relayed_archive("young", u64::MAX);
    young_relay.set(DELAY);
    let pairs =
        first_day.iter().step_by(4).map(|it| (restore(&old, &relay, it).0, restore(&young, &young_relay, it).0));
    let (from_old, from_young): (Vec<_>, Vec<_>) = pairs.unzip();
    eprintln!(
        "the first day's moments: {}; at a day's age: {}",
        median_and_most(from_old),
        median_and_most(from_young)
    );

    let began = Instant::now();
    let _agent = old.spawn(&format!("agent {} --to ARCHIVE --deployment-id shop", server.url()));
    eventually("the agent goes on", || old.log().contains("archiving shard"));
    eprintln!("the agent starts in {:.2?}", began.elapsed());
    assert!(!old.log().contains("taking a snapshot"));
}

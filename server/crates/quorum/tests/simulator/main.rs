//! Runs the state machines through seeded faults. `SEEDS=10000` runs more seeds, and `FIRST_SEED` starts elsewhere.

mod cluster;
mod network;
mod sentinel;

use std::panic::{AssertUnwindSafe, catch_unwind};
use testkit::number_from_env;

/// Returns how many seeds it ran.
fn for_each_seed(default_count: u64, mut run: impl FnMut(u64)) -> u64 {
    let first = number_from_env("FIRST_SEED", 0);
    let count = number_from_env("SEEDS", default_count);
    for seed in first..first + count {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(seed)));
        assert!(outcome.is_ok(), "FIRST_SEED={seed} SEEDS=1 repeats this");
    }
    count
}

//! Runs the state machines through seeded faults. `SEEDS=10000` runs more seeds, and `FIRST_SEED` starts elsewhere.

mod checks;
mod cluster;
mod network;
mod scale;
mod sentinel;

fn for_each_seed(default_count: u64, run: impl Fn(u64)) {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = number("FIRST_SEED", 0);
    for seed in first..first + number("SEEDS", default_count) {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed)));
        assert!(outcome.is_ok(), "FIRST_SEED={seed} SEEDS=1 repeats this");
    }
}

//! Runs the scenarios on a kind cluster of its own. See CONTRIBUTING.md.

mod client;
mod data;
mod faults;
mod forward;
mod kind;
mod ledger;
mod namespace;
mod prometheus;
mod release;
mod scenarios;
mod shell;

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process::{Command, ExitCode},
    sync::{Arc, OnceLock},
    time::Instant,
};

use kind::Kind;
use namespace::Namespace;
use scenarios::{Listed, Scenario};
use testkit::libtest_mimic::{self, Trial};

fn main() -> ExitCode {
    let (mut options, words) = testkit::split_command_line();
    // Scenarios stop nodes and the operator, so only one can run at a time.
    options.test_threads = Some(1);
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();

    let cluster = Arc::new(OnceLock::new());
    let trial = |(name, scenario, _): Listed| {
        let cluster = Arc::clone(&cluster);
        Trial::test(name, move || {
            run(cluster.get().expect("the cluster has not started"), scenario);
            Ok(())
        })
    };
    let mut trials: Vec<Trial> = scenarios::chosen_by(&words, commit_number).into_iter().map(trial).collect();
    trials.retain(|trial| !options.is_filtered_out(trial));
    if trials.is_empty() {
        eprintln!("no scenario is chosen; `all --list` names them");
        return ExitCode::FAILURE;
    }
    if !options.list {
        cluster.get_or_init(Kind::start);
    }
    libtest_mimic::run(&options, trials).exit_code()
}

fn commit_number() -> u64 {
    let commit = shell::run(Command::new("git").args(["rev-parse", "HEAD"]), "");
    u64::from_str_radix(&commit[..8], 16).unwrap()
}

fn run(kind: &Kind, scenario: Scenario) {
    let started = Instant::now();
    let namespace = Namespace::create(kind);
    println!();
    let outcome = catch_unwind(AssertUnwindSafe(|| scenario(&namespace)));
    println!("  it took {:.0?}", started.elapsed());
    if let Err(panic) = outcome {
        namespace.dump();
        if kind.keep {
            println!("the namespace {} stays", namespace.name);
            std::mem::forget(namespace);
        }
        resume_unwind(panic);
    }
}

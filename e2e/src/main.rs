//! Runs the scenarios on a kind cluster of its own. See CONTRIBUTING.md.

mod client;
mod data;
mod faults;
mod forward;
mod kind;
mod ledger;
mod namespace;
mod prometheus;
mod scenarios;
mod shell;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitCode,
    time::Instant,
};

use kind::Kind;
use namespace::Namespace;

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| word == "all" || name.contains(word));
    let others = if words.is_empty() { &[] } else { scenarios::OTHERS };
    let chosen: Vec<_> = scenarios::USUAL.iter().chain(others).filter(|(name, _)| is_wanted(name)).collect();
    assert!(!chosen.is_empty(), "no scenario's name has any of {words:?}");
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();

    let kind = Kind::start();
    let mut failed = Vec::new();
    for (name, scenario) in &chosen {
        let (started, namespace) = (Instant::now(), Namespace::create(&kind));
        println!("{name} ...");
        let passed = catch_unwind(AssertUnwindSafe(|| scenario(&namespace))).is_ok();
        println!("{name} ... {} in {:.0?}", if passed { "ok" } else { "FAILED" }, started.elapsed());
        if !passed {
            namespace.dump();
            failed.push(name);
            if kind.keep {
                println!("the namespace {} stays", namespace.name);
                std::mem::forget(namespace);
            }
        }
    }
    println!("{} passed, {} failed {failed:?}", chosen.len() - failed.len(), failed.len());
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

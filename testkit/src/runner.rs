//! Runs tests as libtest does, but can tell at run time that one is ignored.

use crate::missing;
use libtest_mimic::{Arguments, Completion, Trial};
use std::process::ExitCode;

/// Those of libtest's options whose value may be the next argument.
const OPTIONS_WITH_VALUES: [&str; 6] = ["--color", "--format", "--logfile", "--skip", "--test-threads", "-Z"];

/// What `#[test]` registers.
pub struct Test {
    module: &'static str,
    function: &'static str,
    run: fn(),
    is_ignored: bool,
}

inventory::collect!(Test);

impl Test {
    pub const fn new(module: &'static str, function: &'static str, run: fn(), is_ignored: bool) -> Self {
        Self { module, function, run, is_ignored }
    }

    /// Its path within its crate.
    fn name(&self) -> String {
        match self.module.split_once("::") {
            Some((_, module)) => format!("{module}::{}", self.function),
            None => self.function.into(),
        }
    }

    fn trial(&self) -> Trial {
        let run = self.run;
        let trial = Trial::ignorable_test(self.name(), move || {
            let lacks = missing::collect(run);
            if lacks.is_empty() {
                return Ok(Completion::Completed);
            }
            Ok(Completion::ignored_with(format!("it needs {}", lacks.join(", "))))
        });
        trial.with_ignored_flag(self.is_ignored)
    }
}

/// The options, and the words that choose tests. libtest-mimic alone would take only one word.
pub fn split_command_line() -> (Arguments, Vec<String>) {
    let mut arguments = std::env::args();
    let mut options: Vec<String> = arguments.next().into_iter().collect();
    let mut words = Vec::new();
    while let Some(argument) = arguments.next() {
        if !argument.starts_with('-') {
            words.push(argument);
            continue;
        }
        let has_value = OPTIONS_WITH_VALUES.contains(&argument.as_str());
        options.push(argument);
        if has_value {
            options.extend(arguments.next());
        }
    }
    (Arguments::from_iter(options), words)
}

/// The `main` of a test program.
pub fn run_tests() -> ExitCode {
    let (mut options, words) = split_command_line();
    if options.test_threads.is_none() {
        options.test_threads = std::env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
    }
    let mut trials: Vec<Trial> = inventory::iter::<Test>.into_iter().map(Test::trial).collect();
    assert!(!trials.is_empty(), "no test is registered: put #[macro_use] extern crate testkit; in the crate's root");
    if !words.is_empty() {
        let matches = |name: &str, word: &str| if options.exact { name == word } else { name.contains(word) };
        trials.retain(|trial| words.iter().any(|word| matches(trial.name(), word)));
    }
    trials.sort_by(|one, other| one.name().cmp(other.name()));
    libtest_mimic::run(&options, trials).exit_code()
}

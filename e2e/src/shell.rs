//! Running programs, and waiting.

use std::{
    fmt::Debug,
    io::{Seek, Write},
    process::Command,
    time::Duration,
};

use testkit::Patience;

const PATIENCE: Patience = Patience { limit: Duration::from_secs(120), longest_pause: Duration::from_millis(500) };

/// Its stdout, or if it fails its stderr too.
pub fn attempt(command: &mut Command, input: &str) -> Result<String, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_string());
    if output.status.success() { Ok(out) } else { Err(format!("{errors}\n{out}")) }
}

#[track_caller]
pub fn run(command: &mut Command, input: &str) -> String {
    match attempt(command, input) {
        Ok(output) => output,
        Err(error) => panic!("{command:?} failed:\n{error}"),
    }
}

#[track_caller]
pub fn eventually<T: Debug>(look: impl Fn() -> T, is_right: impl Fn(&T) -> bool) -> T {
    PATIENCE.until(look, is_right)
}

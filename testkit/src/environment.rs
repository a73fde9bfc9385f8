//! What a test takes from around it.

use std::env;

/// For a test's size or seed.
#[track_caller]
pub fn number_from_env(name: &str, default: u64) -> u64 {
    match env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name} must be a number, and is '{text}'")),
        Err(_) => default,
    }
}

/// The path of one of the workspace's programs, from the same build as the running test.
pub fn built_program(name: &str) -> String {
    let test = env::current_exe().unwrap();
    let program = test.parent().unwrap().with_file_name(name);
    assert!(program.exists(), "build {name} first, with `cargo build`");
    program.to_str().unwrap().into()
}

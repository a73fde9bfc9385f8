//! C libraries that a test puts between a server and the system.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

/// Compiles `source` into `directory`, and gives the path for `LD_PRELOAD`.
pub fn build_preload(source: &str, directory: &str) -> PathBuf {
    let name = Path::new(source).file_stem().unwrap().display();
    // Another run of the tests may have the same library loaded.
    let library = Path::new(directory).join(format!("{name}-{}.so", std::process::id()));
    let status = Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status();
    assert!(status.expect("cannot run cc").success(), "cannot compile {source}");
    library
}

//! Files of the repository that serve as inputs.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub const ARCHIVED: &str = "operator/tests/archive/samples";
pub const LOCAL: &str = "operator/tests/up/samples";

/// Every file below a folder of the repository, in order.
pub fn paths_under(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { paths_under(path) } else { vec![path] }).collect();
    paths.sort();
    paths
}

/// The content of those whose names have this ending.
pub fn under(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let paths = paths_under(folder).into_iter().filter(|path| path.to_string_lossy().ends_with(ending));
    paths.map(|path| fs::read(path).unwrap()).collect()
}

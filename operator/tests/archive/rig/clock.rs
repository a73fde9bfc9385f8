use std::{
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::NamedTempFile;

pub const MONTH: i64 = 30 * 86_400;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("clock-{}.so", std::process::id()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/archive/rig/clock.c");
    assert!(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&built).status().unwrap().success());
    built
});

/// A wall clock for `russet` processes, which a test can set wrong.
pub struct Clock(NamedTempFile);

impl Clock {
    pub fn new() -> Self {
        let clock = Self(NamedTempFile::new().unwrap());
        clock.set(0);
        clock
    }

    /// Ahead of the true time by this many seconds.
    pub fn set(&self, seconds: i64) {
        self.0.as_file().write_all_at(&seconds.to_ne_bytes(), 0).unwrap();
    }

    pub fn give_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", &*LIBRARY).env("CLOCK_OFFSET_FILE", self.0.path())
    }
}

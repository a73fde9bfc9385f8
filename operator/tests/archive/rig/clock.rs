use std::{os::unix::fs::FileExt, path::PathBuf, process::Command, sync::LazyLock};

use tempfile::NamedTempFile;
use testkit::build_preload;

pub const MONTH: i64 = 30 * 86_400;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    build_preload(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/archive/rig/clock.c"), env!("CARGO_TARGET_TMPDIR"))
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

    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        vec![("LD_PRELOAD", LIBRARY.clone()), ("CLOCK_OFFSET_FILE", self.0.path().into())]
    }

    pub fn give_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.environment())
    }
}

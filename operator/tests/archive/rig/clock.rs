use std::{os::unix::fs::FileExt, path::PathBuf, process::Command, sync::LazyLock};

use russet_archive::Time;
use tempfile::NamedTempFile;
use testkit::build_preload;

pub const MONTH: i64 = 30 * 86_400;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    build_preload(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/archive/rig/clock.c"), env!("CARGO_TARGET_TMPDIR"))
});

/// A clock for `russet` processes, which a test can set wrong, or make run ahead.
pub struct Clock(NamedTempFile);

impl Clock {
    pub fn new() -> Self {
        let clock = Self(NamedTempFile::new().unwrap());
        clock.0.as_file().set_len(16).unwrap();
        clock
    }

    /// Ahead of the true time by this many seconds.
    pub fn set(&self, seconds: i64) {
        self.0.as_file().write_all_at(&seconds.to_ne_bytes(), 0).unwrap();
    }

    /// Lets time pass at once. A process notices when something next wakes it.
    pub fn skip(&self, seconds: i64) {
        self.0.as_file().write_all_at(&(self.offset(8) + seconds).to_ne_bytes(), 8).unwrap();
    }

    pub fn now(&self) -> Time {
        Time(Time::now().0.saturating_add_signed((self.offset(0) + self.offset(8)) * 1000))
    }

    fn offset(&self, place: u64) -> i64 {
        let mut bytes = [0; 8];
        self.0.as_file().read_exact_at(&mut bytes, place).unwrap();
        i64::from_ne_bytes(bytes)
    }

    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        vec![("LD_PRELOAD", LIBRARY.clone()), ("CLOCK_OFFSET_FILE", self.0.path().into())]
    }

    pub fn give_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.environment())
    }
}

//! libFuzzer's program, for the target that `FUZZ_TARGET` names. `scripts/fuzz` builds and runs it.
#![no_main]

use russet_fuzz::{TARGETS, Target};
use std::{env, fs, path::PathBuf, sync::LazyLock};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target");
    TARGETS.iter().find(|target| target.name == name).expect("there is such a target")
});

fn write_seeds() {
    let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| { (TARGET.run)(input); });

//! Targets for coverage-guided fuzzing. Each must survive any bytes, and some also check that two readings agree.

mod aof;
mod archive;
mod bus;
mod commands;
mod config;
mod rdb;
mod resp;
mod samples;

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was sound, and panics if Russet is at fault.
    pub run: fn(&[u8]) -> bool,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => { &[$(Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),*] };
}

pub const TARGETS: &[Target] = targets![resp, rdb, aof, config, bus, archive, commands];

#[cfg(test)]
mod tests {
    use super::*;

    /// A seed that is refused at once would lead the fuzzer nowhere.
    #[test]
    fn every_seed_is_sound() {
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(!seeds.is_empty(), "{}", target.name);
            for (number, seed) in seeds.iter().enumerate() {
                assert!((target.run)(seed), "seed {number} of {}", target.name);
            }
        }
    }

    #[test]
    fn what_was_once_found_is_survived() {
        for target in TARGETS {
            for input in samples::under(&format!("testkit/fuzz/found/{}", target.name), "") {
                (target.run)(&input);
            }
        }
    }
}

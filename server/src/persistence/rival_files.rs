//! Starting beside both an AOF and an RDB file. `appendonly` chooses one, which must not be an older state of the data.
//!
//! A server that keeps both leaves either as the later one. So the start stops only if the other is later, is not in
//! the chosen one's history, and holds other data.

use super::{digest, loader::Origin};
use crate::{engine::Engine, replication::Position};
use anyhow::{Context, bail};
use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

/// When the data of a file is from.
struct Age {
    /// In Unix milliseconds, as closely as it can be told.
    time: RangeInclusive<u64>,
    position: Option<Position>,
}

impl Age {
    fn is_later_than(&self, other: &Self) -> bool {
        let positions = self.position.as_ref().zip(other.position.as_ref());
        let is_contained = positions.is_some_and(|(own, other)| other.descends_from(&own.id, own.offset));
        !is_contained && self.time.start() > other.time.end()
    }
}

fn modified_at(path: &Path) -> Option<u64> {
    let time = path.metadata().ok().filter(|file| file.len() > 0)?.modified().ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
}

/// A copy gets a new time from the file system, so what the file says of itself goes first.
fn age_of_rdb(origin: &Origin, modified: u64) -> Age {
    let time = match (origin.number("russet-time"), origin.number("ctime").saturating_mul(1000)) {
        (0, 0) => modified..=modified,
        (0, second) => second..=modified.clamp(second, second.saturating_add(999)),
        (time, _) => time..=time,
    };
    Age { time, position: origin.position() }
}

impl Engine {
    pub(super) fn load_one_of_two(&mut self, aof: &[PathBuf], rdb: &Path, from_aof: bool) -> anyhow::Result<()> {
        let rdb_paths = [rdb.to_owned()];
        let (chosen, other) = if from_aof { (aof, &rdb_paths[..]) } else { (&rdb_paths[..], aof) };
        let origin = Origin::of_file(rdb).with_context(|| format!("cannot read {}", rdb.display()))?;
        let rdb_age = age_of_rdb(&origin, modified_at(rdb).unwrap_or(0));
        let aof_modified = aof.iter().filter_map(|path| modified_at(path)).max().unwrap_or(0);
        // A managed node never changes its kind of file, so its own file of the other kind is only a copy.
        let is_own_copy = origin.field("russet-deployment") == Some(&self.settings.deployment_id);
        if is_own_copy || (!from_aof && aof_modified <= *rdb_age.time.end()) {
            return self.load_files(chosen, from_aof, &mut || {});
        }

        let names = (aof_name(aof), rdb.display());
        let loaded = self.load_files(aof, true, &mut || {});
        if !from_aof {
            loaded.with_context(|| format!("{} may be newer than {}; if it is not, move it away", names.0, names.1))?;
        } else {
            loaded?;
        }
        // Another server may have added writes with no time marks.
        let has_marks = self.log.time > 0 && origin.field("russet-time").is_some();
        let time = if has_marks { self.log.time } else { aof_modified };
        let aof_age = Age { time: time..=time, position: self.log.active.then(|| self.log.position.clone()) };
        let other_is_later = if from_aof { rdb_age.is_later_than(&aof_age) } else { aof_age.is_later_than(&rdb_age) };
        if !other_is_later {
            return if from_aof { Ok(()) } else { self.load_afresh(chosen, false) };
        }

        let now = self.clock.unix_millis();
        let in_aof = self.digest_at(now);
        let loaded = self.load_afresh(if from_aof { other } else { chosen }, false);
        loaded.with_context(|| format!("cannot compare {} with {}; move one of them away", names.0, names.1))?;
        match (self.digest_at(now) == in_aof, from_aof, names) {
            (true, true, _) => self.load_afresh(aof, true),
            (true, false, _) => Ok(()),
            (false, true, (aof, rdb)) => bail!(
                "{rdb} is newer than {aof} and holds other data, but appendonly yes would load {aof}. \
                 Move away the one that you do not want"
            ),
            (false, false, (aof, rdb)) => bail!(
                "{aof} is newer than {rdb} and holds other data, but appendonly no would load {rdb}. \
                 Move away the one that you do not want"
            ),
        }
    }

    fn load_afresh(&mut self, paths: &[PathBuf], is_aof: bool) -> anyhow::Result<()> {
        self.discard_data();
        self.log = crate::replication::WriteLog::new();
        self.load_files(paths, is_aof, &mut || {})
    }

    fn digest_at(&mut self, now: u64) -> (digest::Hash, Vec<Vec<u8>>) {
        let libraries = self.scripting.functions.libraries.values().map(|library| library.source.clone()).collect();
        (digest::of_keyspace(&mut self.db, |entry| digest::of_live_value(entry, now)), libraries)
    }
}

/// The directory of a multi-part AOF, or else its one file.
fn aof_name(paths: &[PathBuf]) -> String {
    let directory = |path: &'_ PathBuf| path.parent().filter(|parent| *parent != Path::new("")).map(Path::to_owned);
    paths.first().map(|path| directory(path).unwrap_or(path.clone()).display().to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_later_only_beyond_doubt() {
        let at = |time, position: Option<&Position>| Age { time, position: position.cloned() };
        assert!(at(2000..=2999, None).is_later_than(&at(1999..=1999, None)));
        assert!(!at(2000..=2999, None).is_later_than(&at(2500..=2500, None)));
        assert!(!at(2500..=2500, None).is_later_than(&at(2000..=2999, None)));

        let start = Position::fresh(10);
        let further = Position { offset: 20, ..start.clone() };
        assert!(!at(9..=9, Some(&start)).is_later_than(&at(1..=1, Some(&further))));
        assert!(at(9..=9, Some(&further)).is_later_than(&at(1..=1, Some(&start))));
    }
}

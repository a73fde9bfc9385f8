//! Starting beside both an AOF and an RDB file. `appendonly` chooses one, which must not be an older state of the data.
//!
//! A server that keeps both leaves either as the later one. So the start stops only if the other is later, is not in
//! the chosen one's history, and holds other data.

use super::{digest, host::Host, load::load_files, origin::Origin};
use crate::log::{Position, WriteLog};
use anyhow::{Context, bail};
use russet_protocol::snapshot_field;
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
    let time = match (origin.number(snapshot_field::TIME), origin.number("ctime").saturating_mul(1000)) {
        (0, 0) => modified..=modified,
        (0, second) => second..=modified.clamp(second, second.saturating_add(999)),
        (time, _) => time..=time,
    };
    Age { time, position: origin.position() }
}

pub fn load_one_of_two(host: &mut dyn Host, aof: &[PathBuf], rdb: &Path, from_aof: bool) -> anyhow::Result<()> {
    let rdb_paths = [rdb.to_owned()];
    let (chosen, other) = if from_aof { (aof, &rdb_paths[..]) } else { (&rdb_paths[..], aof) };
    let origin = Origin::of_file(rdb).with_context(|| format!("cannot read {}", rdb.display()))?;
    let rdb_age = age_of_rdb(&origin, modified_at(rdb).unwrap_or(0));
    let aof_modified = aof.iter().filter_map(|path| modified_at(path)).max().unwrap_or(0);
    // A managed node never changes its kind of file, so its own file of the other kind is only a copy.
    let is_own_copy = origin.field(snapshot_field::DEPLOYMENT) == Some(&host.core().settings.deployment_id);
    if is_own_copy || (!from_aof && aof_modified <= *rdb_age.time.end()) {
        return load_files(host, chosen, from_aof, &mut || {});
    }

    let aof_name = aof_name(aof);
    let rdb_name = rdb.display();
    let loaded = load_files(host, aof, true, &mut || {});
    if !from_aof {
        loaded.with_context(|| format!("{aof_name} may be newer than {rdb_name}; if it is not, move it away"))?;
    } else {
        loaded?;
    }
    let log = &host.core().log;
    // Another server may have added writes with no time marks.
    let has_marks = log.time() > 0 && origin.field(snapshot_field::TIME).is_some();
    let time = if has_marks { log.time() } else { aof_modified };
    let aof_age = Age { time: time..=time, position: log.is_active().then(|| log.position().clone()) };
    let other_is_later = if from_aof { rdb_age.is_later_than(&aof_age) } else { aof_age.is_later_than(&rdb_age) };
    if !other_is_later {
        return if from_aof { Ok(()) } else { load_afresh(host, chosen, false) };
    }

    let now = host.core().clock.unix_millis();
    let in_aof = digest_at(host, now);
    let loaded = load_afresh(host, if from_aof { other } else { chosen }, false);
    loaded.with_context(|| format!("cannot compare {aof_name} with {rdb_name}; move one of them away"))?;
    match (digest_at(host, now) == in_aof, from_aof) {
        (true, true) => load_afresh(host, aof, true),
        (true, false) => Ok(()),
        (false, true) => bail!(
            "{rdb_name} is newer than {aof_name} and holds other data, but appendonly yes would load {aof_name}. \
                 Move away the one that you do not want"
        ),
        (false, false) => bail!(
            "{aof_name} is newer than {rdb_name} and holds other data, but appendonly no would load {rdb_name}. \
                 Move away the one that you do not want"
        ),
    }
}

fn load_afresh(host: &mut dyn Host, paths: &[PathBuf], is_aof: bool) -> anyhow::Result<()> {
    let (sessions, core) = host.sessions();
    sessions.drop_data(core);
    core.log = WriteLog::new();
    load_files(host, paths, is_aof, &mut || {})
}

fn digest_at(host: &mut dyn Host, now: u64) -> (digest::Hash, Vec<Vec<u8>>) {
    let (sessions, core) = host.sessions();
    let libraries = sessions.libraries.sources().cloned().collect();
    (digest::of_keyspace(&mut core.db, |entry| digest::of_live_value(entry, now)), libraries)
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

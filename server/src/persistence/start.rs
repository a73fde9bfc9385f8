//! Choosing the files to start from.

use super::{aof_files::AofFiles, host::Host, load::load_files, rival_files::load_one_of_two};
use crate::base::files::remove_temporary_files;
use anyhow::{Context, ensure};
use std::{
    io,
    path::{Path, PathBuf},
};

fn if_it_exists(name: &str) -> io::Result<Option<Vec<PathBuf>>> {
    Ok(Path::new(name).try_exists()?.then(|| vec![PathBuf::from(name)]))
}

/// Loads the AOF or the RDB file. Returns whether there was either.
pub fn load_at_start(host: &mut dyn Host) -> anyhow::Result<bool> {
    let settings = &host.core().settings;
    let aof =
        AofFiles::read(settings).with_context(|| format!("cannot read the manifest in {}", settings.aof_directory))?;
    remove_temporary_files(Path::new("."));
    remove_temporary_files(&aof.directory);
    let is_multi_part = !aof.paths().is_empty();
    let logs = if is_multi_part { Some(aof.paths()) } else { if_it_exists(&settings.aof_name)? };
    let rdb = if_it_exists(&settings.rdb_name)?;
    // The other kind of file is loaded rather than nothing: starting empty would soon overwrite it.
    let from_aof = logs.is_some() && (settings.append_only || rdb.is_none());
    match (logs, rdb) {
        (Some(logs), Some(rdb)) => load_one_of_two(host, &logs, &rdb[0], from_aof)?,
        (Some(paths), None) | (None, Some(paths)) => load_files(host, &paths, from_aof, &mut || {})?,
        (None, None) => {
            let directory = aof.directory.display();
            ensure!(
                !aof.has_lost_manifest(),
                "{directory} holds data but no manifest: put the manifest back, or move the directory away"
            );
            return Ok(false);
        }
    }
    host.persistence().0.has_loaded_aof = from_aof && is_multi_part;
    Ok(true)
}

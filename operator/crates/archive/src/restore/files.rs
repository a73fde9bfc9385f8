//! A restore to plain RDB files.

use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};
use tokio::{fs::File, io::AsyncWriteExt};

use super::{Restored, Restorer};
use crate::{Error, Result, Source, format::layout};

impl Restorer {
    /// Writes `dump.rdb`, or `shard-NAME.rdb` for each of several shards. No file appears until all are whole.
    pub async fn to_rdb(&self, directory: &Path) -> Result<Restored> {
        let path = |source: &Source| match self.plan.sources.len() {
            1 => directory.join("dump.rdb"),
            _ => directory.join(format!("shard-{}.rdb", layout::escape(&source.snapshot.shard))),
        };
        let files: Vec<PathBuf> = self.plan.sources.iter().map(path).collect();
        if let Some(taken) = files.iter().find(|file| file.exists()) {
            let message =
                format!("{} already exists\nhelp: move it away, or choose another directory", taken.display());
            return Err(Error::Restore(message));
        }
        tokio::fs::create_dir_all(directory).await.map_err(Error::file(directory))?;
        let (mut total, mut written) = (Restored::default(), Vec::new());
        for source in &self.plan.sources {
            let (temporary, counts) = self.write_temporary(source, directory).await?;
            written.push(temporary);
            total.add(counts);
        }
        for (temporary, file) in written.into_iter().zip(&files) {
            temporary.persist_noclobber(file).map_err(|failure| Error::file(file)(failure.error))?;
        }
        async { File::open(directory).await?.sync_all().await }.await.map_err(Error::file(directory))?;
        Ok(Restored { files, ..total })
    }

    async fn write_temporary(&self, source: &Source, directory: &Path) -> Result<(TempPath, Restored)> {
        let (file, path) = NamedTempFile::new_in(directory).map_err(Error::file(directory))?.into_parts();
        let (mut file, mut replayed) = (File::from(file), self.replay_in_child(source).await?);
        let mut transfer = replayed.link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            file.write_all(bytes).await.map_err(Error::file(directory))?;
        }
        file.flush().await.and(file.sync_all().await).map_err(Error::file(directory))?;
        Ok((path, replayed.counts))
    }
}

//! A restore to plain RDB or AOF files.

use std::path::{Path, PathBuf};

use russet_format::aof::Manifest;
use tokio::{
    fs::{self, File},
    io::AsyncWriteExt,
};

use super::{Restored, Restorer, partial::Partial};
use crate::{Error, Result, Source, format::layout};

const AOF_NAME: &str = "appendonly.aof";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileForm {
    Rdb,
    /// A directory with a manifest and a base.
    Aof,
}

impl Restorer {
    /// Writes `dump.rdb` or `appendonlydir`, or one of either for each of several shards. None appears until all are
    /// whole. After an interruption, the shards that were done are not replayed again.
    pub async fn to_files(&self, directory: &Path, form: FileForm) -> Result<Restored> {
        let names: Vec<String> = (0..self.plan.sources.len()).map(|index| self.file_name(index, form)).collect();
        let files: Vec<PathBuf> = names.iter().map(|name| directory.join(name)).collect();
        let check_free = || match files.iter().find(|file| file.exists()) {
            Some(taken) => Err(Error::Restore(format!(
                "{} already exists\nhelp: move it away, or choose another directory",
                taken.display()
            ))),
            None => Ok(()),
        };
        check_free()?;
        fs::create_dir_all(directory).await.map_err(Error::file(directory))?;
        let partial = Partial::open(directory).map_err(Error::file(directory))?;
        let total = match self.write_shards(&partial, &names, form).await {
            Ok(total) => total,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                _ = partial.discard();
                return Err(error);
            }
        };
        check_free()?;
        for (name, file) in names.iter().zip(&files) {
            fs::rename(partial.path(name), file).await.map_err(Error::file(file))?;
        }
        partial.discard().map_err(Error::file(directory))?;
        sync(directory).await.map_err(Error::file(directory))?;
        Ok(Restored { files, ..total })
    }

    async fn write_shards(&self, partial: &Partial, names: &[String], form: FileForm) -> Result<Restored> {
        let mut total = Restored::default();
        for (source, name) in self.plan.sources.iter().zip(names) {
            // The time that a key has left counts from the moment at which its file is written.
            let fingerprint = self.fingerprint(&[(source, source.slots.clone())]).filter(|_| !self.keeps_remaining);
            if let Some(counts) = fingerprint.as_ref().and_then(|fingerprint| partial.finished(name, fingerprint)) {
                tracing::info!("{name} was finished by an earlier run");
                self.advance(source.bytes() as usize);
                total.add(counts);
                continue;
            }
            let path = partial.path(name);
            partial.clear(name).map_err(Error::file(&path))?;
            let snapshot = match form {
                FileForm::Aof => begin_aof(&path).await.map_err(Error::file(&path))?,
                FileForm::Rdb => path.clone(),
            };
            let counts = self.write_snapshot(source, &snapshot).await?;
            if let Some(fingerprint) = fingerprint {
                partial.note_finished(name, fingerprint, &counts).map_err(Error::file(&path))?;
            }
            total.add(counts);
        }
        self.check_conflicts(&total)?;
        Ok(total)
    }

    fn file_name(&self, index: usize, form: FileForm) -> String {
        let sources = &self.plan.sources;
        let shard = &sources[index].snapshot.shard;
        let part = match sources[..index].iter().filter(|earlier| earlier.snapshot.shard == *shard).count() {
            0 => String::new(),
            earlier => format!(".{}", earlier + 1),
        };
        match (form, sources.len()) {
            (FileForm::Rdb, 1) => "dump.rdb".into(),
            (FileForm::Aof, 1) => "appendonlydir".into(),
            (FileForm::Rdb, _) => format!("shard-{}{part}.rdb", layout::escape(shard)),
            (FileForm::Aof, _) => format!("shard-{}{part}-appendonlydir", layout::escape(shard)),
        }
    }

    async fn write_snapshot(&self, source: &Source, path: &Path) -> Result<Restored> {
        let mut replayed = self.replay_in_child(source, true).await?;
        let mut link = replayed.snapshot().await?;
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(path).await.map_err(Error::file(path))?;
        let mut transfer = link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            file.write_all(bytes).await.map_err(Error::file(path))?;
        }
        file.flush().await.and(file.sync_all().await).map_err(Error::file(path))?;
        sync(path.parent().unwrap_or(path)).await.map_err(Error::file(path))?;
        Ok(replayed.counts)
    }
}

/// Makes the directory and its manifest, and returns the path for the base.
async fn begin_aof(directory: &Path) -> std::io::Result<PathBuf> {
    let (base, path) = (Manifest::default().next_base(AOF_NAME), directory.join(Manifest::file_name(AOF_NAME)));
    fs::DirBuilder::new().mode(0o700).create(directory).await?;
    fs::write(&path, Manifest { base: Some(base.clone()), ..Manifest::default() }.to_string()).await?;
    sync(&path).await.map(|()| directory.join(base.name))
}

async fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path).await?.sync_all().await
}

//! The AOF's directory: its manifest, and the files that this lists.

use crate::{
    base::files::{self, replace_file},
    settings::Settings,
};
use russet_format::aof::{AofFile, Manifest};
use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
};
use tempfile::TempPath;

/// A base with no keys, or an incremental file with only its note, is smaller than this.
const EMPTY_FILE_LIMIT: u64 = 512;

#[derive(Clone)]
pub struct AofFiles {
    pub directory: PathBuf,
    prefix: String,
    /// As it is on disk. It is empty when there is none.
    pub manifest: Manifest,
}

impl AofFiles {
    pub fn read(settings: &Settings) -> io::Result<Self> {
        let directory = PathBuf::from(&settings.aof_directory);
        let prefix = settings.aof_name.clone();
        let manifest = match fs::read(directory.join(Manifest::file_name(&prefix))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Manifest::default(),
            content => Manifest::parse(&content?).map_err(io::Error::other)?,
        };
        Ok(Self { directory, prefix, manifest })
    }

    pub fn path(&self, file: &AofFile) -> PathBuf {
        self.directory.join(&file.name)
    }

    /// Those of the files that the manifest lists, in order.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.manifest.files().map(|file| self.path(file)).collect()
    }

    pub fn size_of<'a>(&self, files: impl IntoIterator<Item = &'a AofFile>) -> u64 {
        files.into_iter().filter_map(|file| fs::metadata(self.path(file)).ok()).map(|file| file.len()).sum()
    }

    /// Whether writes were logged here that no manifest leads to, as when it was deleted. A crash before the first
    /// manifest leaves a base and at most a note, and the data is then still where it came from.
    pub fn has_lost_manifest(&self) -> bool {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&self.prefix));
        self.manifest == Manifest::default()
            && own.any(|entry| entry.metadata().is_ok_and(|file| file.len() > EMPTY_FILE_LIMIT))
    }

    pub fn create_directory(&self) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        files::sync_name(&self.directory)
    }

    /// An empty incremental file that the manifest does not yet list.
    pub fn create_increment(&self) -> io::Result<(AofFile, File)> {
        let increment = self.manifest.next_increment(&self.prefix);
        _ = fs::remove_file(self.path(&increment));
        let file = File::options().append(true).create_new(true).open(self.path(&increment))?;
        files::sync_name(&self.path(&increment))?;
        Ok((increment, file))
    }

    pub fn list_increment(&mut self, increment: AofFile) -> io::Result<()> {
        let mut manifest = self.manifest.clone();
        manifest.increments.push(increment);
        self.store(manifest)
    }

    /// Makes `base` and `increment` the whole AOF. Returns the files that are no longer needed.
    pub fn replace(&mut self, base: TempPath, increment: Option<AofFile>) -> io::Result<Vec<PathBuf>> {
        let name = self.manifest.next_base(&self.prefix);
        let old = self.manifest.files().chain(&self.manifest.history).filter(|file| Some(*file) != increment.as_ref());
        let old = old.filter(|file| file.name != name.name).map(|file| self.path(file)).collect();
        files::install(base, &self.path(&name))?;
        self.store(Manifest { base: Some(name), history: Vec::new(), increments: increment.into_iter().collect() })?;
        Ok(old)
    }

    fn store(&mut self, manifest: Manifest) -> io::Result<()> {
        replace_file(&self.directory.join(Manifest::file_name(&self.prefix)), manifest.to_string().as_bytes())?;
        self.manifest = manifest;
        Ok(())
    }
}

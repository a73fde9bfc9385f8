//! The hidden folder in which a restore to files keeps its shards until all are whole. It outlasts an interruption.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Conflict, Restored};

const NAME: &str = ".russet-partial";
const RECEIPT_SUFFIX: &str = ".done";

pub struct Partial {
    path: PathBuf,
    _lock: File,
}

/// Written once its shard's file is on disk.
#[derive(Serialize, Deserialize)]
struct Receipt {
    fingerprint: String,
    keys: u64,
    expired: u64,
    bloom_filters: u64,
    conflict_count: u64,
    conflicts: Vec<Conflict>,
}

impl Partial {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let path = directory.join(NAME);
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // Its name is known, so in a shared directory another user could have laid it out.
        let found = fs::symlink_metadata(&path)?;
        let owner_of_new_files = tempfile::tempfile_in(directory)?.metadata()?.uid();
        if !found.is_dir() || found.uid() != owner_of_new_files {
            return Err(io::Error::other(format!("{NAME} is there, and is not a folder of this user's")));
        }
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(io::Error::other("another restore is writing here")),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn receipt_path(&self, name: &str) -> PathBuf {
        self.path(&format!("{name}{RECEIPT_SUFFIX}"))
    }

    /// The counts of a file that an earlier run has finished with this very data.
    pub fn finished(&self, name: &str, fingerprint: &str) -> Option<Restored> {
        let receipt: Receipt = serde_json::from_slice(&fs::read(self.receipt_path(name)).ok()?).ok()?;
        if receipt.fingerprint != fingerprint || !self.path(name).exists() {
            return None;
        }
        let Receipt { keys, expired, bloom_filters, conflict_count, conflicts, .. } = receipt;
        Some(Restored { keys, expired, bloom_filters, conflict_count, conflicts, ..Restored::default() })
    }

    /// Removes what an earlier run has left under this name. The receipt goes first, and for good.
    pub fn clear(&self, name: &str) -> io::Result<()> {
        remove(&self.receipt_path(name))?;
        File::open(&self.path)?.sync_all()?;
        remove(&self.path(name))
    }

    pub fn note_finished(&self, name: &str, fingerprint: String, counts: &Restored) -> io::Result<()> {
        let Restored { keys, expired, bloom_filters, conflict_count, conflicts, .. } = counts.clone();
        let receipt = Receipt { fingerprint, keys, expired, bloom_filters, conflict_count, conflicts };
        fs::write(self.receipt_path(name), serde_json::to_vec(&receipt)?)
    }

    /// Leaves nothing for a later run.
    pub fn discard(self) -> io::Result<()> {
        fs::read_dir(&self.path)?.try_for_each(|entry| remove(&entry?.path()))
    }

    fn has_receipt(&self) -> bool {
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().ends_with(RECEIPT_SUFFIX))
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if self.has_receipt() {
            tracing::info!(
                "{} keeps the shards that are done, and the same command goes on from there",
                self.path.display()
            );
        } else {
            _ = remove(&self.path);
        }
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

//! Writing files so that a crash leaves the old one or the new one.

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};
use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};
use tempfile::TempPath;

const TEMPORARY_PREFIX: &str = "temp-russet-";
/// Dirty pages count against a container's memory limit, so a large file is synced as it grows.
pub const SYNC_BYTES: usize = 8 << 20;

/// A file that is removed with its path, unless that is installed.
pub fn temporary_file(directory: &Path) -> io::Result<(File, TempPath)> {
    let prefix = format!("{TEMPORARY_PREFIX}{}-", std::process::id());
    Ok(tempfile::Builder::new()
        .prefix(&prefix)
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(directory)?
        .into_parts())
}

/// Removes what a crash left half written.
pub fn remove_temporary_files(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner =
            name.to_str().and_then(|name| name.strip_prefix(TEMPORARY_PREFIX)?.split('-').next()?.parse::<i32>().ok());
        // Another server may share the directory. In a container, an earlier run had this process's id.
        let is_orphan = |pid: i32| {
            pid as u32 == std::process::id()
                || Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
        };
        if owner.is_some_and(is_orphan) {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the file's name durable.
pub fn sync_name(path: &Path) -> io::Result<()> {
    File::open(directory_of(path))?.sync_all()
}

/// Gives a synced temporary file its name.
pub fn install(temporary: TempPath, path: &Path) -> io::Result<()> {
    temporary.persist(path)?;
    sync_name(path)
}

pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let (mut file, temporary) = temporary_file(directory_of(path))?;
    if let Ok(old) = fs::metadata(path) {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    install(temporary, path)
}

/// A large file, of which one part is synced while the next is written.
pub struct PacedFile {
    file: Arc<File>,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
    stays_cached: bool,
}

impl PacedFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), unsynced: 0, syncing: None, stays_cached: true }
    }

    /// For a file that will not be read soon. Its pages in the cache are used again, and push no others out.
    pub fn uncached(file: File) -> Self {
        Self { stays_cached: false, ..Self::new(file) }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        (&*self.file).write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_BYTES {
            self.await_sync()?;
            let file = self.file.clone();
            let stays_cached = self.stays_cached;
            let sync = move || {
                file.sync_data().map(|()| {
                    if !stays_cached {
                        drop_cache(&file)
                    }
                })
            };
            self.syncing = Some(thread::Builder::new().name("sync".into()).spawn(sync)?);
            self.unsynced = 0;
        }
        Ok(())
    }

    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().unwrap_or(Err(io::ErrorKind::Other.into())))
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.await_sync()?;
        self.file.sync_data()
    }
}

#[cfg(target_os = "linux")]
fn drop_cache(file: &File) {
    _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn drop_cache(_: &File) {}

//! Writing files so that a crash leaves the old one or the new one.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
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
                || nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) == Err(nix::Error::ESRCH)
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

pub struct PacedFile {
    file: File,
    unsynced: usize,
}

impl PacedFile {
    pub fn new(file: File) -> Self {
        Self { file, unsynced: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_BYTES { self.finish() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.unsynced = 0;
        self.file.sync_data()
    }
}

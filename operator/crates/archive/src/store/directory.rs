use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use futures::{StreamExt, stream};
use tempfile::{NamedTempFile, TempPath};
use tokio::{
    fs::{self, File},
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
};

use super::{Description, PAGE_SIZE, Pages, sorted::Sorter};
use crate::{Error, Result, Time};

const FIRST_READ_SIZE: u64 = 16 << 10;
const READ_SIZE: u64 = 256 << 10;
const TEMPORARY_PREFIX: &str = ".tmp";

#[derive(Clone)]
pub struct Directory(PathBuf);

/// A hidden temporary file, which takes its name once it is on disk.
pub struct Upload {
    file: File,
    temporary: TempPath,
    path: PathBuf,
}

pub struct Download {
    file: File,
    next_read: u64,
    path: PathBuf,
}

impl Directory {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn list(&self, folder: &str, after: String, until: Option<String>) -> Pages {
        let path = self.path(folder);
        let (sender, mut pages) = mpsc::channel(1);
        // It waits for its reader, which may need one of the runtime's few threads for files.
        let started = std::thread::Builder::new().spawn(move || {
            let mut page = Vec::new();
            let listed = sort_names(&path, &after, until.as_deref()).and_then(|sorter| {
                sorter.finish(|name| {
                    page.push(name);
                    page.len() < PAGE_SIZE || sender.blocking_send(Ok(std::mem::take(&mut page))).is_ok()
                })
            });
            _ = sender.blocking_send(listed.map(|()| page).map_err(Error::file(path)));
        });
        match started {
            Ok(_) => stream::poll_fn(move |context| pages.poll_recv(context)).boxed(),
            Err(cause) => stream::iter([Err(Error::file(self.path(folder))(cause))]).boxed(),
        }
    }

    pub async fn stored_bytes(&self, folder: &str) -> Result<u64> {
        let path = self.path(folder);
        let measured = tokio::task::spawn_blocking(move || size_under(&path)).await;
        measured.map_err(io::Error::other).flatten().map_err(Error::file(self.path(folder)))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path(name)).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file(self.path(name))(error)),
            _ => Ok(()),
        }
    }

    pub async fn abort_uploads(&self, folder: &str, before: Time) -> Result<usize> {
        let (mut folders, mut count, before) =
            (vec![self.path(folder)], 0, UNIX_EPOCH + Duration::from_millis(before.0));
        let work = async {
            while let Some(folder) = folders.pop() {
                let Ok(mut entries) = fs::read_dir(folder).await else { continue };
                while let Some(entry) = entries.next_entry().await? {
                    let is_temporary = entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX);
                    if entry.file_type().await?.is_dir() {
                        folders.push(entry.path());
                    } else if is_temporary
                        && entry.metadata().await.and_then(|it| it.modified()).is_ok_and(|it| it < before)
                    {
                        fs::remove_file(entry.path()).await?;
                        count += 1;
                    }
                }
            }
            Ok(count)
        };
        work.await.map_err(Error::file(self.path(folder)))
    }

    pub async fn upload(&self, name: &str) -> Result<Upload> {
        let path = std::path::absolute(self.path(name)).map_err(Error::file(&self.0))?;
        let folder = path.parent().unwrap_or(&self.0);
        create_folder(folder).await.map_err(Error::file(folder))?;
        let (file, temporary) =
            NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, folder).map_err(Error::file(folder))?.into_parts();
        Ok(Upload { file: file.into(), temporary, path })
    }

    pub async fn describe(&self, name: &str) -> Result<Description> {
        let modified = self.download(name).await?.modified().await;
        Ok(Description { modified: modified.unwrap_or(Time::MAX), locked_until: None })
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        let path = self.path(name);
        match File::open(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::Missing { object: path.display().to_string() })
            }
            other => Ok(Download { file: other.map_err(Error::file(&path))?, next_read: FIRST_READ_SIZE, path }),
        }
    }
}

/// What is deleted meanwhile counts as nothing.
fn size_under(folder: &Path) -> io::Result<u64> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        other => other?,
    };
    let mut total = 0u64;
    for entry in entries {
        let entry = entry?;
        let size = match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => size_under(&entry.path())?,
            Ok(metadata) => metadata.len(),
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            Err(error) => return Err(error),
        };
        total = total.saturating_add(size);
    }
    Ok(total)
}

fn sort_names(folder: &Path, after: &str, until: Option<&str>) -> io::Result<Sorter> {
    let mut sorter = Sorter::default();
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(sorter),
        other => other?,
    };
    for entry in entries {
        let entry = entry?;
        let Ok(mut name) = entry.file_name().into_string() else { continue };
        let is_wanted = name.as_str() > after && until.is_none_or(|until| name.as_str() < until);
        if !is_wanted || name.starts_with('.') || name.contains('\n') {
            continue;
        }
        let kind = entry.file_type()?;
        if kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
            name.push('/');
        }
        sorter.add(name)?;
    }
    Ok(sorter)
}

async fn create_folder(folder: &Path) -> io::Result<()> {
    let new: Vec<&Path> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder).await?;
    for created in new {
        sync_entry(created).await?;
    }
    Ok(())
}

/// Makes a name survive a power cut.
async fn sync_entry(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path)).await?.sync_all().await
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).await.map_err(Error::file(&self.path))
    }

    pub async fn finish(self) -> Result<()> {
        let Self { mut file, temporary, path } = self;
        let work = async {
            // Only a flush reports the failure of the last write.
            file.flush().await?;
            file.sync_all().await?;
            temporary.persist(&path)?;
            sync_entry(&path).await
        };
        work.await.map_err(Error::file(&path))
    }
}

impl Download {
    pub fn of_temporary(file: std::fs::File) -> Self {
        Self { file: file.into(), next_read: READ_SIZE, path: std::env::temp_dir() }
    }

    pub async fn modified(&self) -> Option<Time> {
        let modified = self.file.metadata().await.ok()?.modified().ok()?;
        Some(Time(0).plus(modified.duration_since(UNIX_EPOCH).ok()?))
    }

    pub async fn read(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        // Most objects are far smaller than one read, and dozens are read at once.
        let size = self.next_read;
        self.next_read = (size * 4).min(READ_SIZE);
        into.reserve(size as usize);
        Ok((&mut self.file).take(size).read_buf(into).await.map_err(Error::file(&self.path))? > 0)
    }
}

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use tempfile::{NamedTempFile, TempPath};
use tokio::{
    fs::{self, File},
    io::{AsyncReadExt, AsyncWriteExt},
};

use crate::{Error, Result, Time};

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
    path: PathBuf,
}

impl Directory {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub async fn list(&self, folder: &str, after: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let path = self.path(folder);
        let mut entries = match fs::read_dir(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.map_err(Error::file(&path))?,
        };
        while let Some(entry) = entries.next_entry().await.map_err(Error::file(&path))? {
            if let Some(name) = entry.file_name().to_str().filter(|name| *name > after && !name.starts_with('.')) {
                visit(name);
            }
        }
        Ok(())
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

    pub async fn download(&self, name: &str) -> Result<Download> {
        let path = self.path(name);
        match File::open(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::Missing { object: path.display().to_string() })
            }
            other => Ok(Download { file: other.map_err(Error::file(&path))?, path }),
        }
    }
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
    pub async fn read(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        into.reserve(READ_SIZE as usize);
        Ok((&mut self.file).take(READ_SIZE).read_buf(into).await.map_err(Error::file(&self.path))? > 0)
    }
}

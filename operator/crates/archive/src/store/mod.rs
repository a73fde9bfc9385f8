//! Named bytes, in S3 or a directory. An object appears whole or not at all.

mod directory;
mod key_files;
mod s3;
mod sorted;
mod store_clock;

use futures::{FutureExt, stream::BoxStream};

use crate::{Error, Result, Time};

const MAX_IN_MEMORY: usize = 32 << 20;
/// The most names that S3 gives at once.
pub const PAGE_SIZE: usize = 1000;

/// Names in order, some at a time. A folder's name ends in a slash.
pub type Pages = BoxStream<'static, Result<Vec<String>>>;

/// The SDK's futures are boxed here, as they nest too deeply for the compiler to lay out their callers.
#[derive(Clone)]
pub enum Store {
    Directory(directory::Directory),
    S3(s3::Bucket),
}

/// Dropping it unfinished leaves no object.
pub enum Upload {
    Directory(directory::Upload),
    S3(s3::Upload),
    /// For a small object that must wait for the store.
    Memory(Vec<u8>),
}

pub enum Download {
    Directory(directory::Download),
    S3(s3::Download),
    /// What has not been read yet.
    Memory(Vec<u8>),
}

/// What a store may want to know of an object before it has any of it.
#[derive(Clone, Copy)]
pub enum Kind {
    Other,
    Snapshot {
        /// Its server's data takes this much memory.
        data_bytes: u64,
    },
}

pub struct Description {
    /// By the store's clock.
    pub modified: Time,
    /// Present on an object that was written under Object Lock, even once that time has passed.
    pub locked_until: Option<Time>,
}

impl Store {
    pub async fn open(location: &str) -> Result<Self> {
        match location.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                Ok(Self::S3(s3::Bucket::open(rest).boxed().await?))
            }
            None if looks_like_an_address(location) => Err(Error::Usage(format!(
                "an archive is s3://bucket/prefix or a directory, and '{location}' looks like neither\n\
                 help: if it is a directory, put ./ in front"
            ))),
            None if !location.is_empty() => Ok(Self::Directory(directory::Directory::new(location))),
            // The rest is not repeated: a redis:// URL typed in this place may hold a password.
            other => Err(Error::Usage(format!(
                "an archive is s3://bucket/prefix or a directory, not '{}'",
                other.map(|(scheme, _)| format!("{scheme}://...")).unwrap_or_default()
            ))),
        }
    }

    /// The same store, only to be read, as it was at a time.
    pub fn rewound_to(mut self, time: Time) -> Result<Self> {
        let Self::S3(bucket) = &mut self else {
            return Err(Error::Usage("only a versioned bucket can be read as of a time, and not a directory".into()));
        };
        bucket.as_of = Some(time);
        Ok(self)
    }

    pub fn is_rewound(&self) -> bool {
        matches!(self, Self::S3(bucket) if bucket.as_of.is_some())
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.is_rewound() {
            return Err(Error::Usage("a bucket that is read as of a time cannot be changed".into()));
        }
        Ok(())
    }

    /// The size of all that is under `folder`.
    pub async fn stored_bytes(&self, folder: &str) -> Result<u64> {
        match self {
            Self::Directory(directory) => directory.stored_bytes(folder).await,
            Self::S3(bucket) => bucket.stored_bytes(folder).boxed().await,
        }
    }

    /// Where an object is, for messages.
    pub fn locate(&self, name: &str) -> String {
        match self {
            Self::Directory(directory) => directory.path(name).display().to_string(),
            Self::S3(bucket) => bucket.locate(name),
        }
    }

    /// The objects and folders directly in `folder` whose names sort after `after` and before `until`. `folder` is
    /// empty or ends in a slash. A folder that does not exist is empty.
    pub fn list(&self, folder: &str, after: &str, until: Option<&str>) -> Pages {
        let until = until.map(String::from);
        match self {
            Self::Directory(directory) => directory.list(folder, after.into(), until),
            Self::S3(bucket) => bucket.list(folder, after, until),
        }
    }

    /// The time by the store's own clock, if it has one and has answered.
    pub fn clock(&self) -> Option<Time> {
        match self {
            Self::Directory(_) => None,
            Self::S3(bucket) => bucket.clock.now(),
        }
    }

    /// It is no error if the object has gone.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.check_writable()?;
        match self {
            Self::Directory(directory) => directory.delete(name).await,
            Self::S3(bucket) => bucket.delete(name).boxed().await,
        }
    }

    /// Removes what killed processes had uploaded under `folder` before a time. Returns the count.
    pub async fn abort_uploads(&self, folder: &str, before: Time) -> Result<usize> {
        match self {
            Self::Directory(directory) => directory.abort_uploads(folder, before).await,
            Self::S3(bucket) => bucket.abort_uploads(folder, before).boxed().await,
        }
    }

    pub async fn describe(&self, name: &str) -> Result<Description> {
        match self {
            Self::Directory(directory) => directory.describe(name).await,
            Self::S3(bucket) => bucket.describe(name).boxed().await,
        }
    }

    pub async fn upload(&self, name: &str, kind: Kind) -> Result<Upload> {
        self.check_writable()?;
        Ok(match self {
            Self::Directory(directory) => Upload::Directory(directory.upload(name).await?),
            Self::S3(bucket) => Upload::S3(bucket.upload(name, kind)),
        })
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        Ok(match self {
            Self::Directory(directory) => Download::Directory(directory.download(name).await?),
            Self::S3(bucket) => Download::S3(bucket.download(name).boxed().await?),
        })
    }

    /// Waits for the removal of what dropped uploads had sent.
    pub async fn settle(&self) {
        if let Self::S3(bucket) = self {
            bucket.settle().await;
        }
    }
}

/// Such as `s3:/bucket`, `s3//bucket` or `minio:9000/bucket`, which must not become a directory on this machine.
fn looks_like_an_address(location: &str) -> bool {
    let first = location.split('/').next().unwrap_or_default();
    let starts_as_scheme = first.starts_with(|it: char| it.is_ascii_alphabetic() || it == ':') && first.contains(':');
    starts_as_scheme || location.to_ascii_lowercase().starts_with("s3//") || first.starts_with([' ', '~'])
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Directory(upload) => upload.write(bytes).await,
            Self::S3(upload) => upload.write(bytes).boxed().await,
            Self::Memory(held) if held.len() + bytes.len() > MAX_IN_MEMORY => {
                Err(Error::Usage("the object is too large to wait in memory".into()))
            }
            Self::Memory(held) => {
                held.extend_from_slice(bytes);
                Ok(())
            }
        }
    }

    pub async fn finish(self) -> Result<()> {
        match self {
            Self::Directory(upload) => upload.finish().await,
            Self::S3(upload) => upload.finish().boxed().await,
            Self::Memory(_) => Ok(()),
        }
    }
}

impl Download {
    pub fn of_file(file: std::fs::File) -> Self {
        Self::Directory(directory::Download::of_temporary(file))
    }

    /// When the object was last written.
    pub async fn modified(&self) -> Option<Time> {
        match self {
            Self::Directory(download) => download.modified().await,
            Self::S3(download) => download.modified,
            Self::Memory(_) => None,
        }
    }

    /// Appends the next bytes. False at the end.
    pub async fn read(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        match self {
            Self::Directory(download) => download.read(into).await,
            Self::S3(download) => download.read(into).boxed().await,
            Self::Memory(bytes) => {
                let has_more = !bytes.is_empty();
                into.append(bytes);
                Ok(has_more)
            }
        }
    }
}

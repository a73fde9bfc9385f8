//! An archive's folders and JSON objects.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Result, Time,
    format::{cipher::Keys, envelope, layout},
    store::{Download, Kind, Store},
};

pub(crate) const PARALLEL_READS: usize = 32;
const MAX_JSON: usize = 16 << 20;

#[derive(Clone)]
pub struct Archive {
    pub(crate) store: Store,
    pub(crate) keys: Keys,
}

/// The JSON objects of a folder, oldest first.
pub(crate) struct Documents<T> {
    /// Each with its object's name.
    pub sound: Vec<(String, T)>,
    /// The time in each one's name, and what is wrong with it.
    pub damaged: Vec<(Time, String)>,
}

impl Archive {
    /// `location` is `s3://bucket/prefix` or a directory. Nothing is read or written yet.
    pub async fn open(location: &str) -> Result<Self> {
        Ok(Self { store: Store::open(location).await?, keys: Keys::from_environment() })
    }

    /// With a time, a versioned bucket is read as it was then, and nothing can be written.
    pub async fn open_as_of(location: &str, time: Option<Time>) -> Result<Self> {
        let archive = Self::open(location).await?;
        let Some(time) = time else { return Ok(archive) };
        Ok(Self { store: archive.store.rewound_to(time)?, ..archive })
    }

    /// Call before exiting, so that interrupted uploads are cleaned up.
    pub async fn close(&self) {
        self.store.settle().await;
    }

    pub fn location(&self) -> String {
        self.store.locate("")
    }

    /// The deployments that have a history here.
    pub async fn deployments(&self) -> Result<Vec<String>> {
        let folders = self.folders("").await?;
        let newest = folders.iter().filter_map(|name| name.strip_prefix('v')?.parse::<u32>().ok()).max();
        if let Some(version) = newest.filter(|version| *version > layout::VERSION) {
            tracing::warn!("{} also has a folder v{version}, which this russet does not read", self.location());
        }
        let mut deployments = Vec::new();
        for name in self.folders(layout::ROOT).await? {
            if self.has_history(&name).await? {
                deployments.push(name);
            }
        }
        Ok(deployments)
    }

    async fn has_history(&self, name: &str) -> Result<bool> {
        // A listing of versions shows the folders of every time.
        if self.store.is_rewound() {
            return Ok(!self.json_names(&layout::manifests(name)).await?.is_empty());
        }
        let parts = self.folders(&layout::history(name)).await?;
        Ok(parts.iter().any(|part| ["manifests", "shards", "specs"].contains(&part.as_str())))
    }

    /// The deployment's spec at `time`, or else the earliest that is kept.
    pub async fn spec(&self, deployment: &str, time: Time) -> Result<Option<serde_json::Value>> {
        let folder = layout::specs(deployment);
        let names = self.json_names(&folder).await?;
        let until = layout::time_prefix(time.min(Time::now()).next());
        match names.iter().rfind(|name| **name < until).or(names.first()) {
            Some(name) => self.read_json(&format!("{folder}{name}")).await,
            None => Ok(None),
        }
    }

    /// Stores the spec, unless it is the same as the last one.
    pub async fn keep_spec(&self, deployment: &str, spec: &serde_json::Value) -> Result<()> {
        if !self.spec(deployment, Time::MAX).await.is_ok_and(|kept| kept.as_ref() == Some(spec)) {
            self.write_json(&layout::specs(deployment), Time::now(), spec).await?;
        }
        Ok(())
    }

    /// The objects in a folder, in order.
    pub(crate) async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.store.list(folder, "", None).try_concat().await?;
        names.retain(|name| !name.ends_with('/'));
        names.sort();
        Ok(names)
    }

    pub(crate) async fn json_names(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.names(folder).await?;
        names.retain(|name| layout::time_in(name, layout::JSON_SUFFIX).is_some());
        Ok(names)
    }

    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let names = self.store.list(folder, "", None).try_concat().await?;
        let mut folders: Vec<_> =
            names.iter().filter_map(|name| name.strip_suffix('/')).map(layout::unescape).collect();
        folders.sort();
        folders.dedup();
        Ok(folders)
    }

    pub(crate) fn read_each_json<'a, T: DeserializeOwned + 'a>(
        &'a self,
        folder: &'a str,
        names: Vec<String>,
    ) -> impl Stream<Item = (String, Result<T>)> + Unpin + 'a {
        let reads = stream::iter(names).map(move |name| async move {
            let read = self.read_json(&format!("{folder}{name}")).await;
            (name, read)
        });
        reads.buffered(PARALLEL_READS)
    }

    /// Those that are dated up to `until`. One that is pruned meanwhile is left out.
    pub(crate) async fn read_all_json<T: DeserializeOwned>(&self, folder: &str, until: Time) -> Result<Documents<T>> {
        let mut names = self.json_names(folder).await?;
        names.retain(|name| layout::time_in(name, layout::JSON_SUFFIX) <= Some(until));
        let mut reads = self.read_each_json(folder, names);
        let mut documents = Documents { sound: Vec::new(), damaged: Vec::new() };
        while let Some((name, read)) = reads.next().await {
            match read {
                Ok(value) => documents.sound.push((format!("{folder}{name}"), value)),
                Err(Error::Missing { .. }) => {}
                Err(error @ Error::Damaged { .. }) => {
                    let time = layout::time_in(&name, layout::JSON_SUFFIX).unwrap_or_default();
                    documents.damaged.push((time, error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(documents)
    }

    /// It is fetched whole before it is decoded. Many are read at once, and a decoder for each would take megabytes.
    pub(crate) async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let mut download = self.store.download(name).await?;
        let mut stored = Vec::new();
        while stored.len() <= MAX_JSON && download.read(&mut stored).await? {}
        let mut reader = self.open_download(Download::Memory(stored), name).await?;
        let mut json = Vec::new();
        while json.len() <= MAX_JSON {
            match reader.read(u64::MAX).await? {
                [] => return serde_json::from_slice(&json).map_err(|error| reader.damaged(error)),
                bytes => json.extend_from_slice(bytes),
            }
        }
        Err(reader.damaged("it is larger than 16 MiB"))
    }

    pub(crate) async fn write_json(&self, folder: &str, time: Time, value: &impl Serialize) -> Result<()> {
        let name = format!("{folder}{}", layout::file_name(time, layout::JSON_SUFFIX));
        let sealed = envelope::Writer::new(Vec::new(), &self.keys).and_then(|mut writer| {
            writer.write(&serde_json::to_vec_pretty(value)?)?;
            writer.finish(&name)
        });
        self.write_object(&name, &sealed.map_err(Error::file(&name))?.0).await
    }

    pub(crate) async fn read_object(&self, name: &str) -> Result<envelope::Reader> {
        self.open_download(self.store.download(name).await?, name).await
    }

    async fn open_download(&self, download: Download, name: &str) -> Result<envelope::Reader> {
        envelope::Reader::of_download(download, name, self.store.locate(name), &self.keys).await
    }

    pub(crate) async fn verify_object(&self, name: &str) -> Result<()> {
        self.read_object(name).await?.verify_rest().await
    }

    pub(crate) async fn write_object(&self, name: &str, stored: &[u8]) -> Result<()> {
        let mut upload = self.store.upload(name, Kind::Other).await?;
        upload.write(stored).await?;
        upload.finish().await
    }
}

//! An archive's folders and JSON objects.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Result, Time,
    format::{cipher::Keys, envelope, layout},
    store::Store,
};

const PARALLEL_READS: usize = 16;
const MAX_JSON: usize = 16 << 20;

#[derive(Clone)]
pub struct Archive {
    pub(crate) store: Store,
    pub(crate) keys: Keys,
}

impl Archive {
    /// `location` is `s3://bucket/prefix` or a directory. Nothing is read or written yet.
    pub async fn open(location: &str) -> Result<Self> {
        Ok(Self { store: Store::open(location).await?, keys: Keys::from_environment() })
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
        let versions = self.names("").await?.into_iter().filter_map(|name| name.strip_prefix('v')?.parse::<u32>().ok());
        match versions.max() {
            Some(version) if version > layout::VERSION && !self.names(&format!("v{version}/")).await?.is_empty() => {
                tracing::warn!("{} also has a folder v{version}, which this russet does not read", self.location());
            }
            _ => {}
        }
        self.folders(layout::ROOT).await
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

    pub(crate) async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.store.list(folder, "", None, |name| names.push(name.to_string())).await?;
        names.sort();
        names.dedup();
        Ok(names)
    }

    async fn json_names(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.names(folder).await?.into_iter().filter(|name| name.ends_with(layout::JSON_SUFFIX)).collect())
    }

    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.names(folder).await?.iter().map(|name| layout::unescape(name)).collect())
    }

    /// Oldest first, each with its object's name. One that is pruned meanwhile is left out.
    pub(crate) async fn read_all_json<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<(String, T)>> {
        let reads = stream::iter(self.json_names(folder).await?).map(|name| async move {
            let name = format!("{folder}{name}");
            match self.read_json(&name).await {
                Err(Error::Missing { .. }) => Ok(None),
                read => read.map(|value| Some((name, value))),
            }
        });
        Ok(reads.buffered(PARALLEL_READS).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let (mut reader, mut json) = (envelope::Reader::open(self, name).await?, Vec::new());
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
        let mut upload = self.store.upload(&name).await?;
        upload.write(&sealed.map_err(Error::file(&name))?.0).await?;
        upload.finish().await
    }
}

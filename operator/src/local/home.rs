//! A local deployment's folder: its identity, its passwords, and a folder for each node.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use russet_api::{Deployment, DeploymentStatus, Kind};
use russet_plan::NodeId;
use serde::{Deserialize, Serialize};

use crate::{random, tasks::Files};

const STATE: &str = "state.json";
pub const PASSWORD: &str = "password";
pub const SYSTEM_PASSWORD: &str = "system-password";
pub const MANIFEST: &str = "manifest.json";
pub const SUMMARY: &str = "restore.json";

#[derive(Serialize, Deserialize)]
struct State {
    kind: Kind,
    shards: u16,
    status: DeploymentStatus,
}

pub struct Home {
    pub path: PathBuf,
    /// The folder that stands for S3, unless the real one is wanted.
    buckets: Option<PathBuf>,
    state: State,
    _lock: File,
}

impl Home {
    pub fn open(root: &Path, deployment: &Deployment, real_s3: bool) -> anyhow::Result<Self> {
        let root = std::path::absolute(root)?;
        ensure!(root.to_str().is_some(), "the path {} is not UTF-8", root.display());
        let path = root.join("deployments").join(deployment.name());
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another russet up is using {}", path.display()),
            locked => locked?,
        }
        let state_file = path.join(STATE);
        let state = if state_file.try_exists()? {
            let state = serde_json::from_slice(&fs::read(&state_file)?);
            state.with_context(|| format!("cannot read {}", state_file.display()))?
        } else {
            let status = DeploymentStatus { deployment_id: Some(random::token::<8>()?), ..DeploymentStatus::default() };
            State { kind: deployment.kind, shards: deployment.topology.shards, status }
        };
        Ok(Self { path, buckets: (!real_s3).then(|| root.join("s3")), state, _lock: lock })
    }

    /// Refuses a manifest that the data here cannot follow.
    pub fn admit(&self, deployment: &Deployment) -> anyhow::Result<()> {
        let (State { kind, shards, .. }, path) = (&self.state, self.path.display());
        ensure!(self.path.ends_with(deployment.name()), "metadata.name cannot change while it runs");
        ensure!(*kind == deployment.kind, "{path} holds a {kind}; use another name or --dir");
        ensure!(
            *shards == deployment.topology.shards,
            "{path} holds {shards} shards, and this release cannot change the shard count; use another name or --dir"
        );
        Ok(())
    }

    pub fn status(&self) -> &DeploymentStatus {
        &self.state.status
    }

    pub fn set_status(&mut self, status: DeploymentStatus) -> anyhow::Result<()> {
        self.state.status = status;
        write(&self.path.join(STATE), &serde_json::to_string_pretty(&self.state)?)
    }

    /// Reads a password file, and first makes it if it is missing.
    pub fn password(&self, name: &str) -> anyhow::Result<String> {
        let path = self.path.join(name);
        if !path.try_exists()? {
            write(&path, &random::password()?)?;
        }
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(crate::nodes::password_in(&text).with_context(|| format!("{} is empty", path.display()))?.into())
    }

    pub fn file(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    pub fn node_file(&self, id: NodeId, name: &str) -> String {
        self.file(&format!("{id}/{name}"))
    }

    pub fn files(&self) -> Files {
        Files {
            system_password: self.file(SYSTEM_PASSWORD),
            manifest: self.file(MANIFEST),
            summary: self.file(SUMMARY),
            tls: None,
        }
    }

    /// A manifest from production must not write to production's bucket from a laptop.
    pub fn archive(&self, named: &str) -> String {
        match (&self.buckets, named.strip_prefix("s3://")) {
            (Some(buckets), Some(key)) => format!("{}/{key}", buckets.display()),
            _ => named.into(),
        }
    }
}

/// Replaces a file whole, unless it already holds `content`. Only its owner may read it.
pub fn write(path: &Path, content: &str) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|stored| stored == content.as_bytes()) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    let replace = || {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use aws_sdk_s3::{
    Client,
    config::{BehaviorVersion, Credentials, Region, RequestChecksumCalculation, retry::RetryConfig},
    operation::head_object::HeadObjectOutput,
    types::{
        BucketVersioningStatus, DefaultRetention, ObjectLockConfiguration, ObjectLockEnabled, ObjectLockRetentionMode,
        ObjectLockRule, VersioningConfiguration,
    },
};
use tempfile::TempDir;
use testkit::{MINIO, Process, S3_KEY, S3_SECRET, SEAWEEDFS, eventually, free_port, has, minio};
use tokio::runtime::Runtime;

use super::{Archive, Relay, files_under};

const LOCKED_BUCKET: &str = "locked";
const BUCKET: &str = "backups";

/// A real S3 server with one bucket.
pub struct Store {
    port: u16,
    client: Client,
    runtime: Runtime,
    _process: Process,
    _directory: TempDir,
}

fn seaweedfs(port: u16) -> Command {
    let mut command = Command::new(SEAWEEDFS);
    command.args([
        "server",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.peers=none",
        "-master.telemetry=false",
    ]);
    command.args([
        "-master.volumeSizeLimitMB=256",
        "-volume.max=32",
        "-s3",
        "-s3.port.iceberg=0",
        &format!("-s3.port={port}"),
    ]);
    command.args(["master", "volume", "filer"].map(|part| format!("-{part}.port={}", free_port())));
    command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
    command.envs([
        ("AWS_ACCESS_KEY_ID", S3_KEY),
        ("AWS_SECRET_ACCESS_KEY", S3_SECRET),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

impl Store {
    /// `None` when the program is not installed.
    pub fn start(program: &str) -> Option<Self> {
        if !has(program) {
            return None;
        }
        let directory = TempDir::new().unwrap();
        let port = free_port();
        let mut command = if program == MINIO { minio(port) } else { seaweedfs(port) };
        let process = Process::start(command.current_dir(&directory).stdout(Stdio::null()).stderr(Stdio::null()));
        let config = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(format!("http://127.0.0.1:{port}"))
            .credentials_provider(Credentials::new(S3_KEY, S3_SECRET, None, None, "test"))
            .region(Region::new("us-east-1"))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .retry_config(RetryConfig::disabled())
            .force_path_style(true);
        let (client, runtime) = (Client::from_conf(config.build()), Runtime::new().unwrap());
        let store = Self { port, client, runtime, _process: process, _directory: directory };
        eventually("the store takes an object", || {
            _ = store.runtime.block_on(store.client.create_bucket().bucket(BUCKET).send());
            store.try_put("ready", b"yes")
        });
        Some(store)
    }

    pub fn archive(&self, prefix: &str) -> Archive {
        let mut archive = Archive::in_directory();
        (archive.location, archive.endpoint) =
            (format!("s3://{BUCKET}/{prefix}"), format!("http://127.0.0.1:{}", self.port));
        archive
    }

    /// In a new bucket that locks each object for a day.
    pub fn locked_archive(&self) -> Archive {
        let create = self.client.create_bucket().bucket(LOCKED_BUCKET).object_lock_enabled_for_bucket(true);
        self.runtime.block_on(create.send()).unwrap();
        let retention = DefaultRetention::builder().mode(ObjectLockRetentionMode::Compliance).days(1).build();
        let lock = ObjectLockConfiguration::builder()
            .object_lock_enabled(ObjectLockEnabled::Enabled)
            .rule(ObjectLockRule::builder().default_retention(retention).build());
        let configure = self.client.put_object_lock_configuration().bucket(LOCKED_BUCKET);
        self.runtime.block_on(configure.object_lock_configuration(lock.build()).send()).unwrap();
        let mut archive = self.archive("");
        archive.location = format!("s3://{LOCKED_BUCKET}");
        archive
    }

    pub fn keep_versions(&self) {
        let versioning = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        let request = self.client.put_bucket_versioning().bucket(BUCKET).versioning_configuration(versioning);
        self.runtime.block_on(request.send()).unwrap();
    }

    /// Copies all that is in a folder to where an archive is.
    pub fn upload(&self, folder: &Path, archive: &Archive) {
        let place = archive.location.strip_prefix("s3://").unwrap();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        for path in files_under(folder) {
            let key = Path::new(prefix).join(path.strip_prefix(folder).unwrap()).display().to_string();
            let request = self.client.put_object().bucket(bucket).key(key).body(fs::read(path).unwrap().into());
            let request = request.checksum_algorithm(aws_sdk_s3::types::ChecksumAlgorithm::Crc32);
            self.runtime.block_on(request.send()).unwrap();
        }
    }

    /// How many objects of the locked bucket a delete has hidden.
    pub fn delete_markers(&self) -> usize {
        let listed = self.runtime.block_on(self.client.list_object_versions().bucket(LOCKED_BUCKET).send());
        listed.unwrap().delete_markers().len()
    }

    pub fn head(&self, key: &str) -> HeadObjectOutput {
        self.runtime.block_on(self.client.head_object().bucket(BUCKET).key(key).send()).unwrap()
    }

    /// An archive whose commands reach the store through a relay. Each connection ends after `reply_limit` bytes.
    pub fn relayed_archive(&self, prefix: &str, reply_limit: u64) -> (Archive, Relay) {
        let (mut archive, relay) = (self.archive(prefix), Relay::start(self.port, reply_limit));
        archive.endpoint = format!("http://{}", relay.address);
        (archive, relay)
    }

    pub fn objects(&self, prefix: &str) -> Vec<String> {
        let pages = self.client.list_objects_v2().bucket(BUCKET).prefix(prefix).into_paginator().send();
        let pages = self.runtime.block_on(pages.try_collect()).unwrap();
        pages.iter().flat_map(|page| page.contents()).map(|object| object.key().unwrap().into()).collect()
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        let object = self.runtime.block_on(self.client.get_object().bucket(BUCKET).key(key).send()).unwrap();
        self.runtime.block_on(object.body.collect()).unwrap().to_vec()
    }

    fn try_put(&self, key: &str, bytes: &[u8]) -> bool {
        self.runtime
            .block_on(self.client.put_object().bucket(BUCKET).key(key).body(bytes.to_vec().into()).send())
            .is_ok()
    }

    pub fn put(&self, key: &str, bytes: &[u8]) {
        assert!(self.try_put(key, bytes), "{key}");
    }

    pub fn delete(&self, key: &str) {
        self.runtime.block_on(self.client.delete_object().bucket(BUCKET).key(key).send()).unwrap();
    }

    pub fn unfinished_uploads(&self, prefix: &str) -> usize {
        let listed = self.runtime.block_on(self.client.list_multipart_uploads().bucket(BUCKET).send()).unwrap();
        listed.uploads().iter().filter(|upload| upload.key().unwrap().starts_with(prefix)).count()
    }
}

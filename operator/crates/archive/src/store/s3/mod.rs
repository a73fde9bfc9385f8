mod listing;
mod plain_query;
mod upload;
mod versions;
mod write_options;

use std::{
    mem,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use aws_config::{
    BehaviorVersion, environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider, retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_sdk_s3::{
    Client,
    config::{RequestChecksumCalculation, ResponseChecksumValidation},
    error::{ProvideErrorMetadata, SdkError},
    operation::get_object::GetObjectOutput,
    primitives::ByteStream,
};
use plain_query::PlainQuery;
use tokio::task::JoinHandle;
pub use upload::Upload;
use write_options::WriteOptions;

use super::{
    Description, key_files,
    store_clock::{StoreClock, time_of},
};
use crate::{Error, Result, Time};

/// `true` or `false`. By default, a custom endpoint gets path-style requests.
const PATH_STYLE: &str = "RUSSET_S3_PATH_STYLE";
const ATTEMPTS: u32 = 5;
/// For a request with no body, up to the start of its answer.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    name: String,
    /// Empty, or ends in a slash.
    prefix: String,
    write_options: WriteOptions,
    aborts: Arc<Mutex<Vec<JoinHandle<()>>>>,
    pub clock: StoreClock,
    /// With this, it is read as it was then.
    pub as_of: Option<Time>,
}

pub struct Download {
    bucket: Bucket,
    name: String,
    version: Option<String>,
    body: ByteStream,
    received: u64,
    pub modified: Option<Time>,
}

impl Bucket {
    /// `path` is `bucket/prefix`. All else comes from the environment.
    pub async fn open(path: &str) -> Result<Self> {
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        if name.is_empty() {
            return Err(Error::Usage("s3:// must be followed by a bucket's name".into()));
        }
        // The default chain would go on to ask the instance metadata service, which is slow to fail.
        let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else("us-east-1");
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(directory) = std::env::var_os(key_files::VARIABLE) {
            loader = loader.credentials_provider(key_files::provider(directory.into()));
        }
        let shared = loader
            .region(region)
            .retry_config(RetryConfig::standard().with_max_attempts(ATTEMPTS))
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build())
            .load()
            .await;
        let endpoint = std::env::var("AWS_ENDPOINT_URL_S3").ok().or(shared.endpoint_url().map(String::from));
        // The SDK passes over a variable that it cannot read, and would then send the data to AWS.
        endpoint.iter().try_for_each(|endpoint| check_endpoint(endpoint))?;
        let custom_endpoint = endpoint.is_some();
        let write_options = WriteOptions::from_environment()?;
        let clock = StoreClock::default();
        let path_style =
            std::env::var(PATH_STYLE).map_or(Ok(custom_endpoint), |text| text.trim().to_lowercase().parse());
        let path_style = path_style.map_err(|_| Error::Usage(format!("{PATH_STYLE} must be true or false")))?;
        // Many stores reject the newer checksum headers. The signature covers each body, and objects carry their own.
        let config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(path_style)
            .interceptor(clock.clone())
            .interceptor(PlainQuery)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        let prefix = prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")).collect();
        Ok(Self {
            client: Client::from_conf(config.build()),
            name: name.into(),
            prefix,
            write_options,
            aborts: Arc::default(),
            clock,
            as_of: None,
        })
    }

    pub fn locate(&self, name: &str) -> String {
        format!("s3://{}/{}", self.name, self.key(name))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.client.delete_object().bucket(&self.name).key(self.key(name)).send().await {
            Err(error) if error.code() != Some("NoSuchKey") => Err(self.failure("delete", name)(error)),
            _ => Ok(()),
        }
    }

    /// It takes one page of them, and leaves any more for the next time.
    pub async fn abort_uploads(&self, folder: &str, before: Time) -> Result<usize> {
        let request = self.client.list_multipart_uploads().bucket(&self.name).prefix(self.key(folder));
        let listed = request.send().await.map_err(self.failure("list the unfinished uploads in", folder))?;
        let mut count = 0;
        for upload in listed.uploads() {
            let began = upload.initiated().and_then(time_of);
            let key = upload.key().filter(|key| key.starts_with(&self.key(folder)));
            if let Some(key) = key.filter(|_| began.is_some_and(|began| began < before)) {
                let request = self.client.abort_multipart_upload().bucket(&self.name).key(key);
                let request = request.set_upload_id(upload.upload_id.clone());
                request.send().await.map_err(self.failure("abort an upload in", folder))?;
                count += 1;
            }
        }
        Ok(count)
    }

    pub async fn describe(&self, name: &str) -> Result<Description> {
        match self.client.head_object().bucket(&self.name).key(self.key(name)).send().await {
            Ok(head) => Ok(Description {
                modified: head.last_modified().and_then(time_of).unwrap_or(Time::MAX),
                locked_until: head.object_lock_retain_until_date().and_then(time_of),
            }),
            Err(error) if error.as_service_error().is_some_and(|error| error.is_not_found()) => {
                Err(Error::Missing { object: self.locate(name) })
            }
            Err(error) => Err(self.failure("read", name)(error)),
        }
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        let version = self.version_of(name).await?;
        let object = self.get(name, version.clone(), 0).await?;
        let modified = object.last_modified().and_then(time_of);
        Ok(Download { bucket: self.clone(), name: name.into(), version, body: object.body, received: 0, modified })
    }

    async fn get(&self, name: &str, version: Option<String>, from: u64) -> Result<GetObjectOutput> {
        let request = self.client.get_object().bucket(&self.name).key(self.key(name)).set_version_id(version);
        match request.set_range((from > 0).then(|| format!("bytes={from}-"))).send().await {
            Err(error) if error.code() == Some("NoSuchKey") => Err(Error::Missing { object: self.locate(name) }),
            other => other.map_err(self.failure("read", name)),
        }
    }

    pub async fn settle(&self) {
        let aborts = mem::take(&mut *self.aborts.lock().unwrap_or_else(PoisonError::into_inner));
        _ = tokio::time::timeout(SETTLE_TIMEOUT, futures::future::join_all(aborts)).await;
    }

    fn failure<E>(&self, action: &'static str, name: &str) -> impl FnOnce(SdkError<E>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let object = self.locate(name);
        move |error| {
            let cause = match error.code() {
                Some(code) => format!("{code}: {}", error.message().unwrap_or("no reason was given")),
                None => causes(&error),
            };
            Error::Store { action, object, cause }
        }
    }
}

fn check_endpoint(endpoint: &str) -> Result<()> {
    let lowered = endpoint.to_ascii_lowercase();
    let host = lowered.strip_prefix("https://").or(lowered.strip_prefix("http://"));
    let is_sound = |host: &str| !host.is_empty() && !host.starts_with(['/', ':']) && !host.contains([' ', '\n', '@']);
    if endpoint.is_empty() || host.is_some_and(is_sound) {
        return Ok(());
    }
    let help = "set AWS_ENDPOINT_URL to one such as https://minio.example.com:9000, with no user or password";
    Err(Error::Usage(format!("the S3 endpoint is not an http:// or https:// URL\nhelp: {help}")))
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl Download {
    /// The SDK retries a request but not its body, so a broken body is asked for again from where it broke.
    pub async fn read(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        let mut attempts = 1;
        loop {
            match self.body.try_next().await {
                Ok(None) => return Ok(false),
                Ok(Some(bytes)) => {
                    self.received += bytes.len() as u64;
                    into.extend_from_slice(&bytes);
                    return Ok(true);
                }
                Err(error) if attempts == ATTEMPTS => {
                    let object = self.bucket.locate(&self.name);
                    return Err(Error::Store { action: "read", object, cause: causes(&error) });
                }
                Err(_) => self.body = self.bucket.get(&self.name, self.version.clone(), self.received).await?.body,
            }
            attempts += 1;
        }
    }
}

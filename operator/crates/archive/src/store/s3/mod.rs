mod listing;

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
    types::{CompletedMultipartUpload, CompletedPart},
};
use tokio::task::{JoinHandle, JoinSet};

use super::{
    key_files,
    store_clock::{StoreClock, time_of},
};
use crate::{Error, Result, Time};

/// `true` or `false`. By default, a custom endpoint gets path-style requests.
const PATH_STYLE: &str = "RUSSET_S3_PATH_STYLE";
const ATTEMPTS: u32 = 5;
/// For a request with no body, up to the start of its answer.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// An upload gets this long, and the time that its bytes take at [`SLOWEST_UPLOAD`]. The log waits behind one that hangs.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(5);
const SLOWEST_UPLOAD: usize = 64 << 10;
/// A store may take minutes to put a large object's parts together.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(600);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PART_SIZE: usize = 8 << 20;
/// S3 takes 10,000 parts. Doubling their size this often reaches 1.2 TiB, and keeps the first 11 GiB in small parts.
const PARTS_PER_DOUBLING: usize = 1500;

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    name: String,
    /// Empty, or ends in a slash.
    prefix: String,
    aborts: Arc<Mutex<Vec<JoinHandle<()>>>>,
    pub clock: StoreClock,
}

/// Sends one part while it fills the next.
pub struct Upload {
    bucket: Bucket,
    name: String,
    buffer: Vec<u8>,
    multipart: Option<String>,
    sending: JoinSet<Result<CompletedPart>>,
    sent: Vec<CompletedPart>,
}

pub struct Download {
    bucket: Bucket,
    name: String,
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
        let typed = std::env::var("AWS_ENDPOINT_URL").ok();
        typed.iter().chain(&endpoint).try_for_each(|endpoint| check_endpoint(endpoint))?;
        let custom_endpoint = endpoint.is_some();
        let clock = StoreClock::default();
        let path_style =
            std::env::var(PATH_STYLE).map_or(Ok(custom_endpoint), |text| text.trim().to_lowercase().parse());
        let path_style = path_style.map_err(|_| Error::Usage(format!("{PATH_STYLE} must be true or false")))?;
        // Many stores reject the newer checksum headers. The signature covers each body, and objects carry their own.
        let config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(path_style)
            .interceptor(clock.clone())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        let prefix = prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")).collect();
        Ok(Self { client: Client::from_conf(config.build()), name: name.into(), prefix, aborts: Arc::default(), clock })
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

    pub fn upload(&self, name: &str) -> Upload {
        let (bucket, name) = (self.clone(), name.into());
        Upload { bucket, name, buffer: Vec::new(), multipart: None, sending: JoinSet::new(), sent: Vec::new() }
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        let object = self.get(name, 0).await?;
        let modified = object.last_modified().and_then(time_of);
        Ok(Download { bucket: self.clone(), name: name.into(), body: object.body, received: 0, modified })
    }

    async fn get(&self, name: &str, from: u64) -> Result<GetObjectOutput> {
        let request = self.client.get_object().bucket(&self.name).key(self.key(name));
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

fn attempt_limit(limit: Duration) -> aws_sdk_s3::config::Builder {
    aws_sdk_s3::Config::builder().timeout_config(TimeoutConfig::builder().operation_attempt_timeout(limit).build())
}

fn upload_limit(length: usize) -> aws_sdk_s3::config::Builder {
    attempt_limit(UPLOAD_TIMEOUT + Duration::from_secs((length / SLOWEST_UPLOAD) as u64))
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn part_size(parts_before: usize) -> usize {
    FIRST_PART_SIZE << (parts_before / PARTS_PER_DOUBLING).min(8)
}

impl Upload {
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let size = part_size(self.sent.len() + self.sending.len());
            if self.buffer.len() == size {
                self.send_part().await?;
                continue;
            }
            if self.multipart.is_some() {
                self.buffer.reserve_exact(size - self.buffer.len());
            }
            let (now, later) = bytes.split_at(bytes.len().min(size - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        self.await_part().await?;
        let (bucket, name) = (self.bucket.clone(), self.name.clone());
        if self.multipart.is_none() {
            let request = bucket.client.create_multipart_upload().bucket(&bucket.name).key(bucket.key(&name));
            self.multipart = request.send().await.map_err(bucket.failure("write", &name))?.upload_id;
        }
        let number = self.sent.len() as i32 + 1;
        let request = bucket.client.upload_part().bucket(&bucket.name).key(bucket.key(&name)).part_number(number);
        let limit = upload_limit(self.buffer.len());
        let request = request.set_upload_id(self.multipart.clone()).body(mem::take(&mut self.buffer).into());
        let request = request.customize().config_override(limit);
        self.sending.spawn(async move {
            let tag = request.send().await.map_err(bucket.failure("write", &name))?.e_tag;
            Ok(CompletedPart::builder().part_number(number).set_e_tag(tag).build())
        });
        Ok(())
    }

    async fn await_part(&mut self) -> Result<()> {
        let object = self.bucket.locate(&self.name);
        if let Some(outcome) = self.sending.join_next().await {
            let part = outcome.map_err(|error| Error::Store { action: "write", object, cause: error.to_string() })?;
            self.sent.push(part?);
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let (bucket, key) = (self.bucket.clone(), self.bucket.key(&self.name));
        if self.multipart.is_none() {
            let request = bucket.client.put_object().bucket(&bucket.name).key(key);
            let limit = upload_limit(self.buffer.len());
            let request = request.body(mem::take(&mut self.buffer).into()).customize().config_override(limit);
            return request.send().await.map(drop).map_err(bucket.failure("write", &self.name));
        }
        self.send_part().await?;
        self.await_part().await?;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(mem::take(&mut self.sent))).build();
        let request = bucket.client.complete_multipart_upload().bucket(&bucket.name).key(key).multipart_upload(parts);
        let request = request.set_upload_id(self.multipart.clone()).customize();
        let request = request.config_override(attempt_limit(COMPLETION_TIMEOUT));
        request.send().await.map_err(bucket.failure("write", &self.name))?;
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    /// Parts that were sent are billed until their upload is aborted.
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.multipart.take(), tokio::runtime::Handle::try_current()) else { return };
        let (bucket, name) = (self.bucket.clone(), mem::take(&mut self.name));
        let abort = runtime.spawn(async move {
            let request = bucket.client.abort_multipart_upload().bucket(&bucket.name).key(bucket.key(&name));
            if let Err(error) = request.upload_id(id).send().await {
                tracing::warn!("{}", bucket.failure("abort the upload of", &name)(error));
            }
        });
        let mut aborts = self.bucket.aborts.lock().unwrap_or_else(PoisonError::into_inner);
        aborts.retain(|abort| !abort.is_finished());
        aborts.push(abort);
    }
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
                Err(_) => self.body = self.bucket.get(&self.name, self.received).await?.body,
            }
            attempts += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terabyte_fits_in_the_parts_that_s3_allows() {
        assert!((0..10_000).map(part_size).sum::<usize>() > 1 << 40);
        assert!((0..10_000).map(part_size).all(|size| (5 << 20..=5 << 30).contains(&size)));
    }
}

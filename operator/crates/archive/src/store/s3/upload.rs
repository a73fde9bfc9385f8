//! Writes an object in one request, or in parts of one size, as R2 takes no others.

use std::{mem, sync::PoisonError, time::Duration};

use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use tokio::task::JoinSet;

use super::Bucket;
use crate::{Error, Result, store::Kind};

/// An upload gets this long, and the time that its bytes take at [`SLOWEST_UPLOAD`]. The log waits behind one that hangs.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(5);
const SLOWEST_UPLOAD: usize = 64 << 10;
/// A store may take minutes to put a large object's parts together.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(600);
const LEAST_PART_SIZE: u64 = 8 << 20;
const MOST_PART_SIZE: u64 = 5 << 30;
const MOST_PARTS: u64 = 10_000;

/// Sends one part while it fills the next.
pub struct Upload {
    bucket: Bucket,
    name: String,
    kind: Kind,
    buffer: Vec<u8>,
    multipart: Option<String>,
    sending: JoinSet<Result<CompletedPart>>,
    sent: Vec<CompletedPart>,
}

impl Bucket {
    pub fn upload(&self, name: &str, kind: Kind) -> Upload {
        let (bucket, name) = (self.clone(), name.into());
        Upload { bucket, name, kind, buffer: Vec::new(), multipart: None, sending: JoinSet::new(), sent: Vec::new() }
    }
}

fn attempt_limit(limit: Duration) -> aws_sdk_s3::config::Builder {
    aws_sdk_s3::Config::builder().timeout_config(TimeoutConfig::builder().operation_attempt_timeout(limit).build())
}

fn upload_limit(length: usize) -> aws_sdk_s3::config::Builder {
    attempt_limit(UPLOAD_TIMEOUT + Duration::from_secs((length / SLOWEST_UPLOAD) as u64))
}

/// Two parts are in memory, so they are no larger than they must be for twice the data's size.
fn part_size(kind: Kind) -> usize {
    let most_bytes = match kind {
        Kind::Snapshot { data_bytes } => data_bytes.saturating_mul(2),
        Kind::Other => 0,
    };
    most_bytes.div_ceil(MOST_PARTS).clamp(LEAST_PART_SIZE, MOST_PART_SIZE) as usize
}

/// A bucket with Object Lock takes no body without a checksum, and this is the one that every store knows.
fn content_md5(body: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(body))
}

impl Upload {
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let size = part_size(self.kind);
        while !bytes.is_empty() {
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

    async fn begin_multipart(&mut self) -> Result<()> {
        let Bucket { client, write_options: options, .. } = &self.bucket;
        let request = (client.create_multipart_upload().bucket(&self.bucket.name).key(self.bucket.key(&self.name)))
            .set_server_side_encryption(options.encryption())
            .set_ssekms_key_id(options.kms_key.clone())
            .set_storage_class(options.class_of(self.kind));
        self.multipart = request.send().await.map_err(self.bucket.failure("write", &self.name))?.upload_id;
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        self.await_part().await?;
        if self.multipart.is_none() {
            self.begin_multipart().await?;
        }
        let (bucket, name) = (self.bucket.clone(), self.name.clone());
        let number = self.sent.len() as i32 + 1;
        let request = bucket.client.upload_part().bucket(&bucket.name).key(bucket.key(&name)).part_number(number);
        let request = request.set_upload_id(self.multipart.clone());
        let body = mem::take(&mut self.buffer);
        self.sending.spawn(async move {
            let limit = upload_limit(body.len());
            let request = request.content_md5(content_md5(&body)).body(body.into()).customize().config_override(limit);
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

    async fn put_whole(&mut self) -> Result<()> {
        let Bucket { client, write_options: options, .. } = &self.bucket;
        let body = mem::take(&mut self.buffer);
        let limit = upload_limit(body.len());
        let request = (client.put_object().bucket(&self.bucket.name).key(self.bucket.key(&self.name)))
            .set_server_side_encryption(options.encryption())
            .set_ssekms_key_id(options.kms_key.clone())
            .set_storage_class(options.class_of(self.kind))
            .content_md5(content_md5(&body))
            .body(body.into());
        request.customize().config_override(limit).send().await.map_err(self.bucket.failure("write", &self.name))?;
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        if self.multipart.is_none() {
            return self.put_whole().await;
        }
        self.send_part().await?;
        self.await_part().await?;
        let (bucket, key) = (self.bucket.clone(), self.bucket.key(&self.name));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_of_any_size_fits_in_the_parts_that_a_store_allows() {
        for data_bytes in [0, 1 << 30, 39 << 30, 100 << 30, 2 << 40] {
            let size = part_size(Kind::Snapshot { data_bytes }) as u64;
            assert!(size * 10_000 >= 2 * data_bytes && (5 << 20..=5 << 30).contains(&size), "{data_bytes}");
            assert!(size == 8 << 20 || data_bytes > 39 << 30);
        }
    }
}

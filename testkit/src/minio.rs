//! MinIO, with fixed keys.

use crate::MINIO;
use std::process::Command;

pub const S3_KEY: &str = "test-key";
pub const S3_SECRET: &str = "test-secret";
pub const KMS_KEY: &str = "archive-key";

/// In its working directory, each folder in `data` is a bucket, and `certs` may hold its certificate.
pub fn minio(port: u16) -> Command {
    let mut command = Command::new(MINIO);
    command.args(["server", "data", "--certs-dir", "certs", "--address", &format!("127.0.0.1:{port}")]);
    command.envs([("MINIO_ROOT_USER", S3_KEY), ("MINIO_ROOT_PASSWORD", S3_SECRET)]);
    command.env("MINIO_KMS_SECRET_KEY", format!("{KMS_KEY}:{}=", "A".repeat(43)));
    command.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]);
    command
}

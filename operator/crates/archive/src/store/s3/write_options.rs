//! How the store is asked to keep new objects.

use aws_sdk_s3::types::{ServerSideEncryption, StorageClass};

use crate::{Error, Result, store::Kind};

const KMS_KEY: &str = "RUSSET_S3_KMS_KEY";
const SNAPSHOT_CLASS: &str = "RUSSET_S3_SNAPSHOT_CLASS";
/// An object in one of these cannot be read until hours after it is asked for.
const OFFLINE_CLASSES: [&str; 2] = ["GLACIER", "DEEP_ARCHIVE"];

#[derive(Clone)]
pub struct WriteOptions {
    pub kms_key: Option<String>,
    snapshot_class: Option<StorageClass>,
}

impl WriteOptions {
    pub fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|it| !it.is_empty());
        let class = variable(SNAPSHOT_CLASS).map(|class| class.to_uppercase());
        if let Some(class) = class.as_deref().filter(|class| OFFLINE_CLASSES.contains(class)) {
            return Err(Error::Usage(format!(
                "{SNAPSHOT_CLASS} is {class}, from which a restore could not read\nhelp: use STANDARD_IA or GLACIER_IR"
            )));
        }
        Ok(Self { kms_key: variable(KMS_KEY), snapshot_class: class.as_deref().map(StorageClass::from) })
    }

    pub fn encryption(&self) -> Option<ServerSideEncryption> {
        self.kms_key.as_ref().map(|_| ServerSideEncryption::AwsKms)
    }

    /// The cheaper classes bill a least size and a least time, which no segment has.
    pub fn class_of(&self, kind: Kind) -> Option<StorageClass> {
        self.snapshot_class.clone().filter(|_| matches!(kind, Kind::Snapshot { .. }))
    }
}

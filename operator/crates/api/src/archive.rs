//! Where archives are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::OBJECT_NAME;

/// The local runtime takes a directory too; a pod has none that would last.
pub(crate) const S3_URL: &str = r"^s3://[^/\s]+(/.*)?$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupPolicy {
    /// `s3://bucket/prefix`. The bucket must exist.
    #[schemars(pattern(S3_URL))]
    pub destination: String,
    /// How to reach the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreFrom {
    /// `s3://bucket/prefix`.
    #[schemars(pattern(S3_URL))]
    pub source: String,
    /// The moment to restore, such as `2026-12-25T10:15:30.250Z`. When absent, the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub time: Option<String>,
    /// Whose history to restore, where the archive holds more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_id: Option<String>,
    /// How to reach the store. When absent, as `backup.s3` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// For a store other than AWS, such as `http://minio:9000`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^https?://\S+$"))]
    pub endpoint: Option<String>,
    /// Such as `eu-west-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. When absent, the pod's own identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub credentials_secret: Option<String>,
}

impl RestoreFrom {
    /// With the time and history that a dry run found.
    ///
    /// No time is put in place of "the latest". Shards' logs end at different times, so after a disaster the last of
    /// them cannot be restored, and the first would drop writes that were archived.
    pub fn pinned(&self, time: String, deployment_id: Option<String>) -> Self {
        Self { time: self.time.as_ref().and(Some(time)), deployment_id, ..self.clone() }
    }
}

impl S3 {
    /// The settings that are no secret, as the AWS SDK's variables.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let settings = [("AWS_ENDPOINT_URL", &self.endpoint), ("AWS_REGION", &self.region)];
        settings.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

//! How an archive is reached, and what is restored from it.

use kube::core::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    invalid::{Invalid, check_field},
    places::{S3_URL, archive_rules, check_archive, check_endpoint, endpoint_rule},
    rules::{OBJECT_NAME, matches, rule},
    times::{check_time, time_rules},
};

const POSITION: &str = "^[0-9]+-[0-9a-f]+-[0-9]+$";
const DATED: &str = "^[0-9]{4}-";
const NOT_DATED: &str = "must be a date and a time, as several Jobs read it";
const ONE_TARGET: &str = "give at most one of time, backup and before";
const OFFLINE_CLASS: &str = "must be one that can be read at once, such as STANDARD_IA or GLACIER_IR";

fn class_rule() -> Rule {
    rule("self != 'GLACIER' && self != 'DEEP_ARCHIVE'", OFFLINE_CLASS)
}

fn check_class(class: &str) -> Result<(), &'static str> {
    if matches!(class, "GLACIER" | "DEEP_ARCHIVE") { Err(OFFLINE_CLASS) } else { Ok(()) }
}

fn check_exact_time(text: &str) -> Result<(), &'static str> {
    if matches(DATED, text) { check_time(text) } else { Err(NOT_DATED) }
}

pub(crate) fn target_rule() -> Rule {
    rule("[has(self.time), has(self.backup), has(self.before)].filter(given, given).size() <= 1", ONE_TARGET)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [target_rule()]))]
pub struct RestoreFrom {
    /// `s3://bucket/prefix`: an archive, or your own RDB file or AOF.
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub source: String,
    /// The moment to restore, such as `2026-12-25T10:15:30.250Z` or `10m ago`. When absent, the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = time_rules()))]
    pub time: Option<String>,
    #[serde(flatten)]
    pub choice: RestoreChoice,
    /// Whose history to restore, where the archive holds more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_id: Option<String>,
    /// How to reach the store. When absent, as `backup.s3` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreChoice {
    /// In place of a time: a backup's id, from `russet backup list`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    /// In place of a time: stop just short of the write at this position, from `russet log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(POSITION))]
    pub before: Option<String>,
    /// Reads a versioned bucket as it was at this time, such as before the archive was deleted: `2026-12-25T10:15:30Z`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DATED), length(max = 64), extend("x-kubernetes-validations" = time_rules()))]
    pub bucket_as_of: Option<String>,
    /// Positions of writes to leave out. Later writes are kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(POSITION)))]
    pub skip: Vec<String>,
    /// For a key whose value without the skipped writes cannot be computed: `Stop` and list such keys, as when this is absent, or give it its `Earlier` or its `Later` value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_conflict: Option<OnConflict>,
    /// Whether keys keep their `Absolute` expiry times, as when this is absent, or the time `Remaining` at the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Expiry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Expiry {
    Absolute,
    Remaining,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnConflict {
    Stop,
    Earlier,
    Later,
}

/// A Secret to mount, and the variable that names its directory or, with `key`, one file in it.
pub struct SecretFile<'a> {
    pub volume: &'static str,
    pub secret: &'a str,
    pub variable: &'static str,
    pub key: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// For a store other than AWS, such as `http://minio:9000`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), extend("x-kubernetes-validations" = [endpoint_rule()]))]
    pub endpoint: Option<String>,
    /// Such as `eu-west-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[-._0-9A-Za-z]*$"))]
    pub region: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. When absent, the pod's own identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub credentials_secret: Option<String>,
    /// A Secret whose `ca.crt` is the certificate authority of the store, in place of the public ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub ca_secret: Option<String>,
    /// A Secret whose `key` holds encryption keys, one on each line. The first encrypts. Keep a copy elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub encryption_secret: Option<String>,
    /// Whether the bucket goes in a request's path, and not its host. When absent, true with an `endpoint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_style: Option<bool>,
    /// A KMS key's id, ARN or alias, with which the store encrypts each new object. When absent, as the bucket says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[-_.:/0-9A-Za-z]+$"), length(max = 2048))]
    pub kms_key: Option<String>,
    /// The storage class of new snapshots, such as `STANDARD_IA`. When absent, the bucket's usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Z_]+$"), length(max = 64), extend("x-kubernetes-validations" = [class_rule()]))]
    pub snapshot_class: Option<String>,
}

impl RestoreFrom {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_field("spec.restoreFrom.source", Some(&self.source), check_archive)?;
        self.s3.iter().try_for_each(|s3| s3.validate("spec.restoreFrom.s3"))?;
        check_field("spec.restoreFrom.time", self.time.as_ref(), check_time)?;
        check_field("spec.restoreFrom.bucketAsOf", self.choice.bucket_as_of.as_ref(), check_exact_time)?;
        match [&self.time, &self.choice.backup, &self.choice.before].into_iter().flatten().count() {
            0 | 1 => Ok(()),
            _ => Err(Invalid::new("spec.restoreFrom", ONE_TARGET)),
        }
    }

    /// With the time and history that a dry run found.
    ///
    /// No time is put in place of "the latest". Shards' logs end at different times, so after a disaster the last of
    /// them cannot be restored, and the first would drop writes that were archived.
    pub fn pinned(&self, time: String, deployment_id: Option<String>) -> Self {
        Self { time: self.time.as_ref().and(Some(time)), deployment_id, ..self.clone() }
    }
}

impl S3 {
    /// `field` is where the user gave the endpoint.
    pub fn validate_endpoint(&self, field: &str) -> Result<(), Invalid> {
        check_field(field, self.endpoint.as_ref(), check_endpoint)
    }

    pub(crate) fn validate(&self, field: &str) -> Result<(), Invalid> {
        self.validate_endpoint(&format!("{field}.endpoint"))?;
        check_field(&format!("{field}.snapshotClass"), self.snapshot_class.as_ref(), check_class)
    }

    /// The settings that are no secret, as variables.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let path_style = self.path_style.map(|is_on| if is_on { "true" } else { "false" });
        let settings = [
            ("AWS_ENDPOINT_URL_S3", self.endpoint.as_deref()),
            ("AWS_REGION", self.region.as_deref()),
            ("RUSSET_S3_PATH_STYLE", path_style),
            ("RUSSET_S3_KMS_KEY", self.kms_key.as_deref()),
            ("RUSSET_S3_SNAPSHOT_CLASS", self.snapshot_class.as_deref()),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn files(&self) -> impl Iterator<Item = SecretFile<'_>> {
        let files = [
            ("s3-keys", &self.credentials_secret, "RUSSET_S3_KEYS", None),
            ("s3-ca", &self.ca_secret, "SSL_CERT_FILE", Some("ca.crt")),
            ("archive-key", &self.encryption_secret, "RUSSET_ENCRYPTION_KEY_FILE", Some("key")),
        ];
        files.into_iter().filter_map(|(volume, secret, variable, key)| {
            Some(SecretFile { volume, secret: secret.as_deref()?, variable, key })
        })
    }
}

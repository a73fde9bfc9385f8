//! Where archives are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use jiff::{Span, SpanRelativeTo, Timestamp, tz::TimeZone};
use kube::core::Rule;

use crate::{Invalid, spec::OBJECT_NAME, validate::rule};

/// The local runtime takes a directory too; a pod has none that would last.
pub(crate) const S3_URL: &str = r"^s3://[^/\s]+(/.*)?$";

const CRON: &str = r"^\s*(@[a-zA-Z]+|\S+(\s+\S+){4,5})\s*$";
const DURATION: &str = "^([0-9]+[wdhms])+$";
const POSITION: &str = "^[0-9]+-[0-9a-f]+-[0-9]+$";
const TIME_PROBLEM: &str =
    "must have its zone, as 2026-12-25T10:15:30.250Z and '2026-12-25 18:15:30+08:00' do, or be like '10m ago'";
const ONE_TARGET: &str = "give at most one of time, backup and before";

pub(crate) fn time_rule() -> Rule {
    rule("self.matches('(?i)^(now|.* ago|.*:[0-9.]+ ?(z|utc|[+-][0-9:]+))$')", TIME_PROBLEM)
}

pub(crate) fn target_rule() -> Rule {
    rule("[has(self.time), has(self.backup), has(self.before)].filter(given, given).size() <= 1", ONE_TARGET)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupPolicy {
    /// `s3://bucket/prefix`. The bucket must exist.
    #[schemars(pattern(S3_URL))]
    pub destination: String,
    /// How to reach the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// When to take snapshots: a cron expression in UTC, such as `0 3 * * *`. With retention and no schedule, daily.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(CRON))]
    pub schedule: Option<String>,
    /// Every moment this recent stays restorable, and what is older is removed. Such as `7d` or `36h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub retention: Option<String>,
    /// This many backups stay, however old. With no `retention`, so does every moment since the oldest of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub keep_backups: Option<u16>,
    /// When to restore the latest state as a test: a cron expression in UTC. The condition Verified has the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(CRON))]
    pub verify_schedule: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [target_rule()]))]
pub struct RestoreFrom {
    /// `s3://bucket/prefix`: an archive, or your own RDB file or AOF.
    #[schemars(pattern(S3_URL))]
    pub source: String,
    /// The moment to restore, such as `2026-12-25T10:15:30.250Z` or `10m ago`. When absent, the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [time_rule()]))]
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
    #[schemars(pattern(r"^https?://\S+$"))]
    pub endpoint: Option<String>,
    /// Such as `eu-west-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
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
}

fn is_duration(text: &str) -> bool {
    let span = text.trim().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.is_ok_and(|duration| duration.is_positive())
}

impl BackupPolicy {
    pub fn validate(&self) -> Result<(), Invalid> {
        for (field, text) in [("schedule", &self.schedule), ("verifySchedule", &self.verify_schedule)] {
            let start = TimeZone::UTC.to_datetime(Timestamp::UNIX_EPOCH);
            let first =
                text.as_ref().map(|text| text.trim().parse::<croner::Cron>()?.find_next_occurrence(&start, true));
            if let Some(Err(error)) = first {
                let problem = format!("must be a cron expression such as '0 3 * * *': {error}");
                return Err(Invalid::new(format!("spec.backup.{field}"), problem));
            }
        }
        match (self.retention.as_deref().is_none_or(is_duration), self.keep_backups) {
            (false, _) => Err(Invalid::new("spec.backup.retention", "must be a duration such as 7d or 36h")),
            (_, Some(0)) => Err(Invalid::new("spec.backup.keepBackups", "must be 1 or more")),
            _ => Ok(()),
        }
    }
}

impl RestoreFrom {
    pub fn validate(&self) -> Result<(), Invalid> {
        let is_time = |text: &str| {
            let text = text.to_lowercase().replace("utc", "z").replace(" z", "z").replace(" +", "+").replace(" -", "-");
            text == "now" || text.strip_suffix(" ago").is_some_and(is_duration) || text.parse::<Timestamp>().is_ok()
        };
        if !self.time.as_deref().is_none_or(is_time) {
            Err(Invalid::new("spec.restoreFrom.time", TIME_PROBLEM))
        } else if [&self.time, &self.choice.backup, &self.choice.before].into_iter().flatten().count() > 1 {
            Err(Invalid::new("spec.restoreFrom", ONE_TARGET))
        } else {
            Ok(())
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
    /// The settings that are no secret, as variables.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let path_style = self.path_style.map(|is_on| if is_on { "true" } else { "false" });
        let settings = [
            ("AWS_ENDPOINT_URL", self.endpoint.as_deref()),
            ("AWS_REGION", self.region.as_deref()),
            ("RUSSET_S3_PATH_STYLE", path_style),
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

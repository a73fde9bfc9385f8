//! Where a deployment is archived, and how.

use kube::core::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    archive::S3,
    invalid::{Invalid, check_field, require},
    places::{S3_URL, archive_rules, check_archive},
    rules::rule,
    times::{CRON, check_duration, check_interval, check_schedule, duration_rules, interval_rule, schedule_rule},
};

pub const MOST_MIRRORS: usize = 3;

const SAME_DESTINATION: &str = "each mirror needs a destination of its own; on another store, give it another prefix";
const SCHEDULE_UNUSED: &str = "verifySchedule does not go with verify: false";

fn policy_rules() -> [Rule; 2] {
    let are_distinct = "!has(self.mirrors) || self.mirrors.all(one, one.destination != self.destination \
                        && self.mirrors.exists_one(other, other.destination == one.destination))";
    let is_used = "!has(self.verifySchedule) || !has(self.verify) || self.verify";
    [rule(are_distinct, SAME_DESTINATION), rule(is_used, SCHEDULE_UNUSED)]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = policy_rules()))]
pub struct BackupPolicy {
    /// `s3://bucket/prefix`. The bucket must exist.
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub destination: String,
    /// How to reach the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// Further destinations, each a whole archive with an agent of its own. A change restarts the pods one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MOST_MIRRORS))]
    pub mirrors: Vec<Mirror>,
    /// How often the log is uploaded while there are writes, from `1s`, as when this is absent, to `1m`. A longer one costs fewer requests, and the loss of a whole shard loses that much more.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [interval_rule()]))]
    pub interval: Option<String>,
    /// When to take snapshots, beside those that keep a restore short: a cron expression in UTC, such as `0 3 * * *`. With retention and no schedule, daily.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(CRON), length(max = 256), extend("x-kubernetes-validations" = [schedule_rule()]))]
    pub schedule: Option<String>,
    /// Every moment this recent stays restorable, and what is older is removed. Such as `7d` or `36h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = duration_rules()))]
    pub retention: Option<String>,
    /// This many backups stay, however old. With no `retention`, so does every moment since the oldest of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub keep_backups: Option<u16>,
    /// Whether a Job restores the latest state as a test. The condition Verified has the result. When absent, true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<bool>,
    /// When it does: a cron expression in UTC. When absent, once a week.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(CRON), length(max = 256), extend("x-kubernetes-validations" = [schedule_rule()]))]
    pub verify_schedule: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mirror {
    /// `s3://bucket/prefix`. The bucket must exist.
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub destination: String,
    /// How to reach its store. When absent, as `backup.s3` says. Otherwise only `encryptionSecret` defaults to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
}

/// One of the archives that a deployment is written to.
#[derive(Clone, Debug, PartialEq)]
pub struct BackupTarget {
    /// 0 for `backup.destination`, and from 1 for the mirrors.
    pub number: usize,
    pub destination: String,
    pub s3: Option<S3>,
}

impl BackupTarget {
    pub fn is_mirror(&self) -> bool {
        self.number > 0
    }
}

impl BackupPolicy {
    /// `destination` first.
    pub fn targets(&self) -> Vec<BackupTarget> {
        let mut targets = vec![BackupTarget { number: 0, destination: self.destination.clone(), s3: self.s3.clone() }];
        for mirror in &self.mirrors {
            let s3 = self.store_of(mirror);
            targets.push(BackupTarget { number: targets.len(), destination: mirror.destination.clone(), s3 });
        }
        targets
    }

    /// A mirror of an encrypted archive is never written in the clear.
    fn store_of(&self, mirror: &Mirror) -> Option<S3> {
        let Some(own) = mirror.s3.clone() else { return self.s3.clone() };
        let encryption_secret = own.encryption_secret.clone().or_else(|| self.s3.as_ref()?.encryption_secret.clone());
        Some(S3 { encryption_secret, ..own })
    }

    pub fn verifies(&self) -> bool {
        self.verify != Some(false)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        check_field("spec.backup.destination", Some(&self.destination), check_archive)?;
        self.s3.iter().try_for_each(|s3| s3.validate("spec.backup.s3"))?;
        self.validate_mirrors()?;
        check_field("spec.backup.interval", self.interval.as_ref(), check_interval)?;
        check_field("spec.backup.schedule", self.schedule.as_ref(), check_schedule)?;
        check_field("spec.backup.verifySchedule", self.verify_schedule.as_ref(), check_schedule)?;
        require(self.verifies() || self.verify_schedule.is_none(), "spec.backup", SCHEDULE_UNUSED)?;
        check_field("spec.backup.retention", self.retention.as_ref(), check_duration)?;
        require(self.keep_backups != Some(0), "spec.backup.keepBackups", "must be 1 or more")
    }

    fn validate_mirrors(&self) -> Result<(), Invalid> {
        let too_many = format!("must have at most {MOST_MIRRORS} items");
        require(self.mirrors.len() <= MOST_MIRRORS, "spec.backup.mirrors", &too_many)?;
        for (index, mirror) in self.mirrors.iter().enumerate() {
            let field = format!("spec.backup.mirrors[{index}]");
            check_field(&format!("{field}.destination"), Some(&mirror.destination), check_archive)?;
            mirror.s3.iter().try_for_each(|s3| s3.validate(&format!("{field}.s3")))?;
            let is_repeated = self.mirrors[..index].iter().any(|earlier| earlier.destination == mirror.destination);
            require(!is_repeated && mirror.destination != self.destination, "spec.backup", SAME_DESTINATION)?;
        }
        Ok(())
    }
}

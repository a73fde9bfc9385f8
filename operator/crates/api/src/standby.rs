//! A deployment that follows an archive.

use jiff::Timestamp;
use kube::core::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    archive::S3,
    invalid::{Invalid, check_field, require},
    places::{S3_URL, archive_rules, check_archive},
    rules::{matches, rule},
    times::{check_duration, duration_rules, millis_in},
};

const PROMOTION: &str = concat!(
    "^(present|latest|sourceStopped|2[0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])",
    "T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))$"
);
const NOT_A_PROMOTION: &str = "must be present, latest, sourceStopped, or a time such as 2026-12-25T10:15:30.250Z";
const SOURCE_CHANGED: &str = "source and deploymentId cannot change; make another standby";

fn standby_rules() -> [Rule; 1] {
    let is_same = "self.source == oldSelf.source && (!has(oldSelf.deploymentId) \
                   || (has(self.deploymentId) && self.deploymentId == oldSelf.deploymentId))";
    [rule(is_same, SOURCE_CHANGED)]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = standby_rules()))]
pub struct StandbyOf {
    /// `s3://bucket/prefix`: the archive of the deployment to follow.
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub source: String,
    /// Whose history to follow, where the archive holds more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub deployment_id: Option<String>,
    /// How to reach the store. When absent, as `backup.s3` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// How far to stay behind the present, such as `1h`. When absent, as little as it can.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = duration_rules()))]
    pub delay: Option<String>,
    /// Makes it a primary, for good: at its `present`, with the `latest` writes that the archive has, once the archive shows that the source is `readOnly` (`sourceStopped`), or with the data of a time such as `2026-12-25T10:15:30.250Z`. `russet promote` sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [rule(&format!("self.matches('{PROMOTION}')"), NOT_A_PROMOTION)]))]
    pub promote_at: Option<String>,
}

/// What `promoteAt` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promotion {
    Present,
    Latest,
    SourceStopped,
    /// In Unix milliseconds.
    At(u64),
}

impl Promotion {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "present" => Ok(Self::Present),
            "latest" => Ok(Self::Latest),
            "sourceStopped" => Ok(Self::SourceStopped),
            _ => {
                let time = text.parse::<Timestamp>().ok().filter(|_| matches(PROMOTION, text));
                time.and_then(|time| time.as_millisecond().try_into().ok()).map(Self::At).ok_or(NOT_A_PROMOTION)
            }
        }
    }
}

impl StandbyOf {
    pub fn delay_millis(&self) -> u64 {
        self.delay.as_deref().and_then(millis_in).unwrap_or(0)
    }

    pub fn promotion(&self) -> Option<Promotion> {
        Promotion::parse(self.promote_at.as_deref()?).ok()
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        check_field("spec.standbyOf.source", Some(&self.source), check_archive)?;
        self.s3.iter().try_for_each(|s3| s3.validate("spec.standbyOf.s3"))?;
        check_field("spec.standbyOf.delay", self.delay.as_ref(), check_duration)?;
        check_field("spec.standbyOf.promoteAt", self.promote_at.as_ref(), |text| Promotion::parse(text).map(drop))
    }

    pub(crate) fn validate_edit(&self, earlier: &Self) -> Result<(), Invalid> {
        let keeps_history = earlier.deployment_id.is_none() || self.deployment_id == earlier.deployment_id;
        require(self.source == earlier.source && keeps_history, "spec.standbyOf", SOURCE_CHANGED)
    }
}

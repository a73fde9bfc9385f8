//! One address for clients that know neither Cluster nor Sentinel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Resources, invalid::require, rules::number};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// How many pods. Each uses one core at most.
    #[serde(default = "number::<2>")]
    #[schemars(range(min = 1, max = 100))]
    pub replicas: u16,
    /// When absent, the operator's image at the time when the proxy was added. A change closes clients' connections, each while it is idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// Keys that match any of these patterns, such as `rq:*`, are kept in one slot, so that a program may use them together. Set it before such keys exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 200)))]
    pub keep_together: Vec<String>,
    /// CPU and memory for each pod. When absent, it asks for 100m and 64Mi, and has no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

impl Proxy {
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let is_plain = |pattern: &String| !pattern.contains('\0');
        require(self.keep_together.iter().all(is_plain), "spec.proxy.keepTogether", "a pattern cannot hold a NUL")?;
        self.resources.iter().try_for_each(Resources::validate)
    }
}

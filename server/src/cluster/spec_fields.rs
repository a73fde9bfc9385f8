//! A managed node gets its settings and users from its resource. It would forget a change that a client made at its next
//! start, and no other node would get it.

use crate::{
    acl::SYSTEM_USER,
    engine::Engine,
    error::{Outcome, fail},
};

pub const USERS_FIELD: &str = "spec.auth.usersSecret";

/// The field of the resource that gives a setting.
pub fn field_of_setting(name: &str) -> String {
    let field = match name {
        "maxmemory" => "spec.memory.max",
        "maxmemory-policy" => "spec.memory.policy",
        "repl-backlog-size" => "spec.replication.backlog",
        "appendonly" => "spec.persistence.enabled",
        "appendfsync" => "spec.persistence.appendfsync",
        "requirepass" | "requirepass-file" | "masterauth" | "masteruser" => "spec.auth",
        _ if name.starts_with("tls-") => "spec.tls",
        _ if name.starts_with("outside-") => "spec.replicaOf",
        _ => return format!("spec.config.{name}"),
    };
    field.into()
}

impl Engine {
    /// Refuses such a change from anyone but the operator.
    pub fn check_may_reconfigure(&self, field: &str) -> Outcome {
        if self.settings.is_managed() && self.user_name(self.client()) != SYSTEM_USER {
            fail!(
                "ERR A managed node would forget this change, and share it with no other. Use {field} in its resource."
            );
        }
        Ok(())
    }
}

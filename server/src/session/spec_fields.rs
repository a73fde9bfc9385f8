//! A managed node gets its settings and users from its resource. It would forget a change that a client made at its next
//! start, and no other node would get it.

use super::clients::Client;
use crate::settings::Settings;
use russet_commands::{Outcome, fail};
use russet_protocol::SYSTEM_USER;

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
        "read-only" => "spec.readOnly",
        "standby-source" => "spec.replicaOf",
        _ if name.starts_with("standby-") => "spec.standbyOf",
        _ if name.starts_with("tls-") => "spec.tls",
        _ if name.starts_with("outside-") => "spec.replicaOf",
        _ => return format!("spec.config.{name}"),
    };
    field.into()
}

/// Refuses such a change from anyone but the operator.
pub fn check_may_change(settings: &Settings, client: &Client, field: &str) -> Outcome {
    if settings.is_managed() && client.user_name() != SYSTEM_USER {
        fail!("ERR A managed node would forget this change, and share it with no other. Use {field} in its resource.");
    }
    Ok(())
}

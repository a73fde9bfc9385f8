use serde_json::Value;
use testkit::http_get;

pub fn agent_status(port: u16) -> Value {
    http_get(port, "/status").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

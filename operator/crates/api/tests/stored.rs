//! Each file in samples/ has resources as an API server held them under a release, one to a line. Never change one.

use std::fs;

use russet_api::{Deployment, RedisBackup, RedisCluster, RedisRestore, RedisSentinel, RedisStandalone};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

fn through<T: Serialize + DeserializeOwned>(stored: &Value) -> Value {
    serde_json::to_value(serde_json::from_value::<T>(stored.clone()).unwrap()).unwrap()
}

/// `read` may have more, as a later release adds defaults.
fn assert_whole(stored: &Value, read: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| assert_whole(field, &read[name], &format!("{path}.{name}")))
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| assert_whole(item, &read[at], path)),
        _ => assert_eq!(stored, read, "{path}"),
    }
}

#[test]
fn what_each_release_stored_is_read_whole() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples")).unwrap();
    let lines: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(!lines.is_empty());
    for stored in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let kind = stored["kind"].as_str().unwrap();
        let read = match kind {
            "RedisBackup" => through::<RedisBackup>(&stored),
            "RedisRestore" => through::<RedisRestore>(&stored),
            "RedisCluster" => through::<RedisCluster>(&stored),
            "RedisSentinel" => through::<RedisSentinel>(&stored),
            _ => through::<RedisStandalone>(&stored),
        };
        assert_whole(&stored, &read, kind);
        if !["RedisBackup", "RedisRestore"].contains(&kind) {
            Deployment::from_stored(&stored).unwrap().validate().unwrap();
        }
    }
}

//! What follows from a survey: what stands in the way of a move, and the manifest that fits.

use russet_api::{API_VERSION, Deployment, Kind};
use russet_archive::{Survey, count};
use russet_client::Endpoint;
use russet_plan::Budget;
use serde::Serialize;
use serde_json::{Value, json};

/// The data may grow by half before it meets `maxmemory`.
const ROOM_PERCENT: u64 = 150;
const LIMITS_IN_MIB: [u64; 12] = [256, 512, 1024, 2048, 4096, 8192, 16_384, 32_768, 65_536, 131_072, 262_144, 524_288];
const DEFAULT_DATABASES: u32 = 16;
const EXPORT: &str = "s3://BUCKET/dump.rdb";

pub enum Origin {
    Server(Box<Endpoint>),
    Files(String),
}

#[derive(Serialize)]
pub struct Advice {
    /// Data that would not move.
    pub obstacles: Vec<String>,
    pub notes: Vec<String>,
    pub manifest: Value,
}

pub fn advise(survey: &Survey, origin: &Origin) -> anyhow::Result<Advice> {
    let keys = survey.foreign_types.iter().map(|(kind, keys)| format!("{} of the type {kind}", count(*keys, "key")));
    let beside = survey.module_data.iter().map(|module| format!("what the module {module} keeps, such as indexes"));
    let obstacles = keys.chain(beside).chain(survey.fault.clone()).collect();

    let mut notes = Vec::new();
    let lacking: Vec<_> = survey.commands.iter().filter(|name| !russet_server::has_command(name)).cloned().collect();
    if !lacking.is_empty() {
        notes.push(format!("clients have run commands that Russet lacks: {}", lacking.join(", ")));
    }
    if !survey.users.is_empty() {
        let users = Vec::from_iter(survey.users.iter().cloned()).join(", ");
        notes.push(format!("users are not copied, so put these in auth.usersSecret: {users}"));
    }
    let mut spec = shape(survey);
    add_source(&mut spec, &mut notes, survey, origin);
    let kind = if survey.is_cluster { Kind::RedisCluster } else { Kind::RedisSentinel };
    let mut manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "moved"}, "spec": spec});
    manifest["spec"]["resources"] = memory_limit(survey)?;
    Ok(Advice { obstacles, notes, manifest })
}

fn shape(survey: &Survey) -> Value {
    let mut spec = if survey.is_cluster { json!({"shards": survey.shard_memory.len()}) } else { json!({}) };
    match survey.databases {
        count @ 2.. if survey.is_cluster => spec["config"] = json!({"cluster-databases": count.to_string()}),
        count if count > DEFAULT_DATABASES => spec["config"] = json!({"databases": count.to_string()}),
        _ => {}
    }
    if let Some(policy) = survey.eviction_policy.as_ref().filter(|policy| *policy != "noeviction") {
        // Russet has no order by last change, and that by last use is the nearest.
        spec["memory"] = json!({"policy": policy.replace("-lrm", "-lru")});
    }
    spec
}

fn add_source(spec: &mut Value, notes: &mut Vec<String>, survey: &Survey, origin: &Origin) {
    match origin {
        Origin::Server(endpoint) if survey.allows_replicas => {
            let mut source = json!({"host": endpoint.address.host, "port": endpoint.address.port});
            if let Some(user) = &endpoint.user {
                source["user"] = json!(user);
            }
            if endpoint.password.is_some() {
                source["passwordSecret"] = json!("old-redis");
                notes.push("create the Secret old-redis, with the server's password under the key password".into());
            }
            if endpoint.tls.is_some() {
                source["tls"] = json!(true);
                spec["tls"] = json!({"secretName": "moved-tls"});
                notes.push("create the Secret moved-tls, whose ca.crt must vouch for the old server too".into());
            }
            spec["replicaOf"] = source;
        }
        Origin::Files(location) if location.starts_with("s3://") => spec["restoreFrom"] = json!({"source": location}),
        Origin::Files(_) => {
            spec["restoreFrom"] = json!({"source": EXPORT});
            notes.push("copy it to S3, and name that place in restoreFrom.source".into());
        }
        Origin::Server(_) => {
            spec["restoreFrom"] = json!({"source": EXPORT});
            notes.push(
                "the server refuses PSYNC, so export an RDB file to S3, and name it in restoreFrom.source".into(),
            );
        }
    }
}

/// The least whose `maxmemory` has room for an even share of the data.
fn memory_limit(survey: &Survey) -> anyhow::Result<Value> {
    let share = survey.shard_memory.iter().fold(0, |all: u64, bytes| all.saturating_add(*bytes))
        / survey.shard_memory.len().max(1) as u64;
    let mut resources = Value::Null;
    for limit in LIMITS_IN_MIB {
        let size = if limit < 1024 { format!("{limit}Mi") } else { format!("{}Gi", limit / 1024) };
        resources = json!({"limits": {"memory": size}});
        let trial = json!({
            "apiVersion": API_VERSION, "kind": Kind::RedisStandalone, "metadata": {"name": "trial"},
            "spec": {"resources": resources},
        });
        if Budget::new(&Deployment::from_manifest(&trial)?.spec)?.max_memory / ROOM_PERCENT >= share / 100 {
            break;
        }
    }
    Ok(resources)
}

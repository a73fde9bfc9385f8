//! Jobs that cannot run, or that somebody deletes.

use serde_json::{Value, json};

use crate::{
    client::Client,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const CACHE: &str = "redisstandalone/cache";

fn archived_cache(here: &Namespace) {
    here.apply(&manifest("RedisStandalone", "cache", &json!({"backup": here.backup_policy()})));
    here.wait(CACHE, "Ready");
    here.wait(CACHE, "Archiving");
}

fn set_quota(here: &Namespace, hard: Value) {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}});
    here.apply(&quota.to_string());
}

pub fn refused_and_foreign_jobs_hold_nothing_else_up(here: &Namespace) {
    let await_failure = |words: &str| {
        eventually(|| here.wait_for_reason(CACHE, "Verified", "VerifyFailed"), |message| message.contains(words))
    };
    // The namespace refuses its pod, so it never runs.
    here.kubectl("create job cache-restore --image=none");
    archived_cache(here);

    set_quota(here, json!({"count/jobs.batch": 1}));
    here.edit(CACHE, json!({"backup": {"verifySchedule": "*/10 * * * * *"}}));
    await_failure("exceeded quota");
    here.edit(CACHE, json!({"config": {"timeout": "900"}}));
    here.wait(CACHE, "Ready");
    assert_eq!(Client::new(here, "cache", 1).call("CONFIG GET timeout"), "timeout\n900");

    set_quota(here, json!({"limits.memory": "100Gi"}));
    await_failure("has no pod");
    here.kubectl("delete resourcequota q");
    here.wait(CACHE, "Verified");
}

pub fn a_restore_in_place_is_not_run_twice(here: &Namespace) {
    const UNDO: &str = "redisrestore/undo";
    archived_cache(here);
    let cache = json!({"kind": "RedisStandalone", "name": "cache"});
    let restore = manifest("RedisRestore", "undo", &json!({"source": cache, "into": cache, "overwrite": true}));
    // Its Job cannot end while it cannot write.
    Client::new(here, "cache", 1).call("CLIENT PAUSE 60000 WRITE");
    here.apply(&restore);
    eventually(|| here.wait_for_reason(UNDO, "Complete", "Running"), |message| message.starts_with("restoring into"));
    let jobs = here.kubectl("get jobs -o name");
    here.kubectl(&format!("delete {}", jobs.lines().find(|job| job.ends_with("-in")).unwrap()));
    assert!(here.wait_for_reason(UNDO, "Failed", "Failed").contains("its Job was deleted"));
}

pub fn a_restore_in_place_is_tried_again_and_names_its_conflicts(here: &Namespace) {
    archived_cache(here);
    let client = Client::new(here, "cache", 1);
    let replies = ["SET b 100", "GETDEL b", "INCRBYFLOAT b 5.5"].map(|command| client.call(command));
    assert_eq!(replies, ["OK", "100", "5.5"]);
    let find = || here.russet(&format!("log {CACHE} --key b")).unwrap();
    let log = eventually(find, |log| log.lines().count() == 3);
    let mistake = log.lines().nth(1).unwrap().split(' ').next().unwrap();
    let cache = json!({"kind": "RedisStandalone", "name": "cache"});
    let mut undo = json!({"source": cache, "into": cache, "overwrite": true, "skip": [mistake]});

    here.apply(&manifest("RedisRestore", "stopped", &undo));
    let refusal = here.wait_for_reason("redisrestore/stopped", "Failed", "Failed");
    println!("  {refusal}");
    assert!(refusal.split_whitespace().any(|word| word == "b") && refusal.ends_with("was not changed"), "{refusal}");
    here.wait(CACHE, "Ready");

    // While it is paused, the operator leaves its Service leading nowhere.
    here.kubectl(&format!("annotate {CACHE} russet.dev/paused=true"));
    here.wait_for_reason(CACHE, "Ready", "Paused");
    here.edit("service/cache", json!({"selector": {"russet.dev/name": "none"}}));
    undo["onConflict"] = json!("Earlier");
    here.apply(&manifest("RedisRestore", "chosen", &undo));
    let message = || here.wait_for_reason("redisrestore/chosen", "Complete", "Running");
    eventually(message, |message| message.ends_with("it is tried again"));
    here.kubectl(&format!("annotate {CACHE} russet.dev/paused-"));
    let result = here.wait_for_reason("redisrestore/chosen", "Complete", "Completed");
    assert!(result.contains("1 conflict (b)"), "{result}");
    assert_eq!(client.call("GET b"), "100");
    here.wait(CACHE, "Ready");
}

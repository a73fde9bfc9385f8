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
        // At rest, the operator would look at its Jobs again only after minutes.
        let look = || {
            here.kubectl(&format!("annotate --overwrite {CACHE} nudge={}", fastrand::u32(..)));
            here.wait_for_reason(CACHE, "Verified", "VerifyFailed")
        };
        eventually(look, |message| message.contains(words))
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

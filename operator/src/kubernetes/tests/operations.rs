//! Passes over backups and restores.

use russet_api::{AVAILABLE, COMPLETE, READY};
use serde_json::{Value, json};

use super::rig::{Rig, SHOP, assert_none};
use crate::kubernetes::{
    cache::Subject::{Backup, Restore},
    fixtures,
};

async fn archived_shop() -> Rig {
    let rig = Rig::with_shop(json!({"backup": {"destination": "s3://b"}})).await;
    rig.make_true(AVAILABLE);
    rig
}

fn shop() -> Value {
    json!({"kind": "RedisCluster", "name": "shop"})
}

#[tokio::test]
async fn a_backup_is_one_job_though_the_store_lacks_it_and_costs_nothing_once_it_has_ended() {
    let rig = archived_shop().await;
    rig.add(Backup, "nightly", json!({"source": shop()}));
    rig.api.hold_watches(&["jobs"]);
    rig.pass(Backup, "nightly").await;
    assert_none(&rig.pass(Backup, "nightly").await, "create jobs");

    rig.api.hold_watches(&[]);
    rig.end_job(&rig.names("jobs")[0], json!({"time": "T"}));
    rig.pass(Backup, "nightly").await;
    let status = rig.get("redisbackups", "nightly")["status"].take();
    assert_eq!([&status["phase"], &status["archive"], &status["time"]], ["Completed", "s3://b", "T"]);
    assert_none(&rig.pass(Backup, "nightly").await, "");
}

/// Runs the dry run of the restore `undo`, and gives the name that the Job which writes is to have.
async fn pin_undo(rig: &Rig) -> String {
    rig.add(Restore, "undo", json!({"source": shop(), "into": shop(), "overwrite": true}));
    rig.pass(Restore, "undo").await;
    let dry_run = rig.names("jobs").remove(0);
    rig.end_job(&dry_run, json!({"time": "T", "deploymentId": "1d"}));
    rig.catch_up().await;
    format!("{dry_run}-in")
}

#[tokio::test]
async fn a_restore_in_place_is_counted_before_it_runs_and_is_not_failed_for_a_job_that_the_store_lacks() {
    let rig = archived_shop().await;
    let job = pin_undo(&rig).await;
    rig.api.hold_watches(&["jobs"]);
    rig.pass(Restore, "undo").await;
    assert_eq!(rig.get("jobs", &job)["spec"]["suspend"], true);
    assert_eq!(rig.get("redisrestores", "undo")["status"]["attempts"], 1);

    rig.pass(Restore, "undo").await;
    assert_eq!(rig.get("jobs", &job)["spec"]["suspend"], false);
    assert_eq!(rig.get("redisrestores", "undo")["status"]["phase"], "Running");
    rig.pass(SHOP, "shop").await;
    assert_eq!(rig.condition("redisclusters", "shop", READY)["message"], "redisrestore/undo is writing the data");

    rig.end_job(&job, json!({"time": "T2", "keys": 2}));
    rig.pass(Restore, "undo").await;
    assert_eq!(rig.condition("redisrestores", "undo", COMPLETE)["message"], "restored 2 keys");
}

#[tokio::test]
async fn a_restore_in_place_whose_job_was_deleted_is_not_run_again_though_the_store_has_not_counted_it() {
    let rig = archived_shop().await;
    let job = pin_undo(&rig).await;
    rig.api.hold_watches(&["redisrestores"]);
    rig.pass(Restore, "undo").await;

    rig.delete("jobs", &job);
    assert_none(&rig.pass(Restore, "undo").await, "create jobs");
    let status = rig.get("redisrestores", "undo")["status"].take();
    assert_eq!([&status["phase"], &status["target"]], ["Failed", "Unknown"]);
}

#[tokio::test]
async fn a_deployment_is_made_once_from_a_spec_that_only_the_log_has_room_for() {
    let rig = Rig::new().await;
    rig.api.hold_watches(&["redisclusters"]);
    rig.add(Restore, "back", json!({"archive": "s3://b", "into": shop()}));
    rig.pass(Restore, "back").await;
    let kept = fixtures::shop(json!({"shards": 7, "auth": {"usersSecret": "users"}})).manifest();
    rig.api.set_pod_log(format!("{:#}", json!({"time": "T", "deploymentId": "1d", "spec": kept})));
    rig.end_job(&rig.names("jobs")[0], json!({"time": "T", "deploymentId": "1d", "spec": null, "truncated": true}));
    rig.pass(Restore, "back").await;
    let spec = rig.get("redisclusters", "shop")["spec"].take();
    assert_eq!(spec["shards"], 7);
    assert_eq!(spec["restoreFrom"], json!({"source": "s3://b", "deploymentId": "1d"}));

    assert_none(&rig.pass(Restore, "back").await, "create redisclusters");
    let message = rig.condition("redisrestores", "back", COMPLETE)["message"].take();
    assert_eq!(message, "starting; Secrets that you must supply: users (with users.acl)");
}

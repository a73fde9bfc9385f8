use serde_json::json;

use crate::{
    client::Client,
    namespace::{Namespace, S3_ENDPOINT, manifest},
    shell::eventually,
};

const CACHE: &str = "redisstandalone/cache";

pub fn a_mirror_has_its_own_health_and_restores_a_deleted_deployment(here: &Namespace) {
    let mirror = format!("{}-mirror", here.archive());
    let mut backup = here.backup_policy();
    backup["mirrors"] =
        json!([{"destination": mirror, "s3": {"endpoint": S3_ENDPOINT, "credentialsSecret": "far-keys"}}]);
    here.apply(&manifest("RedisStandalone", "cache", &json!({"backup": backup})));
    here.wait(CACHE, "Ready");
    here.wait(CACHE, "Archiving");
    assert!(here.wait_for_reason(CACHE, "Mirrored", "ArchiveFailing").starts_with(&mirror));
    Client::new(here, "cache", 1).write(0..1000);

    here.kubectl("create secret generic far-keys --from-literal=AWS_ACCESS_KEY_ID=e2e-access --from-literal=AWS_SECRET_ACCESS_KEY=e2e-secret");
    here.replace_pods("cache-0-0");
    here.wait(CACHE, "Mirrored");
    let has_usage =
        |status: &String| status.contains(" stored; about ") && status.contains("-mirror: restorable from 2");
    eventually(|| here.russet(&format!("status {CACHE}")).unwrap(), has_usage);
    here.edit(CACHE, json!({"backup": {"verifySchedule": "*/30 * * * * *"}}));
    eventually(|| here.wait_for_reason(CACHE, "Verified", "Restored"), |message| message.contains(&mirror));
    here.edit(CACHE, json!({"backup": {"verifySchedule": null}}));
    here.wait(CACHE, "Ready");

    Client::new(here, "cache", 1).write(1000..1100);
    here.kubectl(&format!("delete {CACHE}"));
    eventually(|| here.pods(), Vec::is_empty);
    here.kubectl("create serviceaccount archive");
    let store = format!("--s3-endpoint {S3_ENDPOINT} --s3-secret far-keys --service-account archive");
    here.russet(&format!("restore {mirror} {store} --bucket-as-of now --into redisstandalone/back")).unwrap();
    Client::new(here, "back", 1).expect(0..1100);
    assert_eq!(here.get("pod/back-0-0")["spec"]["serviceAccountName"], "archive");
    here.russet("backup redisstandalone/back --service-account default").unwrap();
    let accounts = here.kubectl("get jobs -o jsonpath={.items[*].spec.template.spec.serviceAccountName}");
    assert!(accounts.contains("archive") && accounts.contains("default"), "{accounts}");
}

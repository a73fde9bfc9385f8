use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    client::Client,
    namespace::{Namespace, S3_ENDPOINT, manifest},
};

pub fn a_flushed_cluster_is_restored_to_the_moment_before(here: &Namespace) {
    let example = include_str!("../../../examples/archived-cluster.yaml");
    let started = Instant::now();
    here.apply(&example.replace("http://minio:9000", S3_ENDPOINT).replace("s3://backups/shop", &here.archive()));
    here.wait("rediscluster/shop", "Ready");
    println!("  Ready {:.1?} after kubectl apply", started.elapsed());
    let shop = Client::new(here, "shop", 3);
    shop.check_cluster();
    shop.write(0..100_000);

    here.replace_pods("shop-1-0");
    here.wait("rediscluster/shop", "Ready");
    shop.expect(0..100_000);

    let backup: Value = serde_json::from_str(&here.russet("backup rediscluster/shop -o json").unwrap()).unwrap();
    assert_eq!(backup["archive"], here.archive());
    shop.write(100_000..105_000);
    let time = format!("{:.3}", jiff::Timestamp::now());
    for pod in &shop.primaries {
        assert_eq!(shop.at(pod).call("FLUSHALL"), "OK");
    }
    shop.expect(0..0);
    here.wait("rediscluster/shop", "Archiving");

    let started = Instant::now();
    let restored = here.russet(&format!("restore rediscluster/shop --time {time} --into rediscluster/copy")).unwrap();
    println!("  restored in {:.1?}", started.elapsed());
    assert!(restored.contains(&time), "{restored}");
    let copy = Client::new(here, "copy", 3);
    copy.expect(0..105_000);
    assert_eq!(copy.check_cluster().matches("1 additional replica").count(), 3);

    let refusal = here.russet("restore rediscluster/shop --into rediscluster/copy").unwrap_err();
    assert!(refusal.contains("never overwrites"), "{refusal}");
    let status = here.russet("status rediscluster/copy").unwrap();
    assert!(status.contains("6/6") && status.contains("5461-10922"), "{status}");
}

pub fn the_bucket_alone_restores_a_deleted_deployment(here: &Namespace) {
    let spec = json!({
        "shards": 2,
        "replicasPerShard": 0,
        "backup": here.backup_policy(),
        "persistence": {"whenDeleted": "Delete"},
        "config": {"slowlog-max-len": "77"},
    });
    here.apply(&manifest("RedisCluster", "shop", &spec));
    here.wait("rediscluster/shop", "Ready");
    here.wait("rediscluster/shop", "Archiving");
    Client::new(here, "shop", 2).write(0..1000);
    here.kubectl("delete rediscluster/shop");
    here.kubectl("wait --for=delete pods,pvc --all --timeout=90s");

    let restore = format!("restore {} --s3-endpoint {S3_ENDPOINT} --s3-secret s3-keys", here.archive());
    let refusal = here.russet(&format!("{restore} --time 2020-01-01T00:00:00Z --into rediscluster/early")).unwrap_err();
    assert!(refusal.contains("nearest restorable times"), "{refusal}");
    assert_eq!(here.get("redisclusters")["items"], json!([]));

    here.russet(&format!("{restore} --into rediscluster/shop")).unwrap();
    let shop = Client::new(here, "shop", 2);
    shop.expect(0..1000);
    assert_eq!(shop.call("CONFIG GET slowlog-max-len"), "slowlog-max-len\n77");

    let from = json!({"source": here.archive(), "s3": here.backup_policy()["s3"]});
    here.apply(&manifest("RedisStandalone", "one", &json!({"restoreFrom": from})));
    here.wait("redisstandalone/one", "Ready");
    let one = Client::new(here, "one", 1);
    one.write(1000..1100);
    here.replace_pods("one-0-0");
    one.expect(0..1100);
}

//! A versioned bucket, read as it was.

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use testkit::{MINIO, REDIS};

use crate::{
    managed::moment,
    rig::{RUSSET, Server, Store, Workload},
};

#[test]
fn an_archive_that_was_deleted_or_overwritten_is_restored_as_it_was_before() {
    require!(REDIS, MINIO);
    let store = Store::start(MINIO).unwrap();
    store.keep_versions();
    let (archive, servers) = (store.archive("shop"), [Server::start(RUSSET, "")]);
    let mut archiver = archive.follow(&servers[0], "--deployment-id shop");
    let mut workload = Workload::new(21);
    workload.write(&servers[0], 300);
    let (time, earlier) = moment(&servers);
    workload.write(&servers[0], 300);
    archiver.stop();
    // These put the log's own names past the first page of versions.
    let log = "shop/v1/shop/shards/0/log/";
    (0..1001).for_each(|number| store.put(&format!("{log}{}", time.0 - 20_000 + number / 400), b"stray"));

    sleep(Duration::from_millis(1100));
    let before = Time::now();
    sleep(Duration::from_millis(1100));
    for key in store.objects("shop/") {
        if key.contains("/snapshots/") {
            store.put(&key, b"ransom");
        }
        store.delete(&key);
    }
    archive.refuses("restore ARCHIVE --dry-run", "give --bucket-as-of");
    archive.run(&format!("backup {} --to ARCHIVE --deployment-id later", servers[0].url()));

    assert_eq!(archive.restore(&format!("--bucket-as-of {before}")), servers[0].contents());
    assert_eq!(archive.restore(&format!("--bucket-as-of {before} --time {time}")), earlier);
    let listed = archive.run(&format!("backup list ARCHIVE --bucket-as-of {before}"));
    let [history] = &listed["histories"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!(history["deploymentId"], "shop");
    archive.run(&format!("backup verify ARCHIVE --all --bucket-as-of {before}"));
    archive.refuses(&format!("backup prune ARCHIVE --keep-backups 1 --bucket-as-of {before}"), "cannot be changed");
    archive.refuses(&format!("backup list ./folder --bucket-as-of {before}"), "only a versioned bucket");
}

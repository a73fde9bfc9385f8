//! Damage is named, and never restored.

use russet_archive::Time;
use testkit::REDIS;

use crate::rig::{Server, Store, Workload};

pub fn a_flipped_byte_a_cut_object_and_a_missing_one_are_each_named(store: &Store) {
    let (archive, server, mut workload) = (store.archive("sound"), Server::start(REDIS, ""), Workload::new(8));
    workload.write(&server, 2000);
    let mut archiver = archive.follow(&server, "--deployment-id shop");
    for _ in 0..2 {
        workload.write(&server, 2000);
        archive.await_time(Time::now());
    }
    workload.write(&server, 1);
    archiver.stop();

    // A copy is damaged, as an upload that timed out and was sent again may still land, and mend the original.
    for key in store.objects("sound/") {
        store.put(&key.replacen("sound/", "damage/", 1), &store.get(&key));
    }
    let archive = store.archive("damage");
    let first = |folder: &str| store.objects(&format!("damage/v1/shop/{folder}")).remove(0);
    let log = store.objects("damage/v1/shop/shards/0/log/");
    let segment = log[..log.len() - 1].iter().max_by_key(|key| store.get(key).len()).unwrap();
    let (snapshot, manifest, restore) =
        (&first("shards/0/snapshots/"), &first("manifests/"), "restore ARCHIVE --to-rdb out");
    for key in [snapshot, segment, manifest] {
        let sound = store.get(key);
        let mut flipped = sound.clone();
        flipped[sound.len() / 2] ^= 4;
        for (damaged, command) in
            [(&flipped[..], restore), (&sound[..sound.len() - 20], restore), (&flipped, "backup verify ARCHIVE --all")]
        {
            store.put(key, damaged);
            archive.refuses(command, &format!("{key} is damaged"));
        }
        store.delete(key);
        match key {
            _ if key == snapshot => archive.refuses(restore, &format!("{key} is missing")),
            _ if key == manifest => archive.refuses(restore, "no snapshot"),
            _ if *key == log[0] => archive.refuses(restore, "no snapshot of shard 0 leads to the end of its log"),
            _ => archive.refuses(restore, "are missing, between"),
        };
        store.put(key, &sound);
    }
    assert_eq!(std::fs::read_dir(archive.path("out")).unwrap().count(), 0);
    assert_eq!(archive.restore(""), server.contents());
}

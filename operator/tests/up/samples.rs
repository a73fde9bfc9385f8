//! Each folder in samples/ is a deployment as a release left it: its identity, its nodes' state and its data.

use std::{fs, process::Command};

use serde_json::json;

use crate::{CLUSTER, rig::Up};

/// The nodes' state names their ports.
const PORT: u16 = 10_290;

#[test]
fn what_each_release_left_starts_with_its_roles_slots_and_keys() {
    let samples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/up/samples")).unwrap();
    for sample in samples.map(|entry| entry.unwrap().path()) {
        let mut up = Up::new(CLUSTER, json!({"shards": 2}));
        let home = up.folder.path().join(".russet/deployments");
        fs::create_dir_all(&home).unwrap();
        assert!(Command::new("cp").arg("-R").arg(&sample).arg(home.join("shop")).status().unwrap().success());
        up.port = PORT;
        up.start();
        assert!(up.url.contains(":sample@"), "{}", up.url);
        // Shard 1 had failed over.
        assert_eq!([0, 3].map(|node| up.info(node, "slots")), ["0-8191", "8192-16383"]);
        assert_eq!([0, 1, 2, 3].map(|node| up.info(node, "is_primary")), ["1", "0", "0", "1"]);
        up.expect(20);
    }
}

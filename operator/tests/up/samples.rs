//! Each folder in samples/ is a deployment as a release left it: its identity, its nodes' state and its data.
//!
//! `SAMPLE=VERSION cargo test -p russet --test up samples -- --ignored` adds that of a new release.

use std::{fs, process::Command};

use serde_json::json;
use testkit::eventually;

use crate::{CLUSTER, rig::Up};

/// The nodes' state names their ports.
const PORT: u16 = 10_290;
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/up/samples");

#[test]
fn what_each_release_left_starts_with_its_roles_slots_and_keys() {
    let samples = fs::read_dir(SAMPLES).unwrap();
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
        // The next needs the same ports.
        up.process().stop();
    }
}

#[test]
#[ignore = "it writes to the source tree"]
fn add_this_releases_sample() {
    let sample = format!("{SAMPLES}/{}", std::env::var("SAMPLE").expect("SAMPLE names the release"));
    assert!(!fs::exists(&sample).unwrap(), "this version has no sample yet");
    let mut up = Up::new(CLUSTER, json!({"shards": 2}));
    let home = up.folder.path().join(".russet/deployments/shop");
    fs::create_dir_all(&home).unwrap();
    fs::write(home.join("password"), "sample").unwrap();
    up.port = PORT;
    up.start();
    up.write(0..10);
    assert_eq!(up.ask(3, "CLUSTER FAILOVER"), "OK");
    eventually("shard 1 has failed over", || up.primaries() == [0, 3]);
    up.write(10..20);
    up.process().stop();
    assert!(Command::new("cp").arg("-R").arg(&home).arg(&sample).status().unwrap().success());
    let needless = "( -name *.log -o -name *.reserve -o -name lock ) -delete";
    assert!(Command::new("find").arg(&sample).args(needless.split(' ')).status().unwrap().success());
    fs::write(format!("{sample}/.gitattributes"), "* binary\n").unwrap();
}

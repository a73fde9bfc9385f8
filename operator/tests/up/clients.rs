use std::process::Command;

use serde_json::{Value, json};
use testkit::{REDIS_PY, eventually};

use crate::{CLUSTER, RUSSET, rig::Up};

fn example() -> Up {
    let mut up = Up::new(CLUSTER, json!({}));
    up.write_manifest(include_str!("../../../examples/cluster.yaml"));
    up.start();
    up
}

#[track_caller]
fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn redis_cli_follows_redirections_and_finds_no_fault_in_the_example() {
    require!("redis-cli");
    let up = example();
    let cli = |line: &str| output("redis-cli", &[&["-u", &up.url], &line.split(' ').collect::<Vec<_>>()[..]].concat());
    let report = cli(&format!("--cluster check 127.0.0.1:{}", up.port));
    assert!(report.contains("All nodes agree") && report.contains("All 16384 slots covered"), "{report}");
    assert_eq!(report.matches("1 additional replica").count(), 3, "{report}");
    for key in ["a", "b", "c"] {
        assert_eq!([cli(&format!("-c SET {key} {key}1")), cli(&format!("-c GET {key}"))], ["OK", &format!("{key}1")]);
    }
    assert_eq!([0, 1, 2].map(|node| up.ask(node, "DBSIZE")), ["1"; 3]);
}

#[test]
fn redis_py_uses_the_example_as_a_cluster() {
    require!(REDIS_PY);
    const SCRIPT: &str = "
import sys, redis
for protocol in (2, 3):
    cluster = redis.RedisCluster.from_url(sys.argv[1], protocol=protocol)
    assert (len(cluster.get_primaries()), len(cluster.get_replicas())) == (3, 3)
    pipeline = cluster.pipeline()
    for number in range(1000):
        pipeline.set(f'key:{number}', number)
    assert all(pipeline.execute())
    assert cluster.mget_nonatomic(['key:1', 'key:2', 'key:3']) == [b'1', b'2', b'3']
    assert len(set(cluster.scan_iter())) == 1000
";
    let up = example();
    output("python3", &["-c", SCRIPT, &up.url]);
    up.expect(1000);
}

#[test]
fn status_shows_each_nodes_role_and_keys() {
    let up = example();
    up.write(0..300);
    let nodes = || serde_json::from_str::<Vec<Value>>(&output(RUSSET, &["status", &up.url, "-o", "json"])).unwrap();
    eventually("replicas have every key", || nodes().iter().map(|it| it["keys"].as_u64().unwrap()).sum::<u64>() == 600);
    let nodes = nodes();
    assert_eq!(
        nodes.iter().map(|node| node["role"].as_str().unwrap()).collect::<Vec<_>>(),
        ["primary", "replica"].repeat(3)
    );
    assert_eq!((&nodes[2]["slots"], nodes[3]["lagBytes"].is_u64()), (&json!("5461-10922"), true));
}

//! The examples and the README, changed only where they name a registry, a bucket, a host or a time.

use std::{fs, path::Path};

use serde_json::json;
use tempfile::TempDir;

use crate::{
    client::Client,
    faults::Undo,
    kind::with_local_images,
    namespace::{Namespace, S3_ENDPOINT},
    shell::{attempt, eventually, run},
};

fn examples() -> impl Iterator<Item = String> {
    let names = fs::read_dir("examples").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".yaml"))
}

fn example(here: &Namespace, file: &str) -> String {
    let (text, now) = (fs::read_to_string(Path::new("examples").join(file)).unwrap(), jiff::Timestamp::now());
    text.replace("http://minio:9000", S3_ENDPOINT)
        .replace("s3://backups/shop", &here.archive())
        .replace("2026-12-25T10:15:30.250Z", &format!("{now:.3}"))
        .replace("redis.example.com", &here.kubectl("-n tools get pod client -o jsonpath={.status.podIP}"))
}

pub fn every_example_runs(here: &Namespace) {
    let mut left: Vec<_> = examples().collect();
    let mut apply = |file: &str, objects: &str, condition: &str| {
        left.retain(|name| name != file);
        here.apply(&example(here, file));
        here.wait(objects, condition);
    };
    apply("standalone.yaml", "redisstandalone/cache", "Ready");
    apply("sentinel.yaml", "redissentinel/queue", "Ready");
    here.kubectl("delete redisstandalone/cache redissentinel/queue");

    let stock = |line: &str| attempt(&mut here.kind.command(&format!("kubectl -n tools exec client -- {line}")), "");
    stock("redis-server --daemonize yes --dir /tmp --requirepass old --repl-diskless-sync-delay 0").unwrap();
    let _stop = Undo(|| _ = stock("redis-cli -a old SHUTDOWN NOSAVE"));
    eventually(|| stock("redis-cli -a old SET moved 1"), |reply| reply.as_deref() == Ok("OK")).ok();
    here.kubectl("create secret generic old-redis --from-literal=password=old");
    apply("moving-in.yaml", "redissentinel/sessions", "Following");
    here.edit("redissentinel/sessions", json!({"replicaOf": null}));
    here.wait("redissentinel/sessions", "Ready");
    let sessions = Client::new(here, "sessions", 1);
    eventually(|| sessions.call("INCR moved"), |reply| reply == "2");
    here.kubectl("delete redissentinel/sessions");

    apply("cluster.yaml", "rediscluster/shop", "Ready");
    Client::new(here, "shop", 3).write(0..1000);
    apply("archived-cluster.yaml", "rediscluster/shop", "Ready");
    here.wait("rediscluster/shop", "Archiving");
    apply("backup-and-restore.yaml", "redisbackup/before-migration redisrestore/undo-migration", "Complete");
    Client::new(here, "shop-copy", 3).expect(0..1000);
    here.kubectl("delete rediscluster/shop-copy");
    apply("restored-cluster.yaml", "rediscluster/shop-wider", "Ready");
    Client::new(here, "shop-wider", 5).expect(0..1000);
    assert!(left.is_empty(), "nothing runs {left:?}");
}

/// It runs on the cluster that is there, in place of the one that the README makes.
pub fn the_readme_s_commands_work(here: &Namespace) {
    let (readme, folder) = (fs::read_to_string("README.md").unwrap(), TempDir::new().unwrap());
    for file in ["minio.yaml", "client.yaml"] {
        let text = fs::read_to_string(Path::new("examples/kind").join(file)).unwrap();
        fs::write(folder.path().join(file), with_local_images(&text)).unwrap();
    }
    let section = readme.split("\n## ").find(|section| section.starts_with("Run it on Kubernetes")).unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let script = (blocks.collect::<String>())
        .replace("kind create cluster --config e2e/kind.yaml\n", "")
        .replace("examples/kind", &folder.path().display().to_string())
        .replace("\nrusset ", "\ndist/usr/local/bin/russet ");

    here.kind.uninstall();
    here.kubectl("delete secret s3-keys");
    let enter = |name: &str| run(here.kind.command("kubectl config set-context --current --namespace").arg(name), "");
    enter(&here.name);
    let _undo = Undo(|| {
        enter("default");
        here.kind.install_this_build();
    });
    let printed = run(here.kind.command("bash -euo pipefail -c").arg(&script), "");
    // A comment after a command gives what it prints.
    let shown: Vec<_> = script.lines().filter_map(|line| Some(line.split_once("  # ")?.1)).collect();
    let mut lines = printed.lines();
    assert!(!shown.is_empty() && shown.iter().all(|shown| lines.any(|line| line == *shown)), "{printed}");
    assert_eq!(Client::new(here, "shop-copy", 3).call("GET greeting"), "hello");
}

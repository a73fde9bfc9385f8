//! Input is understood or refused, never misread.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    time::{Duration, SystemTime},
};

use russet_archive::Time;
use testkit::{REDIS, REDIS_6, eventually};

use crate::{
    rig::{Archive, RUSSET, Server, Workload, contents},
    stock_cluster::cluster_with,
};

fn save_as(server: &Server, archive: &Archive, name: &str) {
    let directory = server.run("SAVE;CONFIG GET dir").field("dir").unwrap().as_str().unwrap().to_string();
    fs::create_dir_all(&archive.location).unwrap();
    fs::copy(format!("{directory}/dump.rdb"), format!("{}/{name}", archive.location)).unwrap();
}

#[test]
fn what_is_ambiguous_or_nearly_an_address_is_refused() {
    let mut archive = Archive::in_directory();
    archive.refuses("backup prune ARCHIVE --retention 6M", "months or minutes");
    for place in ["s3:/backups/shop", "s3:backups", "s3//backups", "minio:9000/backups", "gs://backups", "~/backups"] {
        archive.refuses(&format!("backup list {place}"), "an archive is s3://bucket/prefix or a directory");
    }
    // Each is refused before any request, and the profile names this machine in case it were not.
    archive.location = "s3://backups".into();
    fs::write(archive.path("config"), "[default]\nendpoint_url = http://127.0.0.1:9\n").unwrap();
    for endpoint in ["127.0.0.1:9", "http:/127.0.0.1:9", " http://127.0.0.1:9"] {
        let mut command = archive.command("backup list ARCHIVE");
        command.env("AWS_ENDPOINT_URL", endpoint).env("AWS_CONFIG_FILE", "config");
        assert!(
            String::from_utf8_lossy(&command.output().unwrap().stderr).contains("is not an http:// or https:// URL")
        );
    }
}

#[test]
fn a_password_in_the_wrong_argument_is_masked() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    for line in [
        "restore ARCHIVE URL --dry-run",
        "restore ARCHIVE --time URL --dry-run",
        "restore ARCHIVE --skip URL --dry-run",
        "restore ARCHIVE --backup URL --dry-run",
        "restore ARCHIVE --deployment-id URL --dry-run",
        "restore ARCHIVE --into redis://127.0.0.1:9 --password-file URL",
        "backup prune ARCHIVE --retention=URL",
        "up URL --check",
        "URL",
    ] {
        let line = line.replace("URL", "redis://ann:hunter2@127.0.0.1:9");
        assert!(!archive.refuses(&line, "ann:***@").contains("hunter2"), "{line}");
    }
}

#[test]
fn files_are_merged_only_when_they_make_up_exactly_one_cluster() {
    require!(REDIS);
    for program in [RUSSET, REDIS] {
        for (monday, tuesday) in [("MSET a 1 b 1", "DEL b"), ("SET a 1", "FLUSHALL;SET b 2")] {
            let (archive, server) = (Archive::in_directory(), Server::start(program, ""));
            for (name, commands) in [("mon.rdb", monday), ("tue.rdb", tuesday)] {
                server.run(commands);
                save_as(&server, &archive, name);
            }
            archive.refuses("restore ARCHIVE --dry-run", "do not make up exactly one cluster");
        }
    }
    let (mut archive, nodes) = (Archive::in_directory(), cluster_with(3, ""));
    Workload::new(50).write_to_cluster(&nodes, 100);
    for (node, name) in nodes.iter().zip(["a.rdb", "b.rdb", "c.rdb"]) {
        node.send(&Vec::from_iter((0..600).map(|key| vec!["SET".into(), format!("key{key}"), "1".into()]))).unwrap();
        save_as(node, &archive, name);
    }
    assert_eq!(archive.restore(""), contents(&nodes));
    archive.run("restore ARCHIVE --to-rdb exported");
    fs::remove_file(archive.path("archive/b.rdb")).unwrap();
    archive.refuses("restore ARCHIVE --dry-run", "so a shard is missing");
    archive.location = archive.path("exported").display().to_string();
    assert_eq!(archive.restore(""), contents(&nodes));
}

#[test]
fn an_old_aof_beside_a_newer_rdb_is_a_stop_that_names_both() {
    let archive = Archive::in_directory();
    fs::create_dir(&archive.location).unwrap();
    let mut server = Server::start(RUSSET, &format!("--appendonly yes --dir {}", archive.location));
    server.run("SET a old;SAVE");
    server.stop();
    for file in fs::read_dir(archive.path("archive/appendonlydir")).unwrap() {
        let file = fs::File::open(file.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
    }
    let refusal = archive.refuses("restore ARCHIVE --dry-run", "dump.rdb may be newer than the AOF");
    assert!(refusal.contains("appendonlydir"));
    ["dump.rdb", "appendonlydir"].iter().for_each(|name| _ = archive.run(&format!("restore ARCHIVE/{name} --dry-run")));
}

#[test]
fn exports_are_private_and_inspect_sees_the_latest_state_or_a_named_time() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    let mut archiver = archive.follow(&server, "");
    server.run("SET first 1");
    let (early, _) = crate::managed::moment(std::slice::from_ref(&server));
    server.run(&(0..200).map(|key| format!("SET key{key} 1;")).collect::<String>());
    archiver.stop();
    let keys = |options: &str| archive.run(&format!("inspect ARCHIVE {options}"))["total"]["keys"].clone();
    assert_eq!([keys(""), keys(&format!("--time {early}"))], [201, 1]);

    let output = archive.command(&format!("restore ARCHIVE --time {early} --to-rdb out")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("Restored 1 key of"));
    archive.run("restore ARCHIVE --to-aof out");
    let mode = |name: &str| fs::metadata(archive.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("out/dump.rdb"), mode("out/appendonlydir")], [0o600, 0o700]);
}

#[test]
fn the_scripts_in_redis_6s_log_are_applied() {
    require!(REDIS, REDIS_6);
    for options in ["", "--lua-replicate-commands no"] {
        let (archive, server) = (Archive::in_directory(), Server::start(REDIS_6, options));
        let mut archiver = archive.follow(&server, "");
        let hash = server.text("SCRIPT LOAD return(redis.call('INCR',KEYS[1]))");
        server.run(&format!("EVALSHA {hash} 1 n;EVALSHA {hash} 1 n;SCRIPT FLUSH"));
        eventually("it is archived", || {
            archive.windows().last().is_some_and(|(_, to)| *to > Time::now().minus(Duration::from_secs(1)))
        });
        archiver.stop();
        let target = Server::start(RUSSET, "");
        archive.run(&format!("restore ARCHIVE --into {}", target.url()));
        assert_eq!(target.text("GET n"), "2", "{options}");
    }
}

#[test]
fn a_modules_own_data_is_left_out_only_when_asked() {
    let archive = Archive::in_directory();
    let module = b"\xf7\x81\x7e\xdf\xe2\x9d\xd7\xb1\xd0\x00\x02\x02\x05\x05index\x00";
    let key_and_end = b"\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0";
    fs::write(archive.path("own.rdb"), [&b"REDIS0009"[..], module, key_and_end].concat()).unwrap();
    archive.refuses("restore own.rdb --to-rdb out", "`russet restore --drop-module-data`");
    assert_eq!(archive.run("restore own.rdb --to-rdb out --drop-module-data")["keys"], 1);
}

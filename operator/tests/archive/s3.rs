//! MinIO as the store.

use std::fs;

use futures::{StreamExt, stream};
use russet_archive::Time;

use crate::{
    rig::{KEY, Minio, REDIS, Relay, SECRET, Server, Workload, eventually, require},
    stock::moment,
};

/// Writes values that do not compress.
fn write_noise(server: &Server, prefix: &str, mebibytes: usize) {
    let mut random = fastrand::Rng::with_seed(9);
    for index in 0..mebibytes {
        let value: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
        server.run(&format!("SET {prefix}{index} {value}"));
    }
}

#[test]
fn a_snapshot_of_several_parts_and_its_log_come_back() {
    require!(REDIS, "minio");
    let (minio, server, mut workload) = (Minio::start(), Server::start(REDIS, ""), Workload::new(10));
    let (archive, neighbour) = (minio.archive("backups/shop"), minio.archive("backups/shop2/"));
    neighbour.run(&format!("backup {} --to ARCHIVE", server.url()));
    write_noise(&server, "noise", 14);
    let mut archiver = archive.follow(&server, "");
    workload.write(&server, 1000);
    let expected = moment(server.contents());
    server.run("FLUSHALL");
    archiver.stop();
    assert!(archive.restore(&format!("--time {}", expected.0)) == expected.1);
    assert_eq!(neighbour.restore("").len(), 0);
    minio.archive("absent/shop").refuses(&format!("archive {} --to ARCHIVE", server.url()), "NoSuchBucket");
}

#[test]
fn the_log_waits_out_an_outage_and_past_the_spools_limit_leaves_a_hole() {
    require!(REDIS, "minio");
    let (mut minio, server, mut workload) = (Minio::start(), Server::start(REDIS, ""), Workload::new(11));
    let archive = minio.archive("backups");
    let _archiver = archive.follow(&server, "--spool-mib 1");
    let mut moments = Vec::new();

    minio.process.kill();
    eventually("an upload fails", || archive.log().contains("uploads are tried again"));
    for _ in 0..2 {
        workload.write(&server, 500);
        moments.push(moment(server.contents()));
        server.run("CLIENT KILL TYPE replica");
    }
    minio.restart();
    archive.await_time(Time::now());
    assert_eq!(server.info("sync_full"), "1");

    minio.process.kill();
    eventually("the spool fills", || {
        write_noise(&server, "noise", 1);
        archive.log().contains("the spool is full")
    });
    write_noise(&server, "noise", 3);
    server.run("DEL noise0 noise1 noise2");
    let (lost, _) = moment(server.contents());
    minio.restart();
    archive.await_time(Time::now());
    moments.push(moment(server.contents()));
    archive.check(&moments);
    archive.refuses(&format!("restore ARCHIVE --time {lost} --dry-run"), "hole");
}

#[test]
fn requests_are_plain_and_a_broken_download_goes_on() {
    require!(REDIS, "minio");
    let (minio, server) = (Minio::start(), Server::start(REDIS, ""));
    let (mut archive, relay) = (minio.archive("backups"), Relay::start(minio.port, 300_000));
    archive.endpoint = format!("http://{}", relay.address);
    write_noise(&server, "noise", 2);
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    assert!(archive.restore("") == server.contents());
    assert!(relay.has_carried("range: bytes="));
    // Many stores refuse these.
    assert!(!["x-amz-checksum", "aws-chunked", "transfer-encoding"].iter().any(|text| relay.has_carried(text)));
}

#[test]
fn an_interrupted_backup_leaves_nothing() {
    require!(REDIS, "minio");
    // The snapshot stalls at each key, long after its first part has gone.
    let (minio, server) = (Minio::start(), Server::start(REDIS, "--rdb-key-save-delay 300000"));
    let (mut archive, relay) = (minio.archive("backups"), Relay::start(minio.port, u64::MAX));
    archive.endpoint = format!("http://{}", relay.address);
    write_noise(&server, "noise", 40);
    let mut backup = archive.spawn(&format!("backup {} --to ARCHIVE", server.url()));
    let uploads = || {
        let listed = minio.with_client(async |client| client.list_multipart_uploads().bucket("backups").send().await);
        listed.unwrap().uploads().len()
    };
    eventually("a part is sent", || relay.has_carried("partNumber=1"));
    assert_eq!(uploads(), 1);
    backup.signal(rustix::process::Signal::INT);
    eventually("it gives up", || archive.log().contains("interrupted"));
    backup.kill();
    assert_eq!((uploads(), archive.windows()), (0, vec![]));
}

#[test]
fn keys_in_files_can_come_late_and_change() {
    require!(REDIS, "minio");
    let (minio, server) = (Minio::start(), Server::start(REDIS, ""));
    let archive = minio.archive("backups");
    let mut agent = archive.command(&format!("agent {} --to ARCHIVE", server.url()));
    let _agent = archive.spawn_command(agent.env("RUSSET_S3_KEYS", archive.scratch.path()));
    eventually("the missing file is named", || archive.log().contains("/AWS_ACCESS_KEY_ID"));
    fs::write(archive.path("AWS_SECRET_ACCESS_KEY"), "revoked").unwrap();
    fs::write(archive.path("AWS_ACCESS_KEY_ID"), KEY).unwrap();
    eventually("the store refuses the keys", || archive.log().contains("SignatureDoesNotMatch"));
    fs::write(archive.path("AWS_SECRET_ACCESS_KEY"), format!("{SECRET}\n")).unwrap();
    archive.await_time(Time::now());
}

#[test]
fn every_page_of_a_listing_is_read() {
    require!(REDIS, "minio");
    let (minio, server) = (Minio::start(), Server::start(REDIS, ""));
    let archive = minio.archive("backups");
    archive.run(&format!("backup {} --to ARCHIVE --deployment-id shop", server.url()));
    let (start, id) = (archive.windows()[0].0, server.info("master_replid"));
    let keys = (0..2500).map(|n| {
        let (time, offset) = (start.0 + 1 + n, n * 10);
        format!("v1/shop/shards/0/log/{time}-{time}-{id}-{offset}-{}.log.zst", offset + 10)
    });
    minio.with_client(async |client| {
        let put = async |key| _ = client.put_object().bucket("backups").key(key).send().await.unwrap();
        stream::iter(keys).for_each_concurrent(16, put).await;
    });
    assert_eq!(archive.windows(), [(start, Time(start.0 + 2499))]);
}

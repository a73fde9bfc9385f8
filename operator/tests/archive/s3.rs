//! What must hold on every S3 store. The checks share one store and mostly wait, so they run side by side.

use std::{fs, process::Stdio, thread};

use russet_archive::Time;
use testkit::{KMS_KEY, MINIO, Process, REDIS, SEAWEEDFS, eventually, free_port, minio};

use crate::{
    damage,
    rig::{Archive, Fault, RUSSET, Server, Store, Workload, agent_status},
    scenarios,
    stock::moment,
};

macro_rules! named {
    ($($check:path),* $(,)?) => { [$((stringify!($check), $check as fn(&Store))),*] };
}

fn check_all_on(program: &str) {
    require!(REDIS);
    let Some(store) = &Store::start(program) else { return };
    let checks = named![
        scenarios::a_key_that_was_made_persistent_outlives_its_old_expiry,
        scenarios::idle_times_are_restorable_and_others_are_refused_with_the_range,
        scenarios::a_history_goes_on_with_its_volume_and_a_new_one_is_never_taken_for_the_latest,
        scenarios::a_promoted_replica_fills_in_what_stalled_uploads_lost,
        scenarios::a_cut_off_primary_is_never_chosen_after_the_promotion,
        scenarios::pruning_that_is_killed_leaves_every_retained_moment,
        scenarios::every_page_of_a_listing_is_read,
        scenarios::uploads_resume_after_keys_expire_and_the_lag_shows,
        damage::a_flipped_byte_a_cut_object_and_a_missing_one_are_each_named,
        a_snapshot_of_several_parts_passes_a_strict_store_and_a_broken_download_goes_on,
        the_log_waits_out_an_outage_and_past_the_spools_limit_leaves_a_hole,
        an_interrupted_backup_leaves_nothing,
    ];
    let failed: Vec<_> = thread::scope(|scope| {
        let start = |(name, check): (&'static str, fn(&Store))| {
            (name, thread::Builder::new().name(name.into()).spawn_scoped(scope, move || check(store)).unwrap())
        };
        checks.map(start).into_iter().filter_map(|(name, running)| running.join().is_err().then_some(name)).collect()
    });
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn every_scenario_holds_on_minio() {
    check_all_on(MINIO);
}

#[test]
fn every_scenario_holds_on_seaweedfs() {
    check_all_on(SEAWEEDFS);
}

#[test]
fn a_store_with_a_private_authority_is_trusted_only_with_its_certificate() {
    require!(MINIO);
    let (mut archive, port) = (Archive::in_directory(), free_port());
    (archive.location, archive.endpoint) = ("s3://backups".into(), format!("https://127.0.0.1:{port}"));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    ["certs", "data/backups"].into_iter().for_each(|folder| fs::create_dir_all(archive.path(folder)).unwrap());
    fs::write(archive.path("certs/public.crt"), identity.cert.pem()).unwrap();
    fs::write(archive.path("certs/private.key"), identity.signing_key.serialize_pem()).unwrap();
    let _store = Process::start(minio(port).current_dir(&archive.scratch).stdout(Stdio::null()).stderr(Stdio::null()));
    let list = || archive.command("backup list ARCHIVE").env("SSL_CERT_FILE", "certs/public.crt").output().unwrap();
    eventually("the store is trusted", || list().status.success());
    archive.refuses("backup list ARCHIVE", "invalid peer certificate");
}

#[test]
fn a_bucket_with_object_lock_is_archived_to_and_nothing_in_it_is_hidden() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    let (archive, server, port) = (store.locked_archive(), Server::start(RUSSET, ""), free_port());
    write_noise(&server, 14);
    let options = format!("--retention 1s --status-address 127.0.0.1:{port}");
    let mut agent = archive.spawn(&format!("agent {} --to ARCHIVE {options}", server.url()));
    let backups = || archive.run("backup list ARCHIVE")["histories"][0]["backups"].as_array().map_or(0, Vec::len);
    eventually("backups pass their retention", || backups() >= 3);
    eventually("it is healthy", || {
        let status = agent_status(port);
        status["restorableFrom"].is_string() && status["error"].is_null() && status["upkeepError"].is_null()
    });
    agent.stop();
    assert_eq!(archive.run("backup prune ARCHIVE --keep-backups 1")["snapshots"], 0);
    assert_eq!(store.delete_markers(), 0);
    assert!(archive.restore("") == server.contents());
}

#[test]
fn the_store_is_asked_for_a_kms_key_and_for_the_class_of_snapshots() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    let (archive, server) = (store.archive("kms"), Server::start(RUSSET, ""));
    let back_up = |class: &str| {
        let mut backup = archive.command(&format!("backup {} --to ARCHIVE", server.url()));
        backup.envs([("RUSSET_S3_KMS_KEY", KMS_KEY), ("RUSSET_S3_SNAPSHOT_CLASS", class)]).output().unwrap()
    };
    assert!(back_up("REDUCED_REDUNDANCY").status.success());
    write_noise(&server, 14);
    assert!(back_up("reduced_redundancy").status.success());
    assert!(String::from_utf8_lossy(&back_up("GLACIER").stderr).contains("a restore could not read"));
    let keys = store.objects("kms/");
    assert_eq!(keys.len(), 4);
    for key in keys {
        let head = store.head(&key);
        assert!(head.ssekms_key_id().is_some_and(|id| id.ends_with(KMS_KEY)), "{key}");
        let class = head.storage_class().map(|class| class.as_str());
        assert_eq!(class == Some("REDUCED_REDUNDANCY"), key.contains("/snapshots/"), "{key}");
    }
    assert!(archive.restore("") == server.contents());
}

/// Writes values that do not compress.
fn write_noise(server: &Server, mebibytes: usize) {
    let mut random = fastrand::Rng::with_seed(9);
    let block: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    (0..mebibytes)
        .for_each(|index| _ = server.run(&format!("SET noise{index} {}{}", &block[index..], &block[..index])));
}

fn a_snapshot_of_several_parts_passes_a_strict_store_and_a_broken_download_goes_on(store: &Store) {
    let ((archive, relay), server) =
        (store.relayed_archive("strict", 3_000_000), Server::start(REDIS, "--rdbcompression no"));
    write_noise(&server, 14);
    archive.run(&format!("backup {} --to ARCHIVE --id large", server.url()));
    assert!(archive.restore("") == server.contents());
    assert!(relay.has_carried("partNumber=2") && relay.has_carried("range: bytes="));
    server.run("FLUSHALL");
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    assert_eq!(archive.run("backup prune ARCHIVE --keep-backups 1")["snapshots"], 1);
    assert_eq!(store.objects("strict/").len(), 2);
}

fn the_log_waits_out_an_outage_and_past_the_spools_limit_leaves_a_hole(store: &Store) {
    let ((archive, relay), server) = (store.relayed_archive("outage", u64::MAX), Server::start(REDIS, ""));
    let (_archiver, mut workload, mut moments) =
        (archive.follow(&server, "--spool-mib 1"), Workload::new(11), Vec::new());

    relay.set(Fault::Refuse(503, "SlowDown"));
    eventually("an upload fails", || archive.log().contains("SlowDown"));
    for _ in 0..2 {
        workload.write(&server, 500);
        moments.push(moment(server.contents()));
        server.run("CLIENT KILL TYPE replica");
        eventually("the archiver is back", || server.info("connected_slaves") == "1");
    }
    relay.set(Fault::None);
    archive.await_time(Time::now());
    assert_eq!(server.info("sync_full"), "1");

    relay.set(Fault::Down);
    eventually("the spool fills", || {
        write_noise(&server, 2);
        archive.log().contains("the spool is full")
    });
    write_noise(&server, 3);
    server.run("DEL noise0 noise1 noise2");
    let (lost, _) = moment(server.contents());
    relay.set(Fault::None);
    archive.await_time(Time::now());
    assert_eq!(archive.restore(""), server.contents());
    archive.check(&moments);
    archive.refuses(&format!("restore ARCHIVE --time {lost} --dry-run"), "hole");
}

fn an_interrupted_backup_leaves_nothing(store: &Store) {
    // The snapshot stalls at each key, long after its first part has gone.
    let server = Server::start(REDIS, "--rdb-key-save-delay 300000 --rdbcompression no");
    let (archive, relay) = store.relayed_archive("interrupted", u64::MAX);
    write_noise(&server, 60);
    let mut backup = archive.spawn(&format!("backup {} --to ARCHIVE", server.url()));
    eventually("a part is sent", || relay.has_carried("partNumber=1"));
    assert_eq!(store.unfinished_uploads("interrupted/"), 1);
    backup.signal(testkit::Signal::INT);
    eventually("it gives up", || archive.log().contains("interrupted"));
    backup.kill();
    assert_eq!((store.unfinished_uploads("interrupted/"), archive.windows()), (0, vec![]));
}

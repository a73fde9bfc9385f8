//! What each release stored, in `samples/VERSION`, must open in every later one. Never change a sample.
//!
//! `SAMPLE=VERSION cargo test -p russet --test archive samples -- --ignored` adds the sample of a new release.

use std::{
    fs,
    path::{Path, PathBuf},
};

use russet_archive::Time;
use russet_resp::Frame;
use testkit::eventually;

use crate::{
    managed::{fenced_cluster, form},
    rig::{Archive, RUSSET, Server},
};

const KEY: &str = "the key of the encrypted samples, which is no secret";
const DEBUG: &str = "--enable-debug-command yes";
/// Every key is in this slot, which moves to the other shard.
const SLOT: u16 = 3300;
const IN_SNAPSHOT: &str = "SET text{b} hello PXAT 4102444800000;RPUSH list{b} a b 3;SADD set{b} a 1;ZADD scores{b} 1.5 a;\
    HSET hash{b} a 1 b 2;HPEXPIREAT hash{b} 4102444800500 FIELDS 1 a;PFADD counted{b} a b;BF.ADD filter{b} a;\
    XADD stream{b} 1-1 a b;XADD stream{b} 2-1 a c;XGROUP CREATE stream{b} group 0;\
    XREADGROUP GROUP group reader COUNT 1 STREAMS stream{b} >";
const IN_LOG: &str = "MULTI;INCR count{b};LPOP list{b};EXEC;BF.ADD filter{b} b;SETRANGE long{b} 2000 x";
/// What the first release could not store, as additions to the two above.
const NEWER_IN_SNAPSHOT: &str = "JSON.SET document{b} $ {\"a\":[1,2.5,\"x\",null],\"b\":{\"c\":true}};ARSET array{b} 62 a 7 2.5;\
    ARINSERT array{b} first;XADD events{b} 1-1 a b;XCFGSET events{b} IDMP-MAXSIZE 7;XNACK stream{b} group FAIL IDS 1 1-1";
const NEWER_IN_LOG: &str =
    "CLIENT SETNAME sampler;JSON.NUMINCRBY document{b} $.a[0] 1;ARSET array{b} 5 b;COPY array{b} copy{b}";
const FIRST_RELEASE: &str = "0.1.0";
const AFTER_MOVE: &str = "INCR count{b};HDEL hash{b} b";

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/archive/samples")
}

/// The writes before the snapshot, those in the log, and those after the slot has moved.
fn steps_of(release: &Path) -> [String; 3] {
    if release.ends_with(FIRST_RELEASE) {
        return [IN_SNAPSHOT, IN_LOG, AFTER_MOVE].map(String::from);
    }
    [format!("{IN_SNAPSHOT};{NEWER_IN_SNAPSHOT}"), format!("{NEWER_IN_LOG};{IN_LOG}"), AFTER_MOVE.into()]
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    fs::read_dir(from)
        .unwrap()
        .flatten()
        .for_each(|file| _ = fs::copy(file.path(), to.join(file.file_name())).unwrap());
}

fn state(server: &Server) -> Vec<Frame> {
    server.run_all(
        "DEBUG DIGEST;PEXPIRETIME text{b};HPEXPIRETIME hash{b} FIELDS 2 a b;XPENDING stream{b} group;BF.MEXISTS filter{b} a b;\
         JSON.GET document{b};ARSCAN array{b} 0 99;ARNEXT array{b}",
    )
}

fn state_after(steps: &[String]) -> Vec<Frame> {
    let server = Server::start(RUSSET, DEBUG);
    server.run(&steps.join(";"));
    state(&server)
}

fn archive_at(location: PathBuf) -> Archive {
    let mut archive = Archive::in_directory();
    fs::write(archive.path("key"), KEY).unwrap();
    archive.key_file = location.ends_with("encrypted").then(|| archive.path("key"));
    archive.location = location.display().to_string();
    archive
}

#[test]
fn every_releases_files_and_archives_open() {
    let releases: Vec<_> = fs::read_dir(samples()).unwrap().flatten().filter(|it| it.path().is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases.iter().map(fs::DirEntry::path) {
        let steps = steps_of(&release);
        let [first, logged, last] = [1, 2, 3].map(|count| state_after(&steps[..count]));
        let (archive, encrypted) = (archive_at(release.join("archive")), archive_at(release.join("encrypted")));
        let loaded = |options: &str| {
            state(&Server::start(RUSSET, &format!("{DEBUG} --dir {} {options}", archive.scratch.path().display())))
        };
        fs::copy(release.join("snapshot.rdb"), archive.path("dump.rdb")).unwrap();
        assert_eq!(loaded(""), first, "{release:?}");
        copy_files(&release.join("aof"), &archive.path("appendonlydir"));
        assert_eq!(loaded("--appendonly yes"), logged, "{release:?}");

        let last_write = archive.writes("--command incr")[1]["position"].clone();
        let before = format!("--before {}", last_write.as_str().unwrap());
        for (archive, target, expected) in
            [(&archive, "", &last), (&archive, &before, &logged), (&encrypted, "--backup sample", &last)]
        {
            let server = Server::start(RUSSET, DEBUG);
            archive.run(&format!("restore ARCHIVE {target} --into {}", server.url()));
            assert_eq!(state(&server), *expected, "{release:?} {target}");
        }
        assert_eq!(encrypted.run("restore ARCHIVE --dry-run")["spec"]["shards"], 2);
        if !release.ends_with(FIRST_RELEASE) {
            assert_eq!(archive.writes("--client sampler --command copy").len(), 1, "{release:?}");
        }
    }
}

#[test]
#[ignore = "it writes to the source tree"]
fn add_this_releases_sample() {
    let release = samples().join(std::env::var("SAMPLE").expect("SAMPLE names the release"));
    let [in_snapshot, in_log, after_move] = steps_of(&release);
    fs::create_dir(&release).expect("this version has no sample yet");
    let (archive, encrypted) = (archive_at(release.join("archive")), archive_at(release.join("encrypted")));

    let server = Server::start(RUSSET, &format!("--appendonly yes --dir {}", archive.scratch.path().display()));
    server.run(&format!("{in_snapshot};SAVE;BGREWRITEAOF"));
    eventually("the rewrite ends", || server.info("aof_rewrite_in_progress") == "0");
    server.run(&format!("SET summed {};DEL summed;{in_log}", "x".repeat(600)));
    fs::copy(archive.path("dump.rdb"), release.join("snapshot.rdb")).unwrap();
    copy_files(&archive.path("appendonlydir"), &release.join("aof"));

    let (nodes, slots) = fenced_cluster("shop", 2);
    form(&nodes, &slots);
    nodes[0].run(&in_snapshot);
    let mut archiver = archive.follow(&nodes[0], "");
    nodes[0].run(&format!("{in_log};RUSSET MOVE {SLOT} 1"));
    eventually("the slot has moved", || nodes[0].info("move_state") == "done");
    nodes[1].run(&after_move);
    archive.await_time(Time::now());
    archiver.stop();
    fs::write(encrypted.path("spec"), r#"{"shards": 2}"#).unwrap();
    encrypted.run(&format!("backup {} --to ARCHIVE --id sample --spec-file spec", nodes[0].url()));
}

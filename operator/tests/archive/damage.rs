//! Damage is named, and never restored.

use std::{
    fs,
    path::{Path, PathBuf},
};

use russet_archive::Time;

use crate::rig::{Archive, REDIS, Server, Workload, require};

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn a_flipped_byte_a_cut_object_and_a_missing_one_are_each_named() {
    require!(REDIS);
    let (archive, server, mut workload) = (Archive::in_directory(), Server::start(REDIS, ""), Workload::new(8));
    workload.write(&server, 2000);
    let mut archiver = archive.follow(&server, "--deployment-id shop");
    for _ in 0..2 {
        workload.write(&server, 2000);
        archive.await_time(Time::now());
    }
    workload.write(&server, 1);
    archiver.stop();

    let history = archive.path("archive/v1/shop");
    let log = files(&history.join("shards/0/log"));
    let segment = log.iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let (snapshot, manifest) = (&files(&history.join("shards/0/snapshots"))[0], &files(&history.join("manifests"))[0]);
    let restore = "restore ARCHIVE --to-rdb out";
    for file in [snapshot, segment, manifest] {
        let sound = fs::read(file).unwrap();
        let mut flipped = sound.clone();
        flipped[sound.len() / 2] ^= 4;
        for damaged in [&flipped, &sound[..sound.len() - 20]] {
            fs::write(file, damaged).unwrap();
            archive.refuses(restore, &format!("{} is damaged", file.display()));
        }
        fs::remove_file(file).unwrap();
        match file {
            _ if file == snapshot => archive.refuses(restore, &format!("{} is missing", file.display())),
            _ if file == segment => archive.refuses(restore, "are missing, between"),
            _ => archive.refuses(restore, "no snapshot"),
        };
        fs::write(file, sound).unwrap();
    }
    assert_eq!(files(&archive.path("out")), [] as [PathBuf; 0]);
    assert_eq!(archive.restore(""), server.contents());
}

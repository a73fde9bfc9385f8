//! A disk that fills, fails and loses power. `faulty_disk.c` is the part that runs inside the server.

use fastrand::Rng;
use std::{
    collections::HashMap,
    fmt::Write,
    fs,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};
use tempfile::TempDir;
use testkit::{Server, build_preload};

const SECTOR: usize = 512;

static LAYER: LazyLock<PathBuf> = LazyLock::new(|| {
    build_preload(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/faulty_disk.c"), env!("CARGO_TARGET_TMPDIR"))
});

pub struct FaultyDisk(TempDir);

/// What the server's fsyncs have made safe, by inode.
#[derive(Default)]
struct Journal {
    lengths: HashMap<u64, usize>,
    lost: Vec<(u64, Range<usize>)>,
    names: HashMap<u64, Vec<(String, u64)>>,
}

impl Journal {
    fn parse(text: &str) -> Self {
        let mut journal = Self::default();
        // A kill can cut the last line short.
        let text = &text[..text.rfind('\n').unwrap_or(0)];
        for words in text.lines().filter(|line| !line.is_empty()).map(|line| line.split(' ').collect::<Vec<_>>()) {
            let inode = words[1].parse().unwrap();
            if words[0] == "names" {
                let names = words[2..].iter().map(|word| word.split_once('=').unwrap());
                journal.names.insert(inode, names.map(|(name, inode)| (name.into(), inode.parse().unwrap())).collect());
                continue;
            }
            let length = words[2].parse().unwrap();
            let before = journal.lengths.insert(inode, length).unwrap_or(0);
            journal.lost.extend((words[0] == "failed").then_some((inode, before..length)));
        }
        journal
    }

    /// What was never synced may be whole, cut anywhere, or have sectors of zeros.
    fn after_power_cut(&self, inode: u64, mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
        let safe = self.lengths.get(&inode).map_or(0, |length| bytes.len().min(*length));
        self.lost.iter().filter(|(lost, _)| *lost == inode).for_each(|(_, range)| bytes[range.clone()].fill(0));
        bytes.truncate([safe, random.usize(safe..=bytes.len()), bytes.len()][random.usize(..3)]);
        let (share_lost, length) = ([0.0, 0.3, 1.0][random.usize(..3)], bytes.len());
        for sector in (safe / SECTOR..length.div_ceil(SECTOR)).filter(|_| random.f64() < share_lost) {
            bytes[safe.max(sector * SECTOR)..length.min((sector + 1) * SECTOR)].fill(0);
        }
        bytes
    }
}

fn files_in(directory: &Path) -> Vec<(String, u64)> {
    let entries = fs::read_dir(directory).unwrap().flatten().filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.metadata().unwrap().ino())).collect()
}

impl FaultyDisk {
    /// Starts Russet on such a disk.
    pub fn with_server(options: &str) -> (Self, Server) {
        let mut server = Server::new(crate::RUSSET, options);
        (Self::under(&mut server), server.started())
    }

    /// For a server that has not started yet.
    pub fn under(server: &mut Server) -> Self {
        let disk = Self(TempDir::new().unwrap());
        server.environment = vec![("LD_PRELOAD", LAYER.clone()), ("FAULTY_DISK", disk.0.path().into())];
        disk
    }

    pub fn begin(&self, fault: &str) {
        fs::write(self.0.path().join(fault), "").unwrap();
    }

    pub fn end(&self, fault: &str) {
        fs::remove_file(self.0.path().join(fault)).unwrap();
    }

    /// Kills the server, and leaves of its files what a power cut could. Every fault ends.
    pub fn cut_power(&self, server: &mut Server, random: &mut Rng) {
        server.kill();
        let control = self.0.path();
        let journal = Journal::parse(&fs::read_to_string(control.join("journal")).unwrap_or_default());
        let (mut now_safe, mut survivors) = (String::new(), Vec::new());
        for directory in [server.path(""), server.path("appendonlydir")].into_iter().filter(|path| path.exists()) {
            let (present, number) = (files_in(&directory), directory.metadata().unwrap().ino());
            for (name, inode) in &present {
                fs::rename(directory.join(name), control.join(inode.to_string())).unwrap();
                _ = fs::remove_file(directory.join(name));
            }
            let names = if random.bool() { present } else { journal.names.get(&number).cloned().unwrap_or_default() };
            for (name, inode) in names {
                let bytes = fs::read(control.join(inode.to_string())).unwrap_or_default();
                fs::write(directory.join(name), journal.after_power_cut(inode, bytes, random)).unwrap();
            }
            let mut listing = format!("names {number}");
            for (name, inode) in files_in(&directory) {
                writeln!(now_safe, "synced {inode} {}", directory.join(&name).metadata().unwrap().len()).unwrap();
                write!(listing, " {name}={inode}").unwrap();
                survivors.push((directory.join(name), inode));
            }
            writeln!(now_safe, "{listing}").unwrap();
        }
        files_in(control).into_iter().for_each(|(name, _)| fs::remove_file(control.join(name)).unwrap());
        survivors.iter().for_each(|(path, inode)| fs::hard_link(path, control.join(inode.to_string())).unwrap());
        fs::write(control.join("journal"), now_safe).unwrap();
    }
}

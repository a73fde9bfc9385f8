use std::{collections::BTreeSet, fs, time::Duration};

use fastrand::Rng;
use tempfile::TempDir;

use super::{
    Compactor,
    compactor::GRACE,
    plan::{Surroundings, end_of_span, plan},
};
use crate::{
    Archive, Manifest, ManifestKind, Snapshot, Source, Target, Time,
    catalog::Depth,
    format::{LONGEST_SPAN, Position, RecordHeader, ReplicationId, Segment, envelope, layout},
    records::Records,
};

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const DAY: u64 = LONGEST_SPAN;

fn branch(number: u32) -> ReplicationId {
    format!("{number:040}").parse().unwrap()
}

/// A shard's archive in a directory. Its times are years ahead, so that every file is past the grace period.
struct Log {
    directory: TempDir,
    archive: Archive,
    random: Rng,
    /// The next segment, with no bytes yet.
    next: Segment,
    /// Each byte of the live branch and its ancestors, with its time.
    bytes: Vec<(Time, u8)>,
}

impl Log {
    async fn new(seed: u64) -> Self {
        let directory = TempDir::new().unwrap();
        let archive = Archive::open(directory.path().to_str().unwrap()).await.unwrap();
        let start = Time((Time::now().0 / DAY + 1000) * DAY);
        let next = Segment::starting(branch(1), 0, start);
        let log = Self { directory, archive, random: Rng::with_seed(seed), next, bytes: Vec::new() };
        fs::create_dir_all(log.directory.path().join(log.folder())).unwrap();
        log.add_snapshot().await;
        log
    }

    fn folder(&self) -> String {
        layout::log("shop", "0")
    }

    fn now(&self) -> Time {
        self.next.first
    }

    fn names(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(self.directory.path().join(self.folder())).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| Segment::parse(name).is_some()).collect()
    }

    async fn add_snapshot(&self) {
        let position = Position { id: self.next.id, offset: self.next.start };
        let file = layout::file_name(self.now(), layout::SNAPSHOT_SUFFIX);
        self.archive.write_object(&(layout::snapshots("shop", "0") + &file), b"").await.unwrap();
        let snapshot = Snapshot { shard: "0".into(), file, position, time: self.now(), ..Snapshot::default() };
        let manifest = Manifest::new(self.now().to_string(), ManifestKind::Base, vec![snapshot]);
        self.archive.write_json(&layout::manifests("shop"), self.now(), &manifest).await.unwrap();
    }

    /// `torn` follows its last whole command.
    fn store(&self, segment: Segment, torn: &[u8]) {
        let mut writer = envelope::Writer::new(Vec::new(), &self.archive.keys).unwrap();
        let mut record = |time, bytes: &[u8]| {
            writer.write(&RecordHeader { time, length: bytes.len() as u64 }.to_bytes()).unwrap();
            writer.write(bytes).unwrap();
        };
        let own = &self.bytes[segment.start as usize..segment.end as usize];
        for run in own.chunk_by(|one, other| one.0 == other.0) {
            record(run[0].0, &run.iter().map(|(_, byte)| *byte).collect::<Vec<_>>());
        }
        record(segment.last, torn);
        let name = self.folder() + &segment.file_name();
        fs::write(self.directory.path().join(&name), writer.finish(&name).unwrap().0).unwrap();
    }

    fn add_segment(&mut self, length: u64, writes: usize) -> Segment {
        let mut times: Vec<u64> = (0..writes).map(|_| self.now().0 + self.random.u64(..length)).collect();
        times.sort();
        for time in times {
            for _ in 0..self.random.usize(1..30) {
                self.bytes.push((Time(time), self.random.u8(..)));
            }
        }
        let segment = Segment { end: self.bytes.len() as u64, last: Time(self.now().0 + length - 1), ..self.next };
        let is_torn = self.random.u8(..10) == 0;
        self.store(segment, if is_torn { b"*3\r\n$3" } else { b"" });
        self.next = Segment::starting(segment.id, segment.end, segment.last.next());
        segment
    }

    /// Some minutes or hours of log, and one of the things that befall a shard.
    async fn go_on(&mut self) {
        let length = [SECOND, 20 * SECOND, 30 * MINUTE, 300 * MINUTE][self.random.usize(..4)];
        let mut added = Vec::new();
        for _ in 0..self.random.usize(2..9) {
            let writes = self.random.usize(..4);
            added.push(self.add_segment(length, writes));
        }
        match self.random.u8(..12) {
            0 => self.add_snapshot().await,
            1 => self.next.late = true,
            2 => self.next.unsupported = true,
            3 => {
                self.next.parent = Some(self.next.id);
                self.next.id = branch(self.random.u32(2..));
                self.next.late = self.random.bool();
            }
            // A second archiver has cut the same bytes elsewhere.
            4 | 5 if added.len() > 2 => {
                let (one, other) = (added[1], added[2]);
                let (start, end) = (one.start.midpoint(one.end), other.start.midpoint(other.end));
                let time_of = |offset: u64| self.bytes[offset as usize].0;
                if start < end {
                    self.store(Segment { start, end, first: time_of(start), last: time_of(end - 1), ..one }, b"");
                }
            }
            _ => {}
        }
        if self.next.unsupported {
            self.add_segment(SECOND, 2);
            self.add_snapshot().await;
        }
    }

    async fn source_at(&self, time: Time) -> Option<Source> {
        let history = self.archive.load_history("shop", &Depth::between(time, time)).await.unwrap();
        history.plan(&Target::Time(time), &[]).ok()?.sources.pop()
    }

    async fn check_replay(&self, source: &Source, mut records: Records, mut replayed: Vec<(Time, u8)>) {
        while let Some((time, _)) = records.peek().await.unwrap().filter(|(time, _)| *time <= source.time) {
            replayed.extend(records.take(u64::MAX).iter().map(|byte| (time, *byte)));
        }
        records.verify().await.unwrap();
        let after_snapshot = &self.bytes[source.snapshot.position.offset as usize..];
        let wanted = &after_snapshot[..after_snapshot.partition_point(|(time, _)| *time <= source.time)];
        assert!(replayed == wanted, "at {}: {} bytes for {}", source.time, replayed.len(), wanted.len());
    }

    fn records_of(&self, source: &Source) -> Records {
        Records::new(&self.archive, self.folder(), source.log.clone())
    }

    fn compactor(&self) -> Compactor {
        Compactor::new(self.archive.clone(), "shop", "0")
    }

    async fn compact_fully(&self) {
        for _ in 0..3 {
            assert!(self.compactor().run(self.now()).await.unwrap().damaged.is_empty());
        }
    }
}

#[tokio::test]
async fn every_time_gives_the_same_log_though_passes_are_killed_at_random() {
    let seeds = std::env::var("RUSSET_TARGETS").map_or(6, |targets| targets.parse::<u64>().unwrap() / 30);
    for seed in 0..seeds {
        let (mut log, mut untouched) = (Log::new(seed).await, Log::new(seed).await);
        let mut random = Rng::with_seed(seed);
        let start = log.now();
        let mut compactor = log.compactor();
        for _ in 0..40 {
            log.go_on().await;
            untouched.go_on().await;
            let patience = Duration::from_micros(random.u64(..40_000));
            if tokio::time::timeout(patience, compactor.run(log.now())).await.map(Result::unwrap).is_err() {
                compactor = log.compactor();
            }
            let time = Time(random.u64(start.0..log.now().0));
            let source = log.source_at(time).await;
            assert_eq!(source.is_some(), untouched.source_at(time).await.is_some(), "seed {seed} at {time}");
            if let Some(source) = source {
                log.check_replay(&source, log.records_of(&source), Vec::new()).await;
            }
        }
        log.compact_fully().await;
        let windows = async |log: &Log| log.archive.history("shop").await.unwrap().windows();
        assert_eq!(windows(&log).await, windows(&untouched).await, "seed {seed}");
        assert!(log.names().len() * 2 < untouched.names().len(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_restore_goes_on_when_its_segments_are_merged_under_it() {
    for bytes_before in [0, 1, 500] {
        let mut log = Log::new(1).await;
        (0..200).for_each(|_| _ = log.add_segment(SECOND, 2));
        let source = log.source_at(log.now().minus(Duration::from_secs(50))).await.unwrap();
        let mut records = log.records_of(&source);
        let mut replayed = Vec::new();
        while replayed.len() < bytes_before {
            let (time, _) = records.peek().await.unwrap().unwrap();
            replayed.extend(records.take(u64::MAX).iter().map(|byte| (time, *byte)));
        }
        log.compact_fully().await;
        assert_eq!(log.names().len(), 1 + 3 + 20);
        log.check_replay(&source, records, replayed).await;
    }
}

#[tokio::test]
async fn parts_stay_until_their_whole_is_old_and_has_been_read_back() {
    let mut log = Log::new(1).await;
    (0..70).for_each(|_| _ = log.add_segment(SECOND, 2));
    let parts = log.names();
    assert_eq!(log.compactor().run(log.now()).await.unwrap().written, 1);
    let whole = log.directory.path().join(log.folder() + log.names().difference(&parts).next().unwrap());
    let date = |time: Time| {
        let file = fs::File::options().write(true).open(&whole).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + Duration::from_millis(time.0)).unwrap();
    };
    date(log.now().minus(GRACE).next());
    assert_eq!(log.compactor().run(log.now()).await.unwrap().removed, 0);

    fs::write(&whole, &fs::read(&whole).unwrap()[..100]).unwrap();
    date(log.now().minus(GRACE));
    log.compactor().run(log.now()).await.unwrap();
    assert_eq!(log.names(), parts);
    log.compact_fully().await;
    assert_eq!(log.names().len(), 1 + 1 + 10);
}

#[tokio::test]
async fn a_damaged_segment_is_named_and_the_others_are_merged_around_it() {
    let mut log = Log::new(1).await;
    let segments: Vec<_> = (0..70).map(|_| log.add_segment(SECOND, 2)).collect();
    fs::write(log.directory.path().join(log.folder() + &segments[30].file_name()), "not a segment").unwrap();
    let mut compactor = log.compactor();
    let first = compactor.run(log.now()).await.unwrap();
    assert!(matches!(&first.damaged[..], [(segment, _)] if *segment == segments[30]), "{first:?}");
    // Another shard's snapshot is no way past it.
    let other = Snapshot { shard: "1".into(), time: log.now(), ..Snapshot::default() };
    let other = Manifest::new("other".into(), ManifestKind::Base, vec![other]);
    log.archive.write_json(&layout::manifests("shop"), log.now(), &other).await.unwrap();
    assert_eq!(compactor.run(log.now()).await.unwrap().written, 2);
    assert_eq!(compactor.run(log.now()).await.unwrap().removed, 58);
    assert!(log.names().contains(&segments[30].file_name()));
    assert!(compactor.is_after_last_snapshot(&segments[30]));
    log.add_snapshot().await;
    compactor.run(log.now()).await.unwrap();
    assert!(!compactor.is_after_last_snapshot(&segments[30]));
}

/// Of names alone, with a pass each minute, a write each second, and a snapshot each week.
#[test]
fn a_busy_shard_keeps_few_objects_and_a_restore_reads_under_a_hundred() {
    let days = std::env::var("RUSSET_DAYS").map_or(2, |days| days.parse().unwrap());
    let mut surroundings = Surroundings::default();
    let (mut settled, mut recent): (usize, Vec<Segment>) = (0, Vec::new());
    let (mut since_snapshot, mut most_read) = (0, 0);
    for second in 0..days * DAY / SECOND {
        let (start, first) = (second * 100, Time(second * SECOND));
        let segment =
            Segment { end: start + 100, last: Time(first.0 + 999), ..Segment::starting(branch(1), start, first) };
        surroundings.note(&segment);
        recent.push(segment);
        if first.0.is_multiple_of(7 * DAY) {
            surroundings.landmarks.insert(start + 50);
            since_snapshot = settled + recent.len() - 1;
        }
        most_read = most_read.max(settled + recent.len() - since_snapshot.min(settled + recent.len()));
        if second % 60 != 7 {
            continue;
        }
        for span in
            std::mem::take(&mut recent).chunk_by(|a, b| end_of_span(a.last, first) == end_of_span(b.last, first))
        {
            let mut left = span.to_vec();
            let end = end_of_span(span[0].last, first);
            for merge in end.iter().flat_map(|_| plan(span.to_vec(), &surroundings).merges) {
                left.retain(|segment| !merge.parts.contains(segment));
                left.push(merge.whole);
            }
            left.sort_by_key(|segment| segment.last);
            match end {
                Some(end) if end.0.is_multiple_of(DAY) => settled += left.len(),
                _ => recent.extend(left),
            }
        }
    }
    println!("after {days} days: {settled} objects before the last day; a restore reads {most_read} at most");
    assert!(settled as u64 <= 2 * days && most_read < 100, "{settled}, {most_read}");
}

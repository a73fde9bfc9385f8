use std::collections::BTreeMap;

use russet_resp::SlotSet;

use super::{History, Shard, Target};
use crate::{
    Manifest, ManifestKind, Snapshot, Time,
    format::{Claim, Ownership, Position, ReplicationId, Segment},
};

fn id(letter: &str) -> ReplicationId {
    letter.repeat(40).parse().unwrap()
}

/// Lines of `SHARD KIND BRANCH` and then:
/// - `snapshot`: offset, time, and in a cluster the epoch and slots
/// - `claim`, `move` (a logged claim): since, seen, and in a cluster the epoch and slots
/// - `log`: start, end, first, last, and perhaps a parent or `late`
fn shards(lines: &str) -> BTreeMap<String, Shard> {
    let mut parts = BTreeMap::<String, (Vec<_>, Vec<_>, Vec<_>)>::new();
    for line in lines.split(';') {
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |index: usize| words[index].parse::<u64>().unwrap();
        let cluster = || {
            let slots = words.get(6)?.parse().unwrap();
            Some(Ownership { epoch: number(5), slots, cluster_slots: SlotSet::all(), moving: false })
        };
        let ((snapshots, claims, segments), branch) = (parts.entry(words[0].into()).or_default(), id(words[2]));
        match words[1] {
            "snapshot" => snapshots.push(Snapshot {
                shard: words[0].into(),
                file: format!("{}{}", words[2], words[3]),
                position: Position { id: branch, offset: number(3) },
                time: Time(number(4)),
                stamped: false,
                cluster: cluster(),
                server: String::new(),
                databases: None,
                keys: 0,
                rdb_bytes: 0,
                stored_bytes: 0,
            }),
            "log" => segments.push(Segment {
                id: branch,
                start: number(3),
                end: number(4),
                first: Time(number(5)),
                last: Time(number(6)),
                parent: words.get(7).filter(|word| word.len() == 1).map(|word| id(word)),
                late: words.last() == Some(&"late"),
            }),
            kind => {
                let (since, seen) = (Time(number(3)), Time(number(4)));
                claims.push(Claim { id: branch, since, seen, cluster: cluster(), logged: kind == "move" });
            }
        }
    }
    parts.into_iter().map(|(name, (snapshots, claims, log))| (name, Shard::new(snapshots, claims, log))).collect()
}

fn history(lines: &str) -> History {
    History::new("shop".into(), Vec::new(), shards(lines))
}

/// Each source's snapshot, log ranges and slots.
fn describe(history: &History, target: Target) -> String {
    let Ok(plan) = history.plan(&target) else { return "refused".into() };
    let sources = plan.sources.iter().map(|source| {
        let log = source.log.iter().map(|(segment, range)| format!(" {}{range:?}", &segment.id.to_string()[..1]));
        let slots = source.slots.as_ref().map(|slots| format!(" [{slots}]")).unwrap_or_default();
        format!("{}{}{slots}", source.snapshot.file, log.collect::<String>())
    });
    sources.collect::<Vec<_>>().join(", ")
}

fn check(lines: &str, windows: &[(u64, u64)], latest: &str, cases: &[(u64, &str)]) {
    let history = history(lines);
    let found: Vec<_> = history.windows().iter().map(|window| (window.from.0, window.to.0)).collect();
    assert_eq!(found, windows);
    assert_eq!(describe(&history, Target::Latest), latest);
    for (time, expected) in cases {
        assert_eq!(describe(&history, Target::Time(Time(*time))), *expected, "at {time}");
    }
    for time in 0..100 {
        let listed = windows.iter().any(|(from, to)| (*from..=*to).contains(&time));
        assert_eq!(history.plan(&Target::Time(Time(time))).is_ok(), listed, "at {time}");
    }
}

#[test]
fn a_restore_starts_from_the_last_snapshot_before_its_time() {
    check(
        "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 log a 50 120 15 22; 0 log a 120 200 23 40; 0 snapshot a 150 30",
        &[(10, 39)],
        "a150 a150..200",
        &[(10, "a0"), (21, "a0 a0..100 a100..120"), (29, "a0 a0..100 a100..120 a120..200"), (30, "a150 a150..200")],
    );
}

#[test]
fn a_hole_is_refused_with_the_nearest_times() {
    let lines = "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 snapshot a 500 50; 0 log a 500 600 51 60";
    check(lines, &[(10, 19), (50, 59)], "a500 a500..600", &[]);
    let message = history(lines).plan(&Target::Time(Time(30))).unwrap_err().to_string();
    assert!(message.contains("--time 1970-01-01T00:00:00.019Z or --time 1970-01-01T00:00:00.050Z"), "{message}");
}

#[test]
fn a_missing_segment_never_gives_an_older_state_as_the_latest() {
    let lines = "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 log a 200 300 31 40";
    check(lines, &[(10, 19)], "refused", &[]);
    let message = history(lines).plan(&Target::Latest).unwrap_err().to_string();
    assert!(message.contains("bytes 100 to 200 are missing"), "{message}");
}

#[test]
fn a_cut_off_primary_is_never_chosen_after_the_promotion() {
    check(
        "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 log a 100 900 21 90; 0 snapshot a 800 80; 0 claim a 70 70;
         0 claim b 30 31; 0 log b 80 200 30 50 a",
        &[(10, 49)],
        "a0 a0..80 b80..200",
        &[(29, "a0 a0..100 a100..900"), (30, "a0 a0..80 b80..200"), (80, "refused")],
    );
}

#[test]
fn a_cut_off_primary_that_restarts_loses_by_epoch() {
    check(
        "0 snapshot a 0 10 1 0-16383; 0 log a 0 100 11 20;
         0 claim b 30 30 2 0-16383; 0 log b 80 200 30 60 a; 0 claim c 40 40 1 0-16383; 0 log c 100 300 40 70 a",
        &[(10, 59)],
        "a0 a0..80 b80..200 [0-16383]",
        &[(50, "a0 a0..80 b80..200 [0-16383]")],
    );
}

#[test]
fn the_time_that_a_server_was_down_is_restorable() {
    check(
        "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 claim b 40 40; 0 log b 100 200 40 50 a",
        &[(10, 49)],
        "a0 a0..100 b100..200",
        &[(30, "a0 a0..100")],
    );
}

#[test]
fn a_branch_that_was_seen_later_wins_though_its_log_begins_earlier() {
    check(
        "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 snapshot b 150 30; 0 claim c 21 40; 0 log c 100 300 21 50 a",
        &[(10, 49)],
        "a0 a0..100 c100..300",
        &[(35, "a0 a0..100 c100..300")],
    );
}

#[test]
fn writes_that_arrived_late_leave_their_times_unrestorable() {
    check(
        "0 snapshot a 0 10; 0 log a 0 100 15 20 late; 0 log a 100 200 40 50 late",
        &[(10, 10), (15, 19), (40, 49)],
        "a0 a0..100 a100..200",
        &[],
    );
}

#[test]
fn each_slot_comes_from_its_owner_at_the_time() {
    check(
        "0 snapshot a 0 10 1 0-99; 0 log a 0 100 11 60; 0 move a 28 28 1 0-49;
         1 snapshot b 0 20 2 100-16383; 1 log b 0 100 21 50; 1 move b 30 30 3 50-16383",
        &[(20, 49)],
        "a0 a0..100 [0-49], b0 b0..100 [50-16383]",
        &[(29, "a0 a0..100 [0-99], b0 b0..100 [100-16383]"), (30, "a0 a0..100 [0-49], b0 b0..100 [50-16383]")],
    );
}

#[test]
fn a_move_that_was_not_logged_keeps_every_key_and_a_drained_shard_is_not_needed() {
    check(
        "0 snapshot a 0 10 1 0-99; 0 log a 0 100 11 40;
         1 snapshot b 0 10 2 100-16383; 1 log b 0 100 11 60; 1 claim b 30 30 3 0-16383",
        &[(10, 59)],
        "b0 b0..100",
        &[(20, "a0 a0..100 [0-99], b0 b0..100 [100-16383]"), (50, "b0 b0..100")],
    );
}

#[test]
fn a_cluster_with_a_shard_missing_is_refused() {
    check("0 snapshot a 0 10 1 0-99; 0 log a 0 100 11 40", &[], "refused", &[]);
}

#[test]
fn a_clusters_backup_is_restored_by_its_id_or_its_time() {
    let shards = shards("0 snapshot a 0 10 1 0-99; 1 snapshot b 0 12 2 100-16383");
    let snapshots = shards.values().flat_map(|shard| shard.snapshots.clone()).collect();
    let manifest = Manifest { id: "nightly".into(), kind: ManifestKind::Backup, snapshots };
    let history = History::new("shop".into(), vec![manifest], shards);
    for target in [Target::Backup("nightly".into()), Target::Time(Time(12)), Target::Latest] {
        assert_eq!(describe(&history, target), "a0 [0-99], b0 [100-16383]");
    }
    assert_eq!(describe(&history, Target::Time(Time(11))), "refused");
}

#[test]
fn archiving_resumes_at_the_lesser_of_its_end_and_the_fork() {
    let shard = &shards("0 snapshot a 50 10; 0 log a 50 100 11 20; 0 log a 100 200 21 30")["0"];
    let fork = |offset| Some(Position { id: id("a"), offset });
    let cases = [
        ("a", None, Some((200, 30))),
        ("b", fork(300), Some((200, 30))),
        ("b", fork(150), Some((150, 21))),
        ("c", None, Some((200, 30))),
    ];
    for (server, fork, expected) in cases {
        let found = shard.resumption(id(server), fork).map(|found| (found.position.offset, found.time.0));
        assert_eq!(found, expected, "{server} {fork:?}");
    }
    assert_eq!(shards("0 snapshot a 180 25; 0 log a 100 200 21 30")["0"].resumption(id("b"), fork(150)), None);
}

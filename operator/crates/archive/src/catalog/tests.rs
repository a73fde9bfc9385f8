use std::{collections::BTreeMap, time::Duration};

use russet_resp::SlotSet;

use super::{Depth, History, Retention, Shard, Target};
use crate::{
    Manifest, ManifestKind, Snapshot, Time, WritePosition,
    format::{Basis, Claim, Holdings, Ownership, Position, ReplicationId, Segment},
};

fn id(letter: &str) -> ReplicationId {
    letter.repeat(40).parse().unwrap()
}

/// Lines of `SHARD KIND BRANCH` and then:
/// - `snapshot`: offset, time, and in a cluster the epoch and slots
/// - `claim`: since, seen, and in a cluster the epoch and slots
/// - `note`: since, offset, the epoch and holdings
/// - `log`: start, end, first, last, and perhaps a parent or `late`
fn shards(lines: &str) -> BTreeMap<String, Shard> {
    let mut parts = BTreeMap::<String, (Vec<_>, Vec<_>, Vec<_>)>::new();
    for line in lines.split(';') {
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |index: usize| words[index].parse::<u64>().unwrap();
        let cluster = || {
            let text = words.get(6)?.trim_matches('"');
            let holdings = text.parse::<Holdings>().ok();
            let slots = holdings.as_ref().map_or_else(|| text.parse().unwrap(), Holdings::slots);
            Some(Ownership { epoch: number(5), slots, cluster_slots: SlotSet::all(), moving: false, holdings })
        };
        let ((snapshots, claims, segments), branch) = (parts.entry(words[0].into()).or_default(), id(words[2]));
        match words[1] {
            "snapshot" => snapshots.push(Snapshot {
                shard: words[0].into(),
                file: format!("{}{}", words[2], words[3]),
                position: Position { id: branch, offset: number(3) },
                time: Time(number(4)),
                cluster: cluster(),
                ..Snapshot::default()
            }),
            "log" => segments.push(Segment {
                id: branch,
                start: number(3),
                end: number(4),
                first: Time(number(5)),
                last: Time(number(6)),
                parent: words.get(7).filter(|word| word.len() == 1).map(|word| id(word)),
                late: words.last() == Some(&"late"),
                unsupported: words.last() == Some(&"unsupported"),
                pieces: 1,
            }),
            kind => {
                let (since, offset) = (Time(number(3)), (kind == "note").then(|| number(4)));
                let (seen, basis) =
                    if kind == "note" { (since, Basis::Note) } else { (Time(number(4)), Basis::Observation) };
                claims.push(Claim {
                    id: branch,
                    since,
                    seen,
                    cluster: cluster(),
                    basis,
                    offset,
                    run_id: None,
                    evicts: false,
                });
            }
        }
    }
    parts.into_iter().map(|(name, (snapshots, claims, log))| (name, Shard::new(snapshots, claims, log))).collect()
}

fn history(lines: &str) -> History {
    History::new("shop".into(), Vec::new(), shards(lines), Vec::new())
}

/// Each source's snapshot, log ranges and slots.
fn describe(history: &History, target: Target) -> String {
    describe_skipping(history, target, &[])
}

fn describe_skipping(history: &History, target: Target, skips: &[WritePosition]) -> String {
    let Ok(plan) = history.plan(&target, skips) else { return "refused".into() };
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
        assert_eq!(history.plan(&Target::Time(Time(time)), &[]).is_ok(), listed, "at {time}");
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
    let message = history(lines).plan(&Target::Time(Time(30)), &[]).unwrap_err().to_string();
    assert!(message.contains("--time 1970-01-01T00:00:00.019Z or --time 1970-01-01T00:00:00.050Z"), "{message}");
}

#[test]
fn a_missing_segment_never_gives_an_older_state_as_the_latest() {
    let lines = "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 log a 200 300 31 40";
    check(lines, &[(10, 19)], "refused", &[]);
    let message = history(lines).plan(&Target::Latest, &[]).unwrap_err().to_string();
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
fn a_branch_whose_claim_is_lost_still_outranks_its_parent() {
    let lines = "0 snapshot a 0 10 1 0-16383; 0 log a 0 100 11 40; 0 log b 80 200 30 60 a";
    check(lines, &[(10, 59)], "a0 a0..80 b80..200 [0-16383]", &[(35, "a0 a0..80 b80..200 [0-16383]")]);
    assert_eq!(shards(lines)["0"].unclaimed_branches(), [id("b")].into());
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

const TWO_SHARDS: &str = "0 snapshot a 0 10 1 0-99@1; 0 log a 0 100 11 60; 1 snapshot b 0 20 2 100-16383@2";

#[test]
fn each_slot_comes_from_its_owner_at_the_time() {
    check(
        &format!("{TWO_SHARDS}; 1 log b 0 100 21 50; 1 note b 30 70 3 50-99@3,100-16383@2; 0 note a 32 40 1 0-49@1"),
        &[(20, 49)],
        "a0 a0..100 [0-49], b0 b0..100 [50-16383]",
        &[(29, "a0 a0..100 [0-99], b0 b0..100 [100-16383]"), (30, "a0 a0..100 [0-49], b0 b0..100 [50-16383]")],
    );
}

#[test]
fn slots_that_clock_skew_leaves_between_two_shards_are_cut_before_they_were_dropped() {
    check(
        &format!("{TWO_SHARDS}; 1 log b 0 100 21 50; 1 note b 30 70 3 50-99@2,100-16383@2; 0 note a 28 40 1 0-49@1"),
        &[(20, 49)],
        "a0 a0..100 [0-49], b0 b0..100 [50-16383]",
        &[(29, "a0 a0..40 [50-99], a0 a0..100 [0-49], b0 b0..100 [100-16383]")],
    );
}

#[test]
fn slots_that_were_with_a_shard_that_has_no_log_are_not_taken_from_their_last_owner() {
    let away = format!("{TWO_SHARDS}; 1 log b 0 100 21 60; 0 note a 28 40 1 0-49@1");
    for back in ["0 note a 40 70 1 0-49@1,50-99@3", "1 note b 40 70 2 50-99@3,100-16383@2"] {
        let windows = history(&format!("{away}; {back}")).windows();
        assert_eq!(windows.iter().map(|it| (it.from.0, it.to.0)).collect::<Vec<_>>(), [(20, 27), (40, 59)], "{back}");
    }
}

#[test]
fn slots_that_a_shard_took_before_its_log_begins_are_not_taken_from_their_last_owner() {
    let first = "0 snapshot a 0 10 1 0-16383@1; 0 log a 0 100 11 60; 0 note a 28 40 1 50-16383@1";
    let later = "1 log b 50 100 36 60; 1 note b 45 70 2 0-99@2; 0 note a 45 60 1 100-16383@1";
    let windows = history(&format!("{first}; 1 snapshot b 50 35 2 0-49@2; {later}")).windows();
    assert_eq!(windows.iter().map(|it| (it.from.0, it.to.0)).collect::<Vec<_>>(), [(10, 27), (35, 59)]);
    assert_eq!(describe(&history(&format!("{first}; {later}")), Target::Time(Time(30))), "refused");
}

#[test]
fn a_snapshot_that_a_wrong_clock_dated_is_no_base() {
    let log =
        "0 snapshot a 0 10000; 0 log a 0 100 10001 20000; 0 log a 100 200 20001 30000; 0 log a 200 300 30001 90000";
    for misdated in ["0 snapshot a 150 11000", "0 snapshot a 150 50000"] {
        let history = history(&format!("{log}; {misdated}"));
        assert_eq!(describe(&history, Target::Time(Time(12_000))), "a0 a0..100");
        assert_eq!(describe(&history, Target::Latest), "a0 a0..100 a100..200 a200..300");
    }
}

#[test]
fn times_after_a_write_that_cannot_be_replayed_are_not_listed_until_the_next_snapshot() {
    let history = history(
        "0 snapshot a 0 10; 0 log a 0 100 11 20; 0 log a 100 150 21 25 unsupported; 0 log a 150 300 26 60;
         0 snapshot a 200 40",
    );
    assert_eq!(history.windows().iter().map(|it| (it.from.0, it.to.0)).collect::<Vec<_>>(), [(10, 20), (40, 59)]);
    let is_blocked = |time| history.plan(&Target::Time(Time(time)), &[]).unwrap().sources[0].obstacle().is_some();
    assert_eq!([20, 21, 39, 40].map(is_blocked), [false, true, true, false]);
}

#[test]
fn a_long_log_is_few_stretches_even_from_two_archivers() {
    let mut joiner = Depth::between(Time(5000), Time(5000)).joiner(&[]);
    for step in 0..10_000 {
        for lead in [0, 3] {
            let start = step * 10 + lead;
            joiner.add(Segment { end: start + 10, ..Segment::starting(id("a"), start, Time(step)) });
        }
    }
    let stretches = joiner.finish();
    assert_eq!((stretches.len(), stretches.iter().map(|it| it.pieces).sum::<u64>()), (4, 20_000));
}

#[test]
fn a_move_counts_only_once_the_takers_log_has_it() {
    check(
        &format!("{TWO_SHARDS}; 1 log b 0 70 21 29; 1 note b 30 70 3 50-99@3,100-16383@2; 0 note a 25 40 1 0-49@1"),
        &[(20, 24)],
        "a0 a0..40 [50-99], a0 a0..100 [0-49], b0 b0..70 [100-16383]",
        &[],
    );
}

#[test]
fn a_move_that_a_failover_dropped_is_undone() {
    check(
        &format!(
            "{TWO_SHARDS}; 1 log b 0 100 21 35; 1 note b 30 70 2 50-99@3,100-16383@2; 1 claim c 40 40 4 100-16383@2;
                  1 log c 60 200 40 50 b"
        ),
        &[(20, 49)],
        "a0 a0..100 [0-99], b0 b0..60 c60..200 [100-16383]",
        &[(31, "a0 a0..100 [0-49], b0 b0..100 [50-16383]"), (37, "a0 a0..100 [0-99], b0 b0..60 [100-16383]")],
    );
}

fn write_at(time: u64, branch: &str, offset: u64) -> WritePosition {
    WritePosition::new(Time(time), Position { id: id(branch), offset }).to_string().parse().unwrap()
}

#[test]
fn a_position_cuts_its_own_shard_by_offset_and_the_others_by_time() {
    let history =
        history(&format!("{TWO_SHARDS}; 0 snapshot a 50 30 1 0-99@1; 1 log b 0 50 21 29; 1 log b 50 90 30 40"));
    let before = |position| describe(&history, Target::Before(position));
    assert_eq!(before(write_at(30, "a", 40)), "a0 a0..40 [0-99], b0 b0..50 [100-16383]");
    assert_eq!([before(write_at(30, "a", 100)), before(write_at(30, "c", 40))], ["refused", "refused"]);
}

#[test]
fn a_skip_starts_from_an_older_snapshot_or_is_refused() {
    let forked =
        history("0 snapshot a 10 10; 0 log a 0 100 5 20; 0 claim b 30 30; 0 log b 80 200 30 50 a; 0 snapshot b 150 40");
    for (target, skip, expected) in [
        (Target::Latest, write_at(45, "b", 150), "b150 b150..200"),
        (Target::Latest, write_at(15, "a", 50), "a10 a10..80 b80..200"),
        (Target::Latest, write_at(19, "a", 80), "refused"),
        (Target::Latest, write_at(6, "a", 5), "refused"),
        (Target::Time(Time(35)), write_at(45, "b", 150), "refused"),
    ] {
        assert_eq!(describe_skipping(&forked, target, &[skip]), expected, "{skip}");
    }
    let moved = history(&format!(
        "{TWO_SHARDS}; 1 log b 0 100 21 50; 1 note b 30 70 3 50-99@3,100-16383@2; 0 note a 32 40 1 0-49@1"
    ));
    let refusal = moved.plan(&Target::Latest, &[write_at(25, "a", 20)]).unwrap_err().to_string();
    assert!(refusal.contains("slots 50-99 left shard 0"), "{refusal}");
}

/// One shard's objects through random snapshots, failovers and holes.
fn random_shard(random: &mut fastrand::Rng) -> (Vec<Snapshot>, Vec<Claim>, Vec<Segment>) {
    let (mut snapshots, mut claims, mut segments) = (Vec::<Snapshot>::new(), Vec::new(), Vec::new());
    let (mut branch, mut offset, mut parent) = (0, 0, None);
    for time in (10..400).step_by(5) {
        let mut roll = if snapshots.is_empty() { 0 } else { random.u8(..20) };
        if roll == 1 && parent.is_none() && branch < 15 {
            (parent, branch, offset) = (Some(id(&format!("{branch:x}"))), branch + 1, offset - random.u64(..10));
        } else if roll == 2 {
            (offset, parent, roll) = (offset + 50, None, 0);
        }
        let position = Position { id: id(&format!("{branch:x}")), offset };
        let here =
            Snapshot { shard: "0".into(), file: format!("s{time}"), position, time: Time(time), ..Default::default() };
        claims.extend(parent.map(|_| here.claim()));
        snapshots.extend([0, 3, 4].contains(&roll).then_some(here));
        let (first, last, end) = (Time(time), Time(time + 4), offset + random.u64(10..30));
        segments.push(Segment { end, last, parent: parent.take(), ..Segment::starting(position.id, offset, first) });
        offset = end;
    }
    (snapshots, claims, segments)
}

#[test]
fn pruning_that_stops_anywhere_leaves_every_retained_moment_as_it_was() {
    let mut removed = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (snapshots, claims, segments) = random_shard(&mut random);
        let build = |snapshots: &[Snapshot], segments: &[Segment]| {
            let manifest = |one: &Snapshot| Manifest::new(one.file.clone(), ManifestKind::Backup, vec![one.clone()]);
            let shards = [("0".into(), Shard::new(snapshots.to_vec(), claims.clone(), segments.to_vec()))].into();
            History::new("shop".into(), snapshots.iter().map(manifest).collect(), shards, Vec::new())
        };
        let mut joiner = Depth::default().joiner(&snapshots);
        segments.iter().for_each(|segment| joiner.add(*segment));
        let (before, outline) = (build(&snapshots, &segments), build(&snapshots, &joiner.finish()));
        assert_eq!(outline.windows(), before.windows(), "seed {seed}");
        let (horizon, count) = (random.u64(..450), random.usize(1..4));
        let retention = Retention { age: Some(Duration::from_millis(1000 - horizon)), backups: Some(count) };
        let expiry = outline.expiry(retention, Time(1000), Time::MAX);
        let share = [random.f64(), 1.0][random.usize(..2)];
        let (mut snapshots, mut segments) = (snapshots.clone(), segments.clone());
        snapshots.retain(|one| expiry.manifests.iter().all(|it| it.id != one.file) || random.f64() > share);
        removed += segments.extract_if(.., |segment| segment.last < expiry.floors["0"] && random.f64() < share).count();
        let after = build(&snapshots, &segments);
        let backups = before.backups().rev().take(count).map(|backup| Target::Backup(backup.id.clone()));
        for target in (horizon..410).map(|time| Target::Time(Time(time))).chain([Target::Latest]).chain(backups) {
            let plans = [&after, &before].map(|history| history.plan(&target, &[]).ok());
            assert_eq!(plans[0], plans[1], "seed {seed}, {target:?}");
        }
    }
    assert!(removed > 2000, "{removed}");
}

#[test]
fn a_count_alone_keeps_the_log_since_the_oldest_backup_and_a_drained_shard_goes() {
    let lines = "0 snapshot a 0 10 1 0-99@1; 0 log a 0 100 11 30; 0 note a 21 50 1 \"\";
        1 snapshot b 0 10 2 100-16383@2; 1 log b 0 90 11 39; 1 note b 20 50 3 0-99@3,100-16383@2; 1 log b 90 200 40 49;
        1 snapshot b 150 45 3 0-99@3,100-16383@2; 1 log b 200 300 50 70; 1 snapshot b 250 60 3 0-99@3,100-16383@2";
    let shards = shards(lines);
    let part = |one: &Snapshot| Manifest::new(one.time.0.to_string(), ManifestKind::Scheduled, vec![one.clone()]);
    let history = History::new(
        "shop".into(),
        shards.values().flat_map(|it| &it.snapshots).map(part).collect(),
        shards,
        Vec::new(),
    );
    assert_eq!(history.backups().map(|backup| backup.snapshots.len()).collect::<Vec<_>>(), [2, 1, 1]);
    let expiry = |backups| history.expiry(Retention { age: None, backups }, Time(1000), Time::MAX);
    assert!([None, Some(4)].into_iter().all(|backups| expiry(backups).floors.is_empty()));
    assert_eq!(expiry(Some(2)).floors, [("0", Time(45)), ("1", Time(40))].into());
    assert_eq!(expiry(Some(2)).manifests.iter().map(|it| &*it.id).collect::<Vec<_>>(), ["10", "10"]);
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
    let manifest = Manifest::new("nightly".into(), ManifestKind::Backup, snapshots);
    let history = History::new("shop".into(), vec![manifest], shards, Vec::new());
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
    assert!(!shards("0 snapshot a 180 25; 0 log a 100 200 21 30")["0"].has_base_for(fork(150).unwrap()));

    let shard = &shards("0 snapshot a 100 20; 0 snapshot a 180 25")["0"];
    for (server, fork, expected) in
        [("a", None, Some(180)), ("b", fork(150), Some(100)), ("b", fork(99), None), ("b", None, None)]
    {
        assert_eq!(shard.resumption_at_snapshot(id(server), fork).map(|found| found.position.offset), expected);
    }
}

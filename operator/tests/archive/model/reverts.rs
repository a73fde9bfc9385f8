//! Reverts of random windows in a cluster that goes on taking writes, and that moves slots inside some of them.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use russet_archive::Time;
use russet_resp::{Frame, SlotSet};
use testkit::{eventually, number_from_env};

use super::{
    data::{Group, show},
    ledger::{GROUPS, Ledger, words},
};
use crate::rig::{Archive, Server};

/// From the node that takes them.
fn ask(nodes: &[Server], commands: &str, index: usize) -> Vec<String> {
    let mut replies = None;
    eventually("a node answers", || {
        let is_answer = |replies: &Vec<Frame>| !replies.iter().any(|reply| matches!(reply, Frame::Error(_)));
        replies = nodes.iter().find_map(|node| node.send(&words(commands, index)).ok().filter(is_answer));
        replies.is_some()
    });
    replies.unwrap().iter().map(show).collect()
}

fn move_some_slots(ledger: &mut Ledger, nodes: &[Server]) {
    let primaries: Vec<&Server> = nodes.iter().filter(|node| node.info("is_primary") == "1").collect();
    let slots_of = |node: &Server| node.info("slots").parse::<SlotSet>().unwrap();
    let giver = primaries.iter().max_by_key(|node| slots_of(node).len()).unwrap();
    let taker = primaries.iter().min_by_key(|node| (slots_of(node).len(), node.port == giver.port)).unwrap();
    let slots: SlotSet = slots_of(giver).iter().skip(ledger.random.usize(..2000)).take(3000).collect();
    giver.run(&format!("RUSSET MOVE {slots} {}", taker.info("shard_name")));
    eventually("the slots have moved", || {
        slots.difference(&slots_of(taker)).is_empty() && giver.info("move_state") == "done"
    });
}

/// Returns the times at which a revert was under way.
pub fn check(ledger: &mut Ledger, archive: &Archive, nodes: &[Server]) -> Vec<Range<Time>> {
    // The model cannot tell whether a key that lives for a moment is still there to be put back.
    ledger.is_clock_sound = false;
    thread::sleep(Duration::from_secs(1));
    let count = number_from_env("RUSSET_TARGETS", 4);
    let mut totals = [0; 2];
    let spans = (0..count).map(|round| revert_a_window(ledger, archive, nodes, round, &mut totals)).collect();
    let [reverted, conflicts] = totals;
    eprintln!("{count} reverts put {reverted} keys back, and left {conflicts} to the writers that raced them");
    spans
}

fn revert_a_window(
    ledger: &mut Ledger,
    archive: &Archive,
    nodes: &[Server],
    round: u64,
    totals: &mut [u64; 2],
) -> Range<Time> {
    let by_writer = round.is_multiple_of(2);
    (0..GROUPS).for_each(|index| _ = ask(nodes, "DEL raced#;RPUSH raced# good", index));
    thread::sleep(Duration::from_millis(3));
    let since = Time::now();
    // What each group held before its first bad write. Only until then does it get good ones.
    let mut before = BTreeMap::<usize, Group>::new();
    for step in 0..40 {
        let index = ledger.random.usize(..GROUPS);
        if by_writer && !before.contains_key(&index) && ledger.random.bool() {
            ledger.write_as("good", nodes, index);
        } else {
            before.entry(index).or_insert_with(|| ledger.present(index).clone());
            ledger.write_as("bad", nodes, index);
        }
        if step == 20 && round % 8 < 2 {
            move_some_slots(ledger, nodes);
        }
    }
    (0..GROUPS).for_each(|index| _ = ask(nodes, "CLIENT SETNAME bad;RPUSH raced# bad", index));
    let until = Time(Time::now().0 + 1);
    thread::sleep(Duration::from_millis(3));

    let chosen = if by_writer { "--client bad" } else { "" };
    let line = format!("revert ARCHIVE --since {since} --until {until} {chosen} --into {} --yes", nodes[0].url());
    let began = Time::now();
    let (report, pushed) = while_racing(nodes, ledger.random.u64(..), || archive.run(&line));
    before.into_iter().for_each(|(index, group)| ledger.note(index, began, group));
    let conflicts: Vec<&str> =
        report["conflicts"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()).collect();
    assert!(conflicts.iter().all(|key| key.starts_with("raced")), "{report:#}");
    for (index, pushed) in pushed.iter().enumerate() {
        let (questions, replies): (Vec<_>, Vec<_>) = ledger.readings(ledger.present(index)).into_iter().unzip();
        assert_eq!(ask(nodes, &questions.join(";"), index), replies, "round {round}, group {index}: {report:#}");
        let is_conflict = conflicts.contains(&&*format!("raced{{{index}}}"));
        assert!(!is_conflict || *pushed > 0, "{report:#}");
        let wanted = format!("good{}{}", if is_conflict { " bad" } else { "" }, " racer".repeat(*pushed));
        assert_eq!(ask(nodes, "LRANGE raced# 0 -1", index), [wanted], "round {round}, group {index}: {report:#}");
    }
    totals[0] += ["added", "removed", "changed"].iter().map(|it| report[it].as_u64().unwrap()).sum::<u64>();
    totals[1] += conflicts.len() as u64;
    began..Time(Time::now().0 + 2)
}

/// Each group's list is pushed to from a random moment on. Returns how often each was.
fn while_racing<T>(nodes: &[Server], seed: u64, work: impl FnOnce() -> T) -> (T, [usize; GROUPS]) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let racer = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(seed);
            let starts: [u64; GROUPS] = std::array::from_fn(|_| Time::now().0 + random.u64(..4000));
            let mut pushed = [0; GROUPS];
            let deadline = Time::now().0 + 120_000;
            while !is_done.load(Relaxed) && Time::now().0 < deadline {
                let index = random.usize(..GROUPS);
                let is_racing = Time::now().0 >= starts[index];
                ask(nodes, if is_racing { "RPUSH raced# racer" } else { "INCR beside#" }, index);
                pushed[index] += usize::from(is_racing);
                thread::sleep(Duration::from_millis(5));
            }
            pushed
        });
        let outcome = work();
        is_done.store(true, Relaxed);
        (outcome, racer.join().unwrap())
    })
}

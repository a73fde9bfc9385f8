//! `serve`, `diff` and `history` at random moments, beside the model.

use std::{collections::BTreeSet, ops::Range};

use russet_archive::Time;
use serde_json::Value;
use testkit::{Client, number_from_env};

use super::{
    data::{Group, show},
    ledger::{GROUPS, Ledger, words},
};
use crate::rig::Archive;

/// The model has what this key holds in the end, and not at each moment.
const BRIEF: &str = "brief#";
/// Its members' scores are not in the model.
const PLACES: &str = "places#";
/// The keys whose readings are their items, as `history` shows those.
const FOLLOWED: [(&str, &str); 2] = [("count#", "GET count#"), ("list#", "LRANGE list# 0 -1")];

fn key_in(question: &str) -> &str {
    question.split(' ').find(|word| word.ends_with('#')).unwrap()
}

fn name(key: &str, index: usize) -> String {
    key.replace('#', &format!("{{{index}}}"))
}

fn reading(ledger: &Ledger, group: &Group, question: &str) -> String {
    let (_, reply) = ledger.readings(group).into_iter().find(|(asked, _)| *asked == question).unwrap();
    if reply == "-" { String::new() } else { reply }
}

fn items(event: &Value) -> String {
    let items = event["value"]["items"].as_array().cloned().unwrap_or_default();
    items.iter().map(|item| item.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn check(ledger: &mut Ledger, archive: &Archive, windows: &[(Time, Time)], lateness: u64, unsure: &[Range<Time>]) {
    let count = number_from_env("RUSSET_TARGETS", 10);
    let mut earlier = ledger.random_target(windows, unsure);
    let (_serving, port) = archive.serve(&format!("--time {earlier}"));
    let mut client = Client::connect(port).unwrap();
    let mut compared = 0;
    for _ in 0..count {
        let time = ledger.random_target(windows, unsure);
        assert_eq!(show(&client.call(&["RUSSET", "TIME", &time.to_string()])), time.to_string());
        check_shown(ledger, &mut client, time, lateness);
        compared += check_diff(ledger, archive, [earlier, time], lateness);
        check_history(ledger, archive, time, lateness);
        earlier = time;
    }
    eprintln!("{count} targets were served, compared and looked up; {compared} differing keys were the model's");
}

fn check_shown(ledger: &Ledger, client: &mut Client, time: Time, lateness: u64) {
    let known = |group: &Group| ledger.readings(group).into_iter().filter(|(question, _)| key_in(question) != BRIEF);
    let questions: Vec<_> = known(&Group::default()).map(|(question, _)| question).collect();
    for index in 0..GROUPS {
        let found: Vec<_> = client.pipeline(&words(&questions.join(";"), index)).unwrap().iter().map(show).collect();
        let is_found = |group: &&Group| known(group).map(|(_, reply)| reply).eq(found.iter().cloned());
        assert!(ledger.allowed(index, time, lateness).iter().any(is_found), "group {index} at {time}: {found:?}");
    }
}

/// Returns how many keys differ.
fn check_diff(ledger: &Ledger, archive: &Archive, [from, to]: [Time; 2], lateness: u64) -> usize {
    let report = archive.run(&format!("diff ARCHIVE --from {from} --to {to} --limit 1000"));
    let listed: Vec<&str> = report["keys"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()).collect();
    let is_modelled = |key: &str| key != BRIEF && key != PLACES;
    let mut differing = 0;
    for index in 0..GROUPS {
        let keys = ledger.readings(&Group::default()).into_iter().map(|(question, _)| key_in(question));
        let found: BTreeSet<_> = keys.filter(|key| is_modelled(key) && listed.contains(&&*name(key, index))).collect();
        let explains = |before: &Group, after: &Group| {
            let pairs = ledger.readings(before).into_iter().zip(ledger.readings(after));
            let changed = pairs.filter(|(old, new)| old != new).map(|((question, _), _)| key_in(question));
            changed.filter(|key| is_modelled(key)).collect::<BTreeSet<_>>() == found
        };
        let [before, after] = [from, to].map(|time| ledger.allowed(index, time, lateness));
        let is_explained = before.iter().any(|before| after.iter().any(|after| explains(before, after)));
        assert!(is_explained, "group {index} from {from} to {to}: {found:?}");
        differing += found.len();
    }
    differing
}

fn check_history(ledger: &mut Ledger, archive: &Archive, time: Time, lateness: u64) {
    let (index, (key, question)) = (ledger.random.usize(..GROUPS), FOLLOWED[ledger.random.usize(..FOLLOWED.len())]);
    let history = archive.run(&format!("history ARCHIVE {} --until {time} --full", name(key, index)));
    let last = history["events"].as_array().unwrap().last().map(items).unwrap_or_default();
    let mut allowed = ledger.allowed(index, time, lateness).into_iter().map(|group| reading(ledger, group, question));
    assert!(allowed.any(|value| value == last), "{key} of group {index} at {time}: {history:#}");
}

/// Every value that a key has had is there, once, and in order, with a writer.
pub fn check_whole_histories(ledger: &Ledger, archive: &Archive) {
    for index in 0..GROUPS {
        let (key, question) = FOLLOWED[index % FOLLOWED.len()];
        let mut wanted: Vec<String> = ledger.every_state(index).map(|group| reading(ledger, group, question)).collect();
        wanted.dedup();
        let history = archive.run(&format!("history ARCHIVE {} --full --limit 100000", name(key, index)));
        let mut found = vec![String::new()];
        for event in history["events"].as_array().unwrap() {
            if event["cause"] == "moved" {
                assert_eq!(Some(&items(event)), found.last(), "{history:#}");
            } else {
                assert!(
                    event["cause"] == "write" && event["user"] == "default" && event["client"].is_string(),
                    "{event}"
                );
                found.push(items(event));
            }
        }
        assert_eq!(found, wanted, "{key} of group {index}");
    }
}

use std::{fs::File, thread::sleep, time::Duration};

use serde_json::Value;

use super::{Shop, column, programs};
use crate::rig::{RUSSET, Workload};

fn counts(report: &Value) -> [u64; 4] {
    ["added", "removed", "changed", "conflictCount"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn a_window_is_put_back_whatever_it_did_and_that_is_reverted_in_turn() {
    for program in programs() {
        let shop = Shop::new(program, "");
        let mut workload = Workload::new(1);
        workload.write(&shop.server, 400);
        shop.server.run("HSET timed a 1 b 2;HEXPIRE timed 9999 FIELDS 1 a;SET moved 1;SELECT 5;SET doomed 1 EX 9999");
        shop.server.run("XADD jobs * n 1;XGROUP CREATE jobs all 0;XREADGROUP GROUP all one STREAMS jobs >");
        let (since, good) = (shop.moment(), shop.server.contents());
        workload.write(&shop.server, 400);
        shop.server.run("HPERSIST timed FIELDS 1 a;MOVE moved 1;COPY timed copied DB 2;XGROUP DESTROY jobs all");
        shop.server.run("SELECT 5;FLUSHDB;SWAPDB 3 4");
        let (until, bad) = (shop.moment(), shop.server.contents());
        let revert = format!("revert ARCHIVE --since {since} --until {until} --into {}", shop.server.url());

        let plan = shop.archive.run(&format!("{revert} --dry-run"));
        shop.archive.refuses(&revert, "there was no answer");
        assert_eq!(shop.server.contents(), bad);
        let done = shop.archive.run(&format!("{revert} --yes"));
        assert_eq!(shop.server.contents(), good, "{program}: {done:#}");
        assert_eq!((counts(&done), counts(&done)[3]), (counts(&plan), 0));

        let undone =
            shop.archive.run(&format!("{} --yes", done["undo"].as_str().unwrap().strip_prefix("russet ").unwrap()));
        assert_eq!(shop.server.contents(), bad, "{program}: {undone:#}");
    }
}

#[test]
fn a_key_that_was_written_since_is_listed_and_left() {
    for program in programs() {
        let shop = Shop::new(program, "");
        shop.server.run("MSET later good again good deleted good brief good other good fine good;SET short 1 PX 2500");
        let since = shop.moment();
        shop.server.run("MSET later bad again bad other bad fine bad short bad;DEL deleted;PEXPIRE brief 1300");
        let until = shop.moment();
        // The last two end with the values that the window left.
        shop.server.run("SET later new;SET again bad;SET deleted new;DEL deleted");
        sleep(Duration::from_millis(2500));
        shop.await_archive();

        let revert = format!("revert ARCHIVE --since {since} --until {until} --into {}", shop.server.url());
        std::fs::write(shop.archive.path("answer"), "Y\r\n").unwrap();
        let mut asking = shop.archive.command(&format!("{revert} --keys [^o]* -o json"));
        let output = asking.stdin(File::open(shop.archive.path("answer")).unwrap()).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("would revert 3 keys"), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(column(&report["conflicts"], "key"), ["again", "deleted", "later"], "{program}");
        let values = shop.server.run("MGET later again deleted brief other fine short");
        let values: Vec<_> = values.as_items().unwrap().iter().map(|it| it.as_str().unwrap_or("-")).collect();
        assert_eq!(values, ["new", "bad", "-", "good", "bad", "good", "-"], "{program}");
        if !shop.is_russet {
            shop.archive.refuses(&format!("{revert} --user default --yes"), "does not say who wrote");
        }
    }
}

#[test]
fn one_writer_s_changes_go_and_the_others_stay() {
    let mut shop = Shop::new(RUSSET, "");
    shop.server.run("ACL SETUSER job on nopass ~* +@all;MSET earlier 0 later 0 unarchived 0");
    let since = shop.moment();
    shop.server.run("INCR earlier;SET own 1");
    shop.server.run("AUTH job x;MSET earlier bad later 100 unarchived bad added bad");
    shop.server.run("INCR later");
    let until = shop.moment();
    shop.await_archive();
    shop.archiver.stop();
    shop.server.run("SET unarchived new");

    let revert =
        format!("revert ARCHIVE --since {since} --until {until} --user job --into {} --yes", shop.server.url());
    let report = shop.archive.run(&revert);
    assert_eq!(counts(&report), [0, 1, 1, 2]);
    let reasons = column(&report["conflicts"], "reason");
    assert!(reasons[0].starts_with("INCR by default at") && reasons[1].contains("no longer"), "{reasons:?}");
    let values = ["earlier", "own", "later", "unarchived"].map(|key| shop.server.text(&format!("GET {key}")));
    assert_eq!(values, ["1", "1", "101", "new"]);
    let again = shop.archive.run(&revert);
    assert_eq!((counts(&again), &again["unneeded"]), ([0, 0, 0, 2], &2.into()));
}

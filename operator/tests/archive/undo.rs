//! Finding a mistaken write, and restoring before it, without it, or only what it took.

use serde_json::{Value, json};
use testkit::REDIS;

use crate::{
    managed::{fenced_cluster, form, restore_into_cluster},
    rig::{Archive, Contents, RUSSET, Server, Workload, contents},
};

fn position(write: &Value) -> &str {
    write["position"].as_str().unwrap()
}

fn after(commands: &str) -> Contents {
    let server = Server::start(REDIS, "");
    server.run(commands);
    server.contents()
}

#[test]
fn one_write_is_found_and_undone() {
    require!(REDIS);
    for program in [RUSSET, REDIS] {
        let (archive, server) = (Archive::in_directory(), Server::start(program, ""));
        let mut archiver = archive.follow(&server, "");
        let start = "MSET user:1 ann user:2 bob lock mine n 10";
        server.run(&format!("{start};FLUSHALL;SET lock yours NX;INCR n;LPUSH user:1 x"));
        archive.run(&format!("backup {} --to ARCHIVE", server.url()));
        server.run("MULTI;SELECT 3;SET a 1;SET b 2;EXEC;SET c 3");
        archiver.stop();

        let found = |options: &str| archive.writes(options).iter().map(|it| it["command"].clone()).collect::<Vec<_>>();
        assert_eq!(found("--key user:*"), ["MSET", "FLUSHALL", "LPUSH"]);
        assert_eq!(found("--key n --command incr --command DEL"), ["INCR"]);
        assert_eq!(
            [found("--limit 2").len(), found("--until 2020-01-01T00:00:00Z").len(), found("--since now").len()],
            [2, 0, 0]
        );
        let (flush, pair) = (&archive.writes("--command FlushAll")[0], archive.writes("--key [ab] --command set"));
        assert_eq!(
            (position(&pair[0]), &pair[1]["db"], &pair[1]["commands"]),
            (position(&pair[1]), &json!(3), &json!(2))
        );

        assert_eq!(archive.restore(&format!("--before {}", position(flush))), after(start));
        let skips = format!("--skip {} --skip {}", position(&pair[0]), position(flush));
        archive.refuses(&format!("restore ARCHIVE {skips} --to-rdb out"), "2 keys cannot be computed");
        let skips = format!("{skips} --on-conflict earlier");
        assert_eq!(archive.restore(&skips), after(&format!("{start};INCR n;SELECT 3;SET c 3")));
        let report = archive.run(&format!("restore ARCHIVE {skips} --to-rdb out"));
        let conflicts: Vec<_> = report["conflicts"].as_array().unwrap().iter().map(|it| it["key"].clone()).collect();
        assert_eq!(conflicts, ["lock", "user:1"], "{report}");

        let (rest, offset) = position(flush).rsplit_once('-').unwrap();
        let inside = format!("{rest}-{}", offset.parse::<u64>().unwrap() + 3);
        archive.refuses(&format!("restore ARCHIVE --skip {inside} --to-rdb bad"), "inside a command");
        archive.refuses(&format!("restore ARCHIVE --before {inside} --to-rdb bad"), "inside a command");
        archive.refuses(
            &format!("restore ARCHIVE --before {} --skip {} --dry-run", position(flush), position(&pair[0])),
            "after the target",
        );
        archive.refuses("restore ARCHIVE --skip yesterday --dry-run", "is not a position");
    }
}

#[test]
fn a_clusters_flush_is_undone_on_every_shard() {
    require!(REDIS);
    let (archive, mut workload, (nodes, slots)) =
        (Archive::in_directory(), Workload::new(18), fenced_cluster("shop", 2));
    form(&nodes, &slots);
    let mut archiver = archive.follow(&nodes[0], "");
    workload.write_to_cluster(&nodes, 500);
    let before = crate::managed::moment(&nodes).1;
    nodes.iter().for_each(|node| _ = node.run("FLUSHALL"));
    nodes[0].run("SET later{b} 1");
    archive.await_time(russet_archive::Time::now());
    archiver.stop();

    let flushes = archive.writes("--command flushall");
    assert_eq!(archive.restore(&format!("--before {}", position(&flushes[0]))), before);
    let skips: String = flushes.iter().map(|flush| format!(" --skip {}", position(flush))).collect();
    assert_eq!(restore_into_cluster(&archive, &skips, 3), before.into_iter().chain(contents(&nodes)).collect());
}

#[test]
fn a_live_server_gets_some_keys_back_or_is_overwritten_after_a_safety_backup() {
    require!(REDIS);
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, ""));
    server.run("MSET user:1 ann user:2 bob cart:1 old;HSET user:3 a 1;HPEXPIREAT user:3 4102444800000 FIELDS 1 a");
    let original = server.contents();
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    server.run("FLUSHALL;MSET user:2 new other 1;HSET user:3 a 2");
    let restore = format!("restore ARCHIVE --into {}", server.url());

    let report = archive.run(&format!("{restore} --keys user:*"));
    assert_eq!((&report["keys"], &report["conflictCount"]), (&json!(1), &json!(2)), "{report}");
    assert_eq!(server.contents(), after("MSET user:1 ann user:2 new other 1;HSET user:3 a 2"));
    assert_eq!(server.run("HTTL user:3 FIELDS 1 a").as_items().unwrap()[0].as_integer(), Some(-1));
    archive.run(&format!("{restore} --keys user:2 --overwrite"));
    let mixed = server.contents();
    assert_eq!(mixed, after("MSET user:1 ann user:2 bob other 1;HSET user:3 a 2"));

    archive.refuses(&restore, "--overwrite");
    let report = archive.run(&format!("{restore} --overwrite"));
    assert_eq!(server.contents(), original);
    archive.run(&format!("restore {} --into {} --overwrite", report["safetyBackup"].as_str().unwrap(), server.url()));
    assert_eq!(server.contents(), mixed);

    let snapshots = archive.path(&format!("archive/v1/127.0.0.1-{}/shards/0/snapshots", server.port));
    std::fs::write(std::fs::read_dir(snapshots).unwrap().next().unwrap().unwrap().path(), "spoilt").unwrap();
    archive.refuses(&format!("{restore} --overwrite"), "is damaged");
    assert_eq!(server.contents(), mixed);
}

#[test]
fn keys_can_keep_the_time_that_they_had_left() {
    require!(REDIS);
    let (archive, server, target) = (Archive::in_directory(), Server::start(RUSSET, ""), Server::start(REDIS, ""));
    server.run("SET text 1 EX 1000;HSET hash a 1 b 2;HEXPIRE hash 1000 FIELDS 1 a;SET forever 1");
    let taken = archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    std::thread::sleep(std::time::Duration::from_millis(500));
    let began = russet_archive::Time::now().0;
    archive.run(&format!("restore ARCHIVE --expiry remaining --into {}", target.url()));
    let age =
        |now: u64| (now - serde_json::from_value::<russet_archive::Time>(taken["time"].clone()).unwrap().0) as i64;
    let times = |server: &Server| {
        let replies = server.run_all("PEXPIRETIME text;HPEXPIRETIME hash FIELDS 1 a;PEXPIRETIME forever");
        [&replies[0], &replies[1].as_items().unwrap()[0], &replies[2]].map(|time| time.as_integer().unwrap())
    };
    let ([text, field, forever], old) = (times(&target), times(&server));
    assert!((age(began)..=age(russet_archive::Time::now().0)).contains(&(text - old[0])));
    assert_eq!((field - old[1], forever), (text - old[0], -1));
}

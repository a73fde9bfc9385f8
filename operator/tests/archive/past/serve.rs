use std::{thread::sleep, time::Duration};

use serde_json::json;
use testkit::{Client, free_port};

use super::{Shop, column, programs};
use crate::rig::RUSSET;

#[test]
fn a_moment_is_served_read_only_with_its_own_clock_and_can_be_moved() {
    let shop = Shop::new(RUSSET, "--enable-debug-command yes");
    shop.server.run("DEBUG SET-ACTIVE-EXPIRE 0;SET a 1;SET brief 1 PX 1500;SET gone 1 PX 1;SELECT 3;SET far 1");
    shop.server.run("HSET fields x 1 y 2;HPEXPIRE fields 1 FIELDS 1 y");
    sleep(Duration::from_millis(5));
    let first = shop.moment();
    shop.server.run("SET a 2;FLUSHDB");
    shop.await_archive();
    sleep(Duration::from_millis(1500));
    let position = shop.archive.writes("--command flushdb")[0]["position"].as_str().unwrap().to_owned();

    let wanted = free_port();
    let (mut serving, port) = shop.archive.serve(&format!("--time {first} --port {wanted}"));
    assert_eq!(port, wanted);
    let mut client = Client::connect(port).unwrap();
    client.check("GET a => 1\nGET brief => 1\nEXISTS gone => 0\nDBSIZE => 3\nHLEN fields => 1");
    assert!((1..=1500).contains(&client.run("PTTL brief").parse::<u32>().unwrap()));
    for write in ["SET a 3", "FLUSHALL", r#"EVAL "redis.call('SET','a',3)" 0"#, "FUNCTION FLUSH"] {
        assert!(client.run(write).contains("READONLY"), "{write}");
    }
    for forbidden in ["REPLAY BEGIN", "SHUTDOWN", "CONFIG SET read-only no", "REPLICAOF NO ONE", "DEBUG SLEEP 0"] {
        assert!(client.run(forbidden).contains("NOPERM"), "{forbidden}");
    }

    assert!(client.run("RUSSET TIME 2020-01-01T00:00:00Z").contains("nearest restorable"));
    assert!(client.run("RUSSET TIME soon").contains("is not a time"));
    assert_eq!(client.run("RUSSET TIME"), first.to_string());
    let steps = format!("GET a;RUSSET TIME {position};GET a;RUSSET TIME latest;GET a;SELECT 3;GET far");
    let steps: Vec<Vec<&str>> = steps.split(';').map(|step| step.split(' ').collect()).collect();
    let replies = client.pipeline(&steps).unwrap();
    assert_eq!([0, 2, 4, 6].map(|at| replies[at].as_str()), [Some("1"), Some("2"), None, Some("1")]);

    shop.archive.refuses(&format!("serve ARCHIVE --port {port}"), "choose another --port");
    assert!(Client::connect(shop.server.port).unwrap().run("RUSSET TIME").contains("russet serve"));
    serving.stop();
    testkit::eventually("its server has ended", || Client::connect(port).is_err());
}

#[test]
fn a_diff_is_summed_up_by_prefix_and_goes_down_to_the_fields_that_are_asked_for() {
    for program in programs() {
        let shop = Shop::new(program, "");
        shop.server.run("HSET user:1 name ada city rome;SET user:2 x;SET cart:1 x;SADD same b a;SET timed x");
        let from = shop.moment();
        shop.server.run("HSET user:1 city oslo age 36;HDEL user:1 name;DEL cart:1;SET user:3 x;EXPIRE timed 999");
        shop.server.run("DEL same;SADD same a b;SET user:2 y;SET user:2 x;SELECT 1;SET user:1 other");
        let diff = format!("diff ARCHIVE --from {from} --to {}", shop.moment());

        let report = shop.archive.run(&diff);
        assert_eq!([&report["added"], &report["removed"], &report["changed"]], [2, 1, 2], "{report:#}");
        assert_eq!(report["prefixes"][0], json!({"prefix": "user:", "added": 2, "removed": 0, "changed": 1}));
        assert_eq!(column(&report["keys"], "key"), ["cart:1", "timed", "user:1", "user:1", "user:3"]);
        assert_eq!(report["keys"][2].get("fields"), None);

        let report = shop.archive.run(&format!("{diff} --keys user:1"));
        assert_eq!(column(&report["keys"][0]["fields"], "change"), ["added", "changed", "removed"]);
        let text = shop.archive.text(&format!("{diff} --keys user:* --limit 2"));
        assert!(text.contains("~ city: rome -> oslo") && text.contains("and 1 more key"), "{text}");
    }
}

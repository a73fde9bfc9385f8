use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};
use testkit::eventually;

use super::{Shop, column, programs};
use crate::rig::RUSSET;

/// Each event's database, its cause or its command's name, and the key's items.
fn outline(history: &Value) -> Vec<String> {
    let line = |event: &Value| {
        let command = event["command"].as_str().filter(|_| event["cause"] == "write");
        let what = command.map_or(event["cause"].as_str().unwrap(), |command| command.split(' ').next().unwrap());
        let items: Vec<String> = serde_json::from_value(event["value"]["items"].clone()).unwrap_or_default();
        format!("{} {what} {}", event["db"], items.join(",")).trim().into()
    };
    history["events"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn flushes_renames_moves_and_expiry_show_for_every_type() {
    for program in programs() {
        let shop = Shop::new(program, "");
        shop.server.run("SET k 1;SET other k;INCR k;MSET k 2 j 1;MOVE k 2;SWAPDB 0 2;FLUSHALL");
        shop.server.run("RPUSH k a b;DEL j k;ZADD k 1.5 m;DEL k;XADD k 1-1 f v;DEL k;HSET k f v");
        let late = shop.moment();
        shop.server.run("HSET k g w;PEXPIRE k 5");
        shop.server.run("SADD left a b;SADD right c;SUNIONSTORE both left right;RENAME both made;RENAME made last");
        eventually("it has expired", || shop.server.run("EXISTS k").as_integer() == Some(0));
        shop.await_archive();

        let history = shop.archive.run("history ARCHIVE k");
        let wanted = [
            ["0 SET 1", "0 INCR 2", "0 MOVE", "2 MOVE 2", "0 SWAPDB 2", "2 SWAPDB", "0 FLUSHALL", "0 RPUSH a,b"],
            [
                "0 DEL",
                "0 ZADD m=1.5",
                "0 DEL",
                "0 XADD 1-1=f v,last-id=1-1",
                "0 DEL",
                "0 HSET f=v",
                "0 HSET f=v,g=w",
                "0 PEXPIREAT f=v,g=w",
            ],
        ];
        assert_eq!(outline(&history), [&wanted.concat()[..], &["0 expired"]].concat(), "{program}");
        assert_eq!(
            history["events"][14]["changes"],
            json!([{"field": "g", "change": "added", "before": null, "after": "w"}])
        );
        assert_eq!(history["events"][0]["user"], json!(shop.is_russet.then_some("default")));

        let since = outline(&shop.archive.run(&format!("history ARCHIVE k --since {late}")));
        assert_eq!(since[..2], ["0 start f=v", "0 HSET f=v,g=w"]);
        let limited = shop.archive.run("history ARCHIVE k --limit 1");
        assert_eq!(outline(&limited), ["0 start f=v,g=w", "0 expired"]);
        assert!(limited["omitted"].as_u64() >= Some(14), "{limited}");
        assert_eq!(outline(&shop.archive.run("history ARCHIVE made")), ["0 RENAME a,b,c", "0 RENAME"]);
        assert!(shop.archive.text("history ARCHIVE never").contains("there was no key never"));
    }
}

#[test]
fn an_eviction_a_hole_and_a_key_of_any_bytes_show() {
    let mut shop = Shop::new(RUSSET, "--maxmemory-policy allkeys-random --repl-backlog-size 16kb");
    shop.server.send_bytes(&[vec![&b"SET"[..], b"\xff\x00", b"one"], vec![b"SET", b"k", b"one"]]).unwrap();
    shop.server.run("CONFIG SET maxmemory 1");
    eventually("all is evicted", || shop.server.run("DBSIZE").as_integer() == Some(0));
    shop.server.run("CONFIG SET maxmemory 0;SET k two");
    shop.await_archive();
    shop.archiver.stop();
    sleep(Duration::from_millis(50));
    shop.server.run(&format!("SET k unseen;SET k three;{}", format!("SET filler {};", "x".repeat(1000)).repeat(3000)));
    eventually("the backlog has moved on", || {
        shop.server.info("repl_backlog_histlen").parse::<u32>().unwrap() < 1 << 20
    });
    shop.archiver = shop.archive.follow(&shop.server, "");
    shop.server.run("SET k four");
    shop.await_archive();

    let history = shop.archive.run("history ARCHIVE k");
    assert_eq!(outline(&history), ["0 SET one", "0 evicted", "0 SET two", "0 start three", "0 SET four"]);
    assert_eq!(history["holes"].as_array().unwrap().len(), 1);
    assert_eq!(outline(&shop.archive.run(r#"history ARCHIVE "\xff\x00""#)), ["0 SET one", "0 evicted"]);
    let revert = format!(
        "revert ARCHIVE --since {} --until now --into {}",
        history["events"][2]["time"].as_str().unwrap(),
        shop.server.url()
    );
    shop.archive.refuses(&revert, "lacks writes from before");
}

#[test]
fn the_log_names_each_writer_and_sums_writes_up() {
    let shop = Shop::new(RUSSET, "");
    shop.server.run("ACL SETUSER job on nopass ~* +@all;SET brief 1 PX 1");
    shop.server.run("AUTH job x;CLIENT SETNAME deploy-7;SET a 1;MULTI;SET b 1;DEL a;EXEC;CLIENT SETNAME web;SET c 1");
    shop.server.run("CLIENT SETNAME deploy-8;EVAL redis.call('SET','d',1) 0");
    eventually("it has expired", || shop.server.run("DBSIZE").as_integer() == Some(3));
    // The reply to a waiting client is that client's write, though another's command lets it happen.
    let mut waiting = testkit::Client::connect(shop.server.port).unwrap();
    waiting.check("CLIENT SETNAME waiter => OK");
    waiting.send_line("BLPOP queue 0");
    eventually("it waits", || shop.server.info("blocked_clients") == "1");
    shop.server.run("RPUSH queue x");
    shop.await_archive();

    let keys = |options| column(&json!(shop.archive.writes(options)), "keys").concat().replace(['[', ']', '"'], "");
    assert_eq!(keys("--user job"), "abac");
    assert_eq!(keys("--client deploy-*"), "abad");
    assert_eq!(keys("--user default --client deploy-*"), "d");
    assert_eq!(column(&json!(shop.archive.writes("--client waiter")), "command"), ["LPOP"]);
    assert!(shop.archive.text("log ARCHIVE --key brief").contains("DEL brief  by the server"));

    let summary = shop.archive.run("log ARCHIVE --summary");
    assert_eq!(summary["commands"], json!({"SET": 5, "DEL": 2, "RPUSH": 1, "LPOP": 1}));
    assert_eq!((&summary["writers"][0]["client"], &summary["writers"][0]["writes"]), (&json!("deploy-7"), &json!(3)));
    assert!(shop.archive.text("log ARCHIVE --summary --user job").contains("job (deploy-7)"));

    if let Some(stock) = programs().get(1).map(|program| Shop::new(program, "")) {
        stock.server.run("SET a 1");
        stock.await_archive();
        stock.archive.refuses("log ARCHIVE --user default", "does not say who wrote");
    }
}

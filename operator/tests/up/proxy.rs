//! Clients that know one server, through `spec.proxy`.

use std::{
    collections::BTreeSet,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use russet_client::Address;
use russet_resp::Frame;
use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{Client, RQ, eventually, show};

use crate::{
    CLUSTER, SENTINEL,
    rig::{Up, send},
    security::{authority, certificate},
};

impl Up {
    pub fn with_proxy(kind: &str, spec: Value) -> Self {
        let mut up = Self::new(kind, spec);
        up.start();
        eventually("the proxy listens", || Client::connect(up.proxy_port()).is_ok());
        up
    }

    pub fn proxy_port(&self) -> u16 {
        self.port + 4999
    }

    fn through_proxy(&self) -> Client {
        let mut client = Client::connect(self.proxy_port()).unwrap();
        client.check(&format!("AUTH {} => OK", self.endpoint(0).password.unwrap()));
        client
    }

    /// Counts up on several keys in pipelines. Each reply must be the next number, so none is lost, repeated or refused.
    fn count_during(&self, change: impl FnOnce()) {
        let (stop, mut client) = (AtomicBool::new(false), self.through_proxy());
        let prefix = fastrand::u32(..);
        let commands: Vec<_> = (0..60).map(|place| vec!["INCR".into(), format!("{prefix}:{}", place % 20)]).collect();
        thread::scope(|scope| {
            let counter = scope.spawn(|| {
                for round in (0..).take_while(|_| !stop.load(Relaxed)) {
                    let wanted: Vec<_> = (0..60).map(|place| Frame::Integer(3 * round + place / 20 + 1)).collect();
                    assert_eq!(client.pipeline::<String>(&commands).unwrap(), wanted);
                    thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
            stop.store(true, Relaxed);
            counter.join().and(outcome).unwrap();
        });
    }
}

fn scan_some(client: &mut Client, cursor: &mut String, found: &mut BTreeSet<String>) {
    let reply = client.call(&["SCAN", cursor, "MATCH", "key:*", "COUNT", "50"]);
    let [next, keys] = reply.as_items().unwrap() else { panic!("{reply:?}") };
    found.extend(keys.as_items().unwrap().iter().map(show));
    *cursor = show(next).parse::<u64>().unwrap().to_string();
}

#[test]
fn a_cluster_looks_like_one_server() {
    let up = Up::with_proxy(CLUSTER, json!({"replicasPerShard": 0, "proxy": {}, "config": {"cluster-databases": "2"}}));
    let mut client = up.through_proxy();
    client.check(
        r##"MSET a 1 b 2 c 3 {a}x 4 => OK
        MGET c none a {a}x b => [3 nil 1 4 2]
        EXISTS a b none a => 3
        KEYS ? => [a b c]
        DBSIZE => 4
        RENAME a b => !CROSSSLOT...
        MULTI
        INCR a => QUEUED
        GET {a}x
        EXEC => [2 4]
        MULTI
        INCR a
        INCR b
        EXEC => !CROSSSLOT...
        MULTI
        INCR a
        SELECT 1 => !ERR...
        EXEC => !EXECABORT...
        GET a => 2
        SELECT 1
        SET a other
        SELECT 2 => !ERR DB index is out of range
        DBSIZE => 1
        SELECT 0
        SCRIPT LOAD "return redis.call('get', KEYS[1])" => 4e6d8fc8bb01276962cce5371fa795a7763657ae
        EVALSHA 4e6d8fc8bb01276962cce5371fa795a7763657ae 1 b => 2
        FUNCTION LOAD "#!lua name=own\nredis.register_function('first', function(keys) return keys[1] end)" => own
        FCALL first 1 a => a
        FCALL first 1 b => b
        CLUSTER SLOTS => !ERR This instance has cluster support disabled
        CLIENT REPLY OFF => !ERR 'client|reply' is not available...
        NOTHING => !ERR unknown command...
        HELLO 3 SETNAME ann
        CLIENT GETNAME => ann
        HSET h f 1
        DEL a b h none => 3"##,
    );
    assert!(matches!(client.call(&["CONFIG", "GET", "timeout"]), Frame::Map(_)));
    let info = client.run("INFO");
    assert!(info.contains("cluster_enabled:0") && info.contains("db0:keys=2,"), "{info}");

    let mut other = up.through_proxy();
    for (meddling, outcome) in [("GET c", "[OK]"), ("INCR c", "nil")] {
        client.check("WATCH c\nMULTI\nSET c 3");
        other.check(meddling);
        assert_eq!(client.run("EXEC"), outcome);
    }
    client.send_line("BLPOP list 0");
    eventually("it is counted on its shard", || other.run("INFO clients").contains("blocked_clients:1"));
    assert!(other.run("CLIENT LIST").contains("cmd=blpop"));
    other.check("GET c => 4\nRPUSH list item");
    assert_eq!(show(&client.receive()), "[list item]");

    // More than the sockets hold, all sent before any reply is read.
    let value = "x".repeat(100_000);
    let commands: Vec<_> = (0..400).flat_map(|_| [vec!["SET", "large", &value], vec!["GET", "large"]]).collect();
    assert_eq!(other.pipeline(&commands).unwrap()[799].as_str(), Some(&*value));
    other.check("FLUSHALL\nDBSIZE => 0");
}

#[test]
fn moves_handovers_and_restarts_cost_a_client_no_error_and_a_scan_no_key() {
    let up = Up::with_proxy(CLUSTER, json!({"shards": 2, "proxy": {}}));
    up.write(0..3000);
    let [mut scanner, mut subscriber, mut waiter] = [(); 3].map(|()| up.through_proxy());
    subscriber.check(
        "SUBSCRIBE news => [subscribe news 1]\nSSUBSCRIBE a => [ssubscribe a 1]\nGET a => !ERR Can't execute...",
    );
    waiter.send_line("BLPOP a 0");
    let (mut cursor, mut found) = ("0".to_string(), BTreeSet::new());
    up.count_during(|| {
        for spec in [json!({"shards": 4}), json!({"shards": 2, "config": {"tcp-backlog": "400"}})] {
            (0..15).for_each(|_| scan_some(&mut scanner, &mut cursor, &mut found));
            up.change(
                CLUSTER,
                json!({"proxy": {}, "shards": spec["shards"], "config": spec.get("config").unwrap_or(&json!({}))}),
            );
        }
    });
    while cursor != "0" {
        scan_some(&mut scanner, &mut cursor, &mut found);
    }
    assert_eq!(found.len(), 3000);
    scanner.check("RPUSH a item");
    assert_eq!(show(&waiter.receive()), "[a item]");
    for (publish, message) in [("PUBLISH news 1", "[message news 1]"), ("SPUBLISH a 2", "[smessage a 2]")] {
        eventually("the subscription has followed", || scanner.run(publish) == "1");
        assert_eq!(show(&subscriber.receive()), message);
    }
}

#[test]
fn a_primary_is_followed_and_a_write_of_unknown_fate_is_not_sent_again() {
    let up = Up::with_proxy(SENTINEL, json!({"replicas": 2, "proxy": {}}));
    up.count_during(|| {
        for _ in 0..2 {
            let old = up.primaries()[0];
            let run = up.info(old, "run_id");
            drop(up.signal(old, Signal::TERM));
            eventually("it is back", || up.info(old, "master_link_status") == "up" && up.info(old, "run_id") != run);
            eventually("all are in sync", || up.info(up.primaries()[0], "in_sync").split([',', ' ']).count() == 3);
        }
    });
    let [mut writer, mut reader] = [(); 2].map(|()| up.through_proxy());
    writer.check("SET n 1\nMULTI\nDBSIZE\nKEYS n\nEXEC\nMSET a 1 b 2\nRENAME a b");
    let _frozen = up.signal(up.primaries()[0], Signal::STOP);
    reader.send_line("GET n");
    writer.check("INCR n => !ERR the connection to the server was lost, so this command may or may not have run");
    assert_eq!(show(&reader.receive()), "1");
    writer.check("INCR n => 2");
}

#[test]
fn each_client_is_judged_by_its_own_login_over_tls() {
    let (issuer, mut up) = (authority("own"), Up::new(CLUSTER, json!({})));
    let spec = json!({"shards": 2, "replicasPerShard": 0, "proxy": {}, "auth": {"usersSecret": "users"}, "tls": {"secretName": "tls"}});
    let tls = certificate(&issuer, &[&issuer]);
    let edit = |up: &Up, password: &str| {
        let users = json!({"users.acl": format!("user ann on >{password} ~ann:* +get +set +exec")});
        up.edit_with_secrets(CLUSTER, spec.clone(), &[("users", users), ("tls", tls.clone())]);
    };
    edit(&up, "old");
    up.start();
    let stranger = russet_client::Endpoint {
        user: None,
        password: None,
        ..up.endpoint(0).at(Address::new(up.host, up.proxy_port()))
    };
    let run = |lines: &str| {
        let replies = send(&stranger, &lines.split(';').map(String::from).collect::<Vec<_>>()).unwrap_or_default();
        replies
            .iter()
            .map(|reply| show(reply).split(' ').next().unwrap_or_default().to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    eventually("the proxy answers", || run("GET a") == "!NOAUTH");
    let tried = run("AUTH ann wrong;GET ann:1;AUTH ann old;SET ann:1 x;GET b;FLUSHALL;MULTI;GET ann:1;RESET;GET ann:1");
    assert_eq!(tried, "!WRONGPASS !NOAUTH OK OK !NOPERM !NOPERM !NOPERM x RESET !NOAUTH");
    edit(&up, "new");
    eventually("the new password works", || run("AUTH ann new;GET ann:1") == "OK x");
    eventually("the old one does not", || run("AUTH ann old;GET ann:1") == "!WRONGPASS !NOAUTH");
}

#[test]
fn keys_that_are_kept_together_keep_their_names_and_rq_runs_on_them() {
    let up = Up::with_proxy(CLUSTER, json!({"replicasPerShard": 0, "proxy": {"keepTogether": ["rq:*", "own*"]}}));
    up.through_proxy().check(
        "RPUSH own:a 1 2\nLMOVE own:a own:b LEFT LEFT => 1\nBLPOP own:c own:b 0 => [own:b 1]\nSET plain 1
        XADD own:s 1 f v\nXREAD STREAMS own:s 0 => [[own:s [[1-0 [f v]]]]]\nKEYS * => [own:a own:s plain]
        KEYS own:a => [own:a]\nSCAN 0 MATCH own:s COUNT 99999\nMULTI\nDEL own:s\nLMPOP 1 own:a LEFT\nEXEC => [1 [own:a [2]]]",
    );
    require!(RQ);
    let script = "import faulthandler, os, redis, rq
faulthandler.dump_traceback_later(60, exit=True)
server = redis.from_url(os.environ['URL'])
queues = [rq.Queue(name, connection=server) for name in ('high', 'low')]
first = queues[1].enqueue('math.sqrt', 81)
second = queues[0].enqueue('math.sqrt', 4, depends_on=first)
failing = queues[0].enqueue('math.sqrt', -1)
worker = rq.Worker(queues, connection=server)
# With any server, RQ's end takes a minute if UNSUBSCRIBE is answered before it has stopped its listener.
worker.unsubscribe = lambda: None
worker.work(burst=True)
print(first.return_value(), second.return_value(), failing.get_status().value)";
    let url = up.endpoint(0).at(Address::new(up.host, up.proxy_port())).reveal();
    let output = Command::new("python3").args(["-c", script]).env("URL", url).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).ends_with("9.0 2.0 failed\n"), "{output:?}");
}

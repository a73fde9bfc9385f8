use std::process::Command;
use testkit::{Server, eventually, has};

fn number(server: &Server, field: &str) -> usize {
    server.info(field).parse().unwrap()
}

fn fill(server: &Server, prefix: &str, count: usize, size: usize, options: &str) {
    let set = format!("redis.call('SET','{prefix}'..i,string.rep('x',{size}){options})");
    for start in (0..count).step_by(100) {
        let last = (start + 100).min(count) - 1;
        server.client().check(&format!("EVAL \"for i={start},{last} do {set} end\" 0"));
    }
}

#[test]
fn each_policy_keeps_to_maxmemory_and_spares_what_it_should() {
    let evicting = "allkeys-lru allkeys-lfu allkeys-random volatile-lru volatile-lfu volatile-random volatile-ttl";
    for policy in evicting.split(' ') {
        let server = Server::russet(&format!("--maxmemory 8mb --maxmemory-policy {policy}"));
        fill(&server, "kept", 200, 1000, "");
        fill(&server, "cached", 8000, 2000, ",'EX',1000");
        assert!(number(&server, "used_memory") < 9 << 20 && number(&server, "evicted_keys") > 3000, "{policy}");
        let kept = server.client().call(&["KEYS", "kept*"]).as_items().unwrap().len();
        assert_eq!(kept == 200, policy.starts_with("volatile"), "{policy} kept {kept}");
    }
    let server = Server::russet("--maxmemory 8mb");
    server.client().check("SETRANGE big 9000000 x\nSET a 1 => !OOM...\nSTRLEN big => 9000001\nDEL big");
    eventually("writes are taken again", || server.run("SET a 1") == "OK");
}

#[test]
fn activedefrag_gives_memory_back() {
    let options = "--activedefrag no --active-defrag-ignore-bytes 1mb --active-defrag-cycle-min 50";
    let server = Server::russet(options);
    fill(&server, "key", 60_000, 900, "");
    server.client().check("EVAL \"for i=0,59999 do if i%8>0 then redis.call('DEL','key'..i) end end\" 0\nMEMORY PURGE");
    let (before, data) = (number(&server, "used_memory_rss"), server.run("DEBUG DIGEST"));
    server.client().check("CONFIG SET activedefrag yes");
    eventually("the process shrinks", || number(&server, "used_memory_rss") + (15 << 20) < before);
    assert_eq!(server.run("DEBUG DIGEST"), data);
}

#[test]
fn a_client_that_does_not_read_waits_and_evicts_nothing() {
    let server = Server::russet("--maxmemory 20mb --maxmemory-policy allkeys-lru");
    fill(&server, "key", 100, 100_000, "");
    let mut slow = server.client();
    (0..1000).for_each(|_| slow.send_line("GET key1"));
    slow.send_line("INCR done");
    slow.stream.shutdown(std::net::Shutdown::Write).unwrap();
    eventually("its replies pile up", || number(&server, "mem_clients_normal") > 1 << 20);
    server.client().check("GET done => nil");
    (0..1000).for_each(|_| assert_eq!(slow.receive().as_bytes().unwrap().len(), 100_000));
    assert_eq!(slow.receive(), russet_resp::Frame::Integer(1));
    assert_eq!(number(&server, "evicted_keys"), 0);
}

#[test]
fn maxmemory_clients_closes_the_largest_client() {
    let server = Server::russet("--maxmemory-clients 4mb");
    fill(&server, "key", 1, 100_000, "");
    let (mut slow, mut other) = (server.client(), server.client());
    (0..1000).for_each(|_| slow.send_line("GET key0"));
    server.await_info("evicted_clients", "1");
    other.check("PING => PONG");
}

#[test]
fn a_follower_that_takes_no_snapshot_is_dropped_at_the_spill_limit() {
    let server = Server::russet("--repl-snapshot-spill-limit 1mb");
    fill(&server, "key", 300, 100_000, "");
    let mut follower = server.client();
    follower.send_line("SYNC");
    eventually("it is dropped", || server.log().contains("would pass repl-snapshot-spill-limit"));
    server.client().check("SAVE");
}

#[test]
fn redis_cli_finds_big_and_hot_keys() {
    if has("redis-cli") {
        let server = Server::russet("--maxmemory-policy allkeys-lfu");
        let mut client = server.client();
        client.write_sample("key", 200);
        client.check(
            "SETRANGE largest 500000 x\nSET hottest 1\nEVAL \"for i=1,5000 do redis.call('GET','hottest') end\" 0",
        );
        let findings = [
            ("--bigkeys", "string found \"largest\" has 500001 bytes"),
            ("--memkeys", "string found \"largest\" has"),
            ("--hotkeys", "keyname: \"hottest\""),
        ];
        for (flag, finding) in findings {
            let output = Command::new("redis-cli").args(["-p", &server.port.to_string(), flag]).output().unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success() && report.contains(finding), "{report}");
        }
    }
}

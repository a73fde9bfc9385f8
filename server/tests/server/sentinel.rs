//! Sentinels: those that watch from outside, beside stock ones, and the managed kind.

use crate::{
    RUSSET,
    deployment::{Ledger, await_settled, with_sentinels},
};
use std::time::Instant;
use testkit::{Client, Server, eventually, has, number_from_env, show};

/// Servers with these priorities, the first of them the primary, and a Sentinel of each of these programs.
pub fn watched(server: &'static str, priorities: &[u32], programs: &[&'static str]) -> (Vec<Server>, Vec<Server>) {
    let mut servers: Vec<Server> = Vec::new();
    for priority in priorities {
        let role = servers.first().map(|primary| format!("--replicaof 127.0.0.1 {}", primary.port)).unwrap_or_default();
        let options = format!("--appendonly yes --repl-diskless-sync-delay 0 --replica-priority {priority} {role}");
        servers.push(Server::new(server, &options).started());
    }
    servers[1..].iter().for_each(|replica| replica.await_info("master_link_status", "up"));
    let start = |program: &&'static str| {
        let sentinel = Server::new(program, "sentinel.conf --sentinel");
        let lines = format!(
            "# mine\nsentinel monitor mymaster 127.0.0.1 {} 2\nsentinel down-after-milliseconds mymaster 2000\n",
            servers[0].port
        );
        std::fs::write(sentinel.path("sentinel.conf"), lines + "sentinel failover-timeout mymaster 5000\n").unwrap();
        sentinel.started()
    };
    let sentinels: Vec<_> = programs.iter().map(start).collect();
    await_primary(&sentinels, &servers, 0);
    (servers, sentinels)
}

/// Until every Sentinel knows everyone, and every server that runs follows this one.
#[track_caller]
fn await_primary(sentinels: &[Server], servers: &[Server], primary: usize) {
    let (port, replicas) = (servers[primary].port, servers.len() - 1);
    let wanted =
        format!("name=mymaster,status=ok,address=127.0.0.1:{port},slaves={replicas},sentinels={}", sentinels.len());
    let linked = servers.iter().filter(|server| server.is_running()).count() - 1;
    for sentinel in sentinels {
        sentinel.await_info("master0", &wanted);
        eventually("it sees the replicas linked", || {
            sentinel
                .run("SENTINEL REPLICAS mymaster")
                .matches(&format!("ok master-host 127.0.0.1 master-port {port}"))
                .count()
                == linked
                && !sentinel.run("SENTINEL MASTERS").contains("failover_in_progress")
        });
    }
}

fn events_until(subscriber: &mut Client, last: &str) -> Vec<String> {
    let mut events: Vec<String> = Vec::new();
    while events.last().is_none_or(|event| !event.starts_with(last)) {
        events.push(show(&subscriber.receive()).trim_start_matches("[pmessage * ").trim_end_matches(']').into());
    }
    events
}

#[test]
fn sentinels_promote_the_preferred_replica_and_remember_it() {
    let (mut servers, mut sentinels) = watched(RUSSET, &[100, 100, 10, 0], &[RUSSET; 3]);
    let (old, new, mut subscriber) = (servers[0].port, servers[2].port, sentinels[0].client());
    subscriber.check("PSUBSCRIBE *");
    sentinels[0].client().check(
        "SET a 1 => !ERR unknown command 'SET'...\nROLE => [sentinel [mymaster]]\nSENTINEL CKQUORUM mymaster => OK 3 usable...
        SENTINEL GET-MASTER-ADDR-BY-NAME other => nil\nSENTINEL MASTER other => !ERR No such master with that name",
    );
    servers[0].client().check("SET a 1\nWAIT 3 0 => 3\nSENTINEL MASTERS => !ERR unknown command 'SENTINEL'...");
    servers[0].kill();
    let events = events_until(&mut subscriber, "+switch-master");
    assert!(events.contains(&format!("+sdown master mymaster 127.0.0.1 {old}")), "{events:?}");
    assert_eq!(events.last().unwrap(), &format!("+switch-master mymaster 127.0.0.1 {old} 127.0.0.1 {new}"));
    servers[0].start();
    await_primary(&sentinels, &servers, 2);
    servers[2].client().check("INCR a => 2\nWAIT 3 0 => 3");

    let id = sentinels[0].run("SENTINEL MYID");
    // The largest epoch that a peer can send must read back.
    sentinels[0].client().check(&format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {new} {} {id}", i64::MAX));
    servers.iter_mut().chain(&mut sentinels).for_each(Server::kill);
    sentinels[0].start();
    sentinels[0]
        .client()
        .check(&format!("SENTINEL MYID => {id}\nSENTINEL GET-MASTER-ADDR-BY-NAME mymaster => [127.0.0.1 {new}]"));
    assert!(sentinels[0].info("master0").ends_with("slaves=3,sentinels=3"));
    assert!(std::fs::read_to_string(sentinels[0].path("sentinel.conf")).unwrap().starts_with("# mine\n"));
}

#[test]
fn a_killed_primary_is_replaced_each_time() {
    let (mut servers, sentinels) = watched(RUSSET, &[100, 100], &[RUSSET; 3]);
    for round in 0..number_from_env("KILLS", 1) as usize {
        let (old, new) = (round % 2, 1 - round % 2);
        servers[old].client().check("SET a 1\nWAIT 1 0 => 1");
        servers[old].kill();
        let killed = Instant::now();
        let address = format!("[127.0.0.1 {}]", servers[new].port);
        eventually("all say so", || {
            sentinels.iter().all(|it| it.run("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster") == address)
        });
        servers[new].client().check("INCR a => 2");
        println!("writes resumed {:?} after the kill", killed.elapsed());
        servers[old].start();
        await_primary(&sentinels, &servers, new);
    }
}

#[test]
fn an_ordered_failover_loses_nothing() {
    let (servers, sentinels) = watched(RUSSET, &[100, 100], &[RUSSET; 2]);
    let ledger = Ledger::start(&servers, 10);
    for round in 1..=number_from_env("HANDOVERS", 2) as usize {
        sentinels[round % 2].client().check("SENTINEL FAILOVER mymaster => OK");
        await_primary(&sentinels, &servers, round % 2);
        ledger.await_writes(50);
    }
    ledger.stop().assert_kept(&servers);
}

#[test]
fn a_primary_that_restarts_empty_is_replaced_by_its_replica() {
    let (mut servers, sentinels) = watched(RUSSET, &[100, 100], &[RUSSET; 2]);
    servers[0].client().check("SET a 1\nWAIT 1 0 => 1");
    servers[0].lose_disk();
    servers[0].start();
    await_primary(&sentinels, &servers, 1);
    servers.iter().for_each(|server| server.client().check("GET a => 1"));
}

#[test]
fn stock_sentinels_and_servers_take_part() {
    // Neither kind of Sentinel has a quorum without the other.
    if has("redis-server") {
        let (mut servers, sentinels) = watched("redis-server", &[100, 100], &[RUSSET, "redis-server"]);
        servers[0].client().check("SET a 1\nWAIT 1 0 => 1");
        servers[0].kill();
        await_primary(&sentinels, &servers, 1);
        servers[1].client().check("INCR a => 2");
    }
}

#[test]
fn groups_are_added_by_name_with_passwords() {
    let primary = Server::russet("--requirepass 'se cret'");
    let mut sentinel = Server::new(RUSSET, "--sentinel");
    assert!(sentinel.try_start().unwrap_err().contains("a Sentinel needs a config file"));
    sentinel.options = "sentinel.conf --sentinel".into();
    std::fs::write(sentinel.path("sentinel.conf"), "sentinel notification-script a /bin/true").unwrap();
    assert!(sentinel.try_start().unwrap_err().contains("sentinel notification-script"));
    std::fs::write(sentinel.path("sentinel.conf"), "\u{feff}SENTINEL resolve-hostnames yes\r\n").unwrap();
    sentinel.start();
    sentinel.client().check(&format!(
        "SENTINEL MONITOR a localhost {} 1 => OK
        SENTINEL MONITOR a localhost 1 1 => !ERR Duplicate master name.
        SENTINEL MONITOR \"b\\nport 1\" localhost 1 1 => !ERR A master's name...
        SENTINEL SET a quorum 0 => !ERR '0' is not a number in range
        SENTINEL SET a auth-pass 'se cret' down-after-milliseconds 500 => OK
        SENTINEL CONFIG SET announce-port 7 => OK
        SENTINEL FAILOVER a => !NOGOODSLAVE...",
        primary.port
    ));
    sentinel.kill();
    sentinel.start();
    let mut client = primary.client();
    client.check("AUTH 'se cret'\nSUBSCRIBE __sentinel__:hello");
    assert!(show(&client.receive()).ends_with(&format!(
        ",7,{},0,a,localhost,{},0]",
        sentinel.run("SENTINEL MYID"),
        primary.port
    )));
    sentinel.client().check("SENTINEL RESET * => 1\nSENTINEL REMOVE a => OK\nSENTINEL MASTERS => []");
}

#[test]
fn managed_sentinels_tell_what_the_bus_decides() {
    let nodes = with_sentinels(2, 2, "--sentinel-master-name shop");
    let (old, new, mut subscriber) = (nodes[0].port, nodes[1].port, nodes[3].client());
    subscriber.check("PSUBSCRIBE *");
    nodes[2].client().check(&format!(
        "SENTINEL GET-MASTER-ADDR-BY-NAME shop => [127.0.0.1 {old}]\nSENTINEL REMOVE shop => !ERR The operator...\nGET a => !ERR unknown..."
    ));
    eventually("a replica is ready", || nodes[2].run("SENTINEL FAILOVER shop") == "OK");
    let events = events_until(&mut subscriber, "+switch-master");
    assert_eq!(events.last().unwrap(), &format!("+switch-master shop 127.0.0.1 {old} 127.0.0.1 {new}"));
    await_settled(&nodes);
    nodes[1].client().check("CONFIG SET cluster-announce-hostname outside.example cluster-announce-port 7");
    nodes[2].await_info("master0", "name=shop,status=ok,address=outside.example:7,slaves=1,sentinels=2");
    let mut client = nodes[0].client();
    client.check("SET a 1 => !READONLY...");
    assert!(client.try_receive().is_none(), "a writer stays connected to a replica");
}

#[test]
fn a_failover_that_is_ordered_during_a_script_happens_or_is_an_error() {
    let (servers, sentinels) = watched(RUSSET, &[100, 100], &[RUSSET; 2]);
    let nodes = with_sentinels(2, 1, "");
    for (servers, sentinel) in [(&servers[..], &sentinels[0]), (&nodes[..2], &nodes[2])] {
        eventually("the replica is known", || sentinel.run("SENTINEL REPLICAS mymaster").contains("link-status ok"));
        let mut busy = servers[0].client();
        busy.check("CONFIG SET busy-reply-threshold 10");
        busy.send(&["EVAL", "while true do end", "0"]);
        eventually("the script is slow", || servers[0].run("PING").starts_with("!BUSY"));
        let reply = sentinel.run("SENTINEL FAILOVER mymaster");
        let is_primary = servers[1].info("role") == "master";
        assert!(if is_primary { reply == "OK" } else { reply.starts_with('!') }, "{reply}");
        servers[0].client().check("SCRIPT KILL");
    }
    eventually("a failover is done", || nodes[2].run("SENTINEL FAILOVER mymaster") == "OK");
    assert_eq!(nodes[1].info("role"), "master");
}

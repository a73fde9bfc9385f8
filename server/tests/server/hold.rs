//! CLIENT HOLD-WRITES.

use crate::deployment::{cluster, with_sentinels};
use testkit::{Server, eventually, show};

#[test]
fn a_hold_keeps_out_every_writer_but_its_holder() {
    let server = Server::russet("");
    let (mut holder, mut writer, mut waiter) = (server.client(), server.client(), server.client());
    waiter.send_line("BLPOP queue 0");
    server.await_info("blocked_clients", "1");
    holder.check("CLIENT HOLD-WRITES one 600000 RENEW => !ERR The hold on writes has lapsed...");
    holder.check("CLIENT HOLD-WRITES one 600000 => OK");
    writer.send_line("APPEND k b");
    holder.check("SET k a\nRPUSH queue x\nMULTI\nEVAL \"redis.call('set', 'n', 1)\" 0\nEXEC\nLLEN queue => 1");
    server.client().check(
        "CLIENT HOLD-WRITES two 1000 => !ERR Writes are held under another token...
        CLIENT HOLD-WRITES two 0 => !ERR Writes are held under another token...
        CLIENT UNPAUSE
        MGET k n => [a 1]",
    );
    let mut successor = server.client();
    successor.check("CLIENT HOLD-WRITES one 600000 RENEW => OK\nAPPEND k a => 2");
    holder.check("SET k stale => !ERR This connection's hold on writes has lapsed...");
    drop(successor);
    server.client().check("GET k => aa\nCLIENT HOLD-WRITES one 0 => OK");
    assert_eq!([show(&writer.receive()), show(&waiter.receive())], ["3", "[queue x]"]);
}

#[test]
fn a_holder_whose_time_ran_out_cannot_write() {
    let server = Server::russet("");
    let mut holder = server.client();
    holder.check("CLIENT HOLD-WRITES one 20");
    server.client().check("SET k other");
    holder.check(
        "SET k late => !ERR This connection's hold on writes has lapsed...
        CLIENT HOLD-WRITES one 1000 RENEW => !ERR The hold on writes has lapsed...
        GET k => other
        CLIENT HOLD-WRITES one 0
        SET k free => OK",
    );
}

#[test]
fn a_hold_evicts_nothing_and_its_log_goes_on() {
    let server = Server::russet("--maxmemory 8mb --maxmemory-policy allkeys-lru");
    let replica = Server::russet(&format!("--replicaof 127.0.0.1 {}", server.port));
    replica.await_info("master_link_status", "up");
    let mut holder = server.client();
    holder.check("DEBUG SET-ACTIVE-EXPIRE 0\nSET old a PX 1\nCLIENT HOLD-WRITES one 600000");
    let offset = server.info("master_repl_offset");
    eventually("a time mark follows", || server.info("master_repl_offset") != offset);
    holder.check("APPEND old b => 1\nSETRANGE big 9000000 x\nSET more 1 => !OOM...\nWAIT 1 0 => 1\nDBSIZE => 2");
    holder.check("FAILOVER => !TRYAGAIN Writes are held...");
    replica.client().check("GET old => b\nCLIENT HOLD-WRITES one 1000 => !ERR Writes can be held only on a primary");
}

#[test]
fn a_hold_keeps_slots_and_the_role_where_they_are() {
    let nodes = cluster(2, 1, "");
    nodes[0].client().check("CLIENT HOLD-WRITES one 600000\nRUSSET MOVE 0-9 1 => !TRYAGAIN Writes are held...");
    nodes[1].client().check("RUSSET MOVE 9000 0 => OK");
    nodes[1].await_info("move_state", "failed");

    let nodes = with_sentinels(2, 1, "");
    nodes[0].client().check("CLIENT HOLD-WRITES one 600000\nRUSSET HANDOVER => !TRYAGAIN Writes are held...");
    nodes[2].client().check("SENTINEL FAILOVER mymaster => !...");
    nodes[0].client().check("CLIENT HOLD-WRITES one 600000 RENEW\nSET k v => OK");
}

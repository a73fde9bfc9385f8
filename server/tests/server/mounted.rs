//! What a pod gives a server and asks of it: credential files, and the health port.

use crate::RUSSET;
use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};
use testkit::{Server, eventually, free_port, http_exchange};

fn request(port: u16, text: &str) -> String {
    http_exchange(port, text).unwrap_or_default()
}

#[test]
fn passwords_and_users_follow_their_files_and_a_bad_file_changes_nothing() {
    let files = "--requirepass-file now --previous-password-file before --system-password-file system --aclfile users";
    let mut server = Server::new(RUSSET, &format!("--deployment-id one --shard-name 0 --node-name n {files}"));
    for (name, content) in [("now", "old\n"), ("system", "s"), ("users", "user ann on >a1 +@all ~*")] {
        fs::write(server.path(name), content).unwrap();
    }
    server.start();
    let logs_in = |login: &str| server.run(&format!("AUTH {login}")).contains("OK");
    let (mut system, mut ann) = (server.client(), server.client());
    system.run("AUTH russet-system s");
    ann.run("AUTH ann a1");
    let mut node = || system.run("INFO node").split("credentials:").nth(1).unwrap().to_owned();
    let first = node();

    fs::write(server.path("before"), "old").unwrap();
    fs::write(server.path("now"), "new").unwrap();
    eventually("the new password works", || logs_in("new"));
    assert!(logs_in("old") && node() != first);
    fs::remove_file(server.path("before")).unwrap();
    eventually("the old password is refused", || !logs_in("old"));

    fs::write(server.path("users"), "user bob on >b1 +nosuchcommand").unwrap();
    eventually("the fault is reported", || node().contains("users:1"));
    assert!(logs_in("ann a1") && !node().contains("b1 "));
    fs::write(server.path("users"), "user bob on >b1 +@all\r\nuser default on nopass +ping\r\n").unwrap();
    eventually("the new user exists", || logs_in("bob b1"));
    assert!(logs_in("new") && !logs_in("default anything") && !node().contains("users:1"));
    assert!(ann.try_receive().is_none(), "a removed user is still connected");
}

#[test]
fn the_health_port_gives_metrics_and_refuses_what_is_not_http() {
    let port = free_port();
    let server = Server::russet(&format!("--health-port {port}"));
    server.client().check("SET a 1\nSET b 1 EX 100\nGET a\nGET c");
    let metrics = request(port, "GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n");
    for line in [
        "redis_up 1.0",
        "redis_keyspace_hits_total 1.0",
        "redis_db_keys{db=\"db0\"} 2.0",
        "redis_db_keys_expiring{db=\"db0\"} 1.0",
        "redis_commands_total{cmd=\"set\"} 2.0",
        "# EOF",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} is not in {metrics}");
    }
    assert!(metrics.contains("russet_volume_free_bytes ") && metrics.contains("{role=\"master\","));
    let info = request(port, "GET /info HTTP/1.0\n\n");
    assert!(info.contains("db0:keys=2") && !info.contains("credentials") && !info.contains("config_file"), "{info}");
    assert!(request(port, "*1\r\n$4\r\nPING\r\n").starts_with("HTTP/1.1 400 "));
    let too_long = request(port, &format!("GET /live HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(20_000)));
    // The server closes with input unread, and the reset may overtake its answer.
    assert!(too_long.is_empty() || too_long.starts_with("HTTP/1.1 431 "), "{too_long}");
}

#[test]
fn idle_connections_to_the_health_port_give_way_to_a_probe() {
    let port = free_port();
    let _server = Server::russet(&format!("--health-port {port}"));
    let mut idle = [(); 64].map(|()| TcpStream::connect(("127.0.0.1", port)).unwrap());
    assert!(request(port, "GET /live HTTP/1.0\n\n").contains("200 OK"));
    let mut reply = String::new();
    _ = idle[0].write_all(b"GET /live HTTP/1.0\n\n").and_then(|()| idle[0].read_to_string(&mut reply));
    assert_eq!(reply, "");
}

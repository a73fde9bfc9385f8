use std::{fs::File, net::TcpListener, process::Command};

use serde_json::json;
use testkit::{Process, eventually, http_exchange};

use crate::{RUSSET, STANDALONE, rig::Up};

#[test]
fn a_pod_s_agent_outlasts_its_own_failure_and_any_request() {
    let mut up = Up::new(STANDALONE, json!({}));
    up.start();
    let address = format!("{}:{}", up.host, up.port + 20_000);
    let taken = TcpListener::bind(&address).unwrap();
    let mut agent = Command::new(RUSSET);
    agent.args(["agent", &up.url, "--to", "archive", "--status-address", &address]).env("RUSSET_KEEP_ALIVE", "1");
    let log = File::create(up.folder.path().join("agent.log")).unwrap();
    let mut agent = Process::start(agent.current_dir(&up.folder).stderr(log));
    eventually("it has failed twice", || up.read("agent.log").matches("starts again").count() >= 2);
    drop(taken);

    let ask = |headers: &str| http_exchange(up.port + 20_000, &format!("GET /status HTTP/1.1\r\n{headers}\r\n")).ok();
    eventually("it archives", || ask("").is_some_and(|reply| reply.contains(r#""active":true"#)));
    assert!(ask("Content-Length: 100000000000000\r\n").unwrap().starts_with("HTTP/1.1 413"));
    assert!(ask("").unwrap().starts_with("HTTP/1.1 200"));
    agent.stop();
    assert_eq!(ask(""), None);
}

use std::{
    fs::File,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use serde_json::json;

use crate::{
    STANDALONE,
    common::{Process, RUSSET, eventually},
    rig::Up,
};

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

    let ask = |headers: &str| {
        let (mut socket, mut reply) = (TcpStream::connect(&address).ok()?, String::new());
        write!(socket, "GET /status HTTP/1.1\r\n{headers}\r\n").ok()?;
        socket.read_to_string(&mut reply).ok().map(|_| reply)
    };
    eventually("it archives", || ask("").is_some_and(|reply| reply.contains(r#""active":true"#)));
    assert!(ask("Content-Length: 100000000000000\r\n").unwrap().starts_with("HTTP/1.1 413"));
    assert!(ask("").unwrap().starts_with("HTTP/1.1 200"));
    agent.stop();
    assert_eq!(ask(""), None);
}

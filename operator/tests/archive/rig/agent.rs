use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

pub fn http_get(port: u16, path: &str) -> Option<String> {
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| socket.read_to_string(&mut reply)).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.into())
}

pub fn agent_status(port: u16) -> Value {
    http_get(port, "/status").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

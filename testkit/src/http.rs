//! HTTP by hand, so that a test can also send what no client library would.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
};

/// Sends these bytes to a local port, and gives all that comes back before the connection closes.
pub fn http_exchange(port: u16, request: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.write_all(request.as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    Ok(reply)
}

/// The body of the reply, or `None` if nothing answers.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let reply = http_exchange(port, &format!("GET {path} HTTP/1.0\r\n\r\n")).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.into())
}

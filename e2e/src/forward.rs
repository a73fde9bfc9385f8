//! Many reads at once through `kubectl port-forward`, as redis-cli shows no reply in a pipeline.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{ChildStdout, Stdio},
    time::Duration,
};

use russet_resp::Frame;

use crate::namespace::Namespace;

const BATCH: usize = 2000;

/// The strings in each command's reply.
pub fn pipeline(namespace: &Namespace, pod: &str, password: &str, commands: Vec<String>) -> Vec<Vec<String>> {
    let mut kubectl = namespace.command(&format!("port-forward {pod} :6379")).stdout(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(kubectl.stdout.take().unwrap());
    let replies = talk(&mut messages, &[vec![format!("AUTH {password}")], commands].concat());
    kubectl.kill().unwrap();
    kubectl.wait().unwrap();
    replies.unwrap().iter().skip(1).map(strings).collect()
}

fn talk(messages: &mut BufReader<ChildStdout>, commands: &[String]) -> io::Result<Vec<Frame>> {
    // Forwarding from 127.0.0.1:PORT -> 6379
    let mut line = String::new();
    messages.read_line(&mut line)?;
    let mut socket = TcpStream::connect(line.split(' ').nth(2).unwrap_or_default())?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    let (mut replies, mut bytes, mut piece) = (Vec::new(), Vec::new(), vec![0; 1 << 16]);
    for batch in commands.chunks(BATCH) {
        socket.write_all((batch.join("\r\n") + "\r\n").as_bytes())?;
        let wanted = replies.len() + batch.len();
        while replies.len() < wanted {
            match socket.read(&mut piece)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => bytes.extend(&piece[..count]),
            }
            while let Some((reply, length)) = Frame::parse(&bytes).map_err(io::Error::other)? {
                replies.push(reply);
                bytes.drain(..length);
            }
        }
    }
    Ok(replies)
}

fn strings(reply: &Frame) -> Vec<String> {
    let items = reply.as_items().unwrap_or(std::slice::from_ref(reply));
    items.iter().map(|item| item.as_str().map_or_else(|| format!("{item:?}"), Into::into)).collect()
}

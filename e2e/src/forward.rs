//! Many reads at once through `kubectl port-forward`, as redis-cli shows no reply in a pipeline.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::Stdio,
};

use testkit::{Client, Process, strings};

use crate::namespace::Namespace;

const BATCH: usize = 2000;

/// The strings in each command's reply.
pub fn pipeline(namespace: &Namespace, pod: &str, password: &str, commands: Vec<String>) -> Vec<Vec<String>> {
    let mut kubectl = namespace.command(&format!("port-forward {pod} :6379")).stdout(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(kubectl.stdout.take().unwrap());
    let _kubectl = Process::from(kubectl);
    // Forwarding from 127.0.0.1:PORT -> 6379
    let mut line = String::new();
    messages.read_line(&mut line).unwrap();
    let mut client = Client::over(TcpStream::connect(line.split(' ').nth(2).unwrap_or_default()).unwrap());
    client.call(&["AUTH", password]);
    let commands: Vec<Vec<&str>> = commands.iter().map(|command| command.split(' ').collect()).collect();
    let replies = commands.chunks(BATCH).flat_map(|batch| client.pipeline(batch).unwrap());
    replies.map(|reply| strings(&reply)).collect()
}

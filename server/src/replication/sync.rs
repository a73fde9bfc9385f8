//! A replica's handshake with its primary, and the download of a snapshot. It runs on a thread of its own, so that
//! DNS and a slow primary never hold up clients, and the old data serves until the new is whole and checked.

use super::Position;
use crate::persistence::{PacedFile, temporary_file};
use anyhow::{Context, bail, ensure};
use russet_format::rdb::Decoder;
use russet_resp::encode_command;
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tempfile::TempPath;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MARK_LENGTH: usize = 40;

pub struct Request {
    pub host: String,
    pub port: u16,
    /// Commands that must succeed before PSYNC.
    pub handshake: Vec<Vec<Vec<u8>>>,
    pub from: Option<Position>,
    pub timeout: Duration,
    /// The engine drops its own reference to call the attempt off.
    pub downloading: Arc<AtomicBool>,
}

pub struct Synced {
    pub stream: TcpStream,
    /// The start of the log, read with what came before it.
    pub unread: Vec<u8>,
    pub start: Start,
}

pub enum Start {
    /// The log goes on, under this id if the primary names one.
    Log(Option<String>),
    Snapshot(Position, TempPath),
}

pub fn synchronize(request: &Request) -> anyhow::Result<Synced> {
    let mut addresses = (request.host.as_str(), request.port)
        .to_socket_addrs()?
        .map(|it| TcpStream::connect_timeout(&it, CONNECT_TIMEOUT));
    let first = addresses.next().context("the name has no address")?;
    let stream = first.or_else(|error| addresses.find(Result::is_ok).unwrap_or(Err(error)))?;
    stream.set_read_timeout(Some(request.timeout))?;
    stream.set_write_timeout(Some(request.timeout))?;
    let mut link = BufReader::with_capacity(1 << 18, stream);
    for command in &request.handshake {
        let reply = call(&mut link, command)?;
        ensure!(reply.starts_with('+'), "it refused {}: {reply}", crate::args::text(&command[0]));
    }
    let (id, next) = request.from.as_ref().map_or(("?", "-1".into()), |from| (&from.id, (from.offset + 1).to_string()));
    let reply = call(&mut link, &["PSYNC", id, &next])?;
    let position =
        |id: &str, offset: &str| format!("{id}:{offset}").parse::<Position>().ok().context("it sent a bad position");
    let start = match reply.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE"] if request.from.is_some() => Start::Log(None),
        ["+CONTINUE", id] if request.from.is_some() => Start::Log(Some(position(id, "0")?.id)),
        ["+FULLRESYNC", id, offset] => {
            Start::Snapshot(position(id, offset)?, download(&mut link, &request.downloading)?)
        }
        _ => bail!("it refused PSYNC: {reply}"),
    };
    Ok(Synced { unread: link.buffer().to_vec(), stream: link.into_inner(), start })
}

fn call(link: &mut BufReader<TcpStream>, command: &[impl AsRef<[u8]>]) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, command);
    link.get_mut().write_all(&bytes)?;
    read_line(link)
}

/// A primary sends blank lines while it prepares a snapshot.
fn read_line(link: &mut BufReader<TcpStream>) -> anyhow::Result<String> {
    loop {
        let mut line = String::new();
        ensure!(link.take(1024).read_line(&mut line)? > 0, "it closed the connection");
        if !line.trim().is_empty() {
            return Ok(line.trim().into());
        }
    }
}

/// An RDB file says itself where it ends, so the decoder finds the end under either framing.
fn download(link: &mut BufReader<TcpStream>, downloading: &Arc<AtomicBool>) -> anyhow::Result<TempPath> {
    downloading.store(true, Relaxed);
    let header = read_line(link)?;
    ensure!(header.starts_with('$'), "it sent no snapshot: {header}");
    let (file, path) = temporary_file(Path::new("."))?;
    let (mut file, mut decoder) = (PacedFile::new(file), Decoder::new());
    while !decoder.is_finished() {
        let bytes = link.fill_buf()?;
        ensure!(!bytes.is_empty(), "it closed the connection during the snapshot");
        ensure!(Arc::strong_count(downloading) > 1, "the sync was called off");
        decoder.feed(bytes);
        while decoder.next_item()?.is_some() {}
        let used = bytes.len() - decoder.remainder().len();
        file.write(&bytes[..used]).context("cannot store the snapshot")?;
        link.consume(used);
    }
    if let Some(mark) = header.strip_prefix("$EOF:") {
        let mut end = [0; MARK_LENGTH];
        link.read_exact(&mut end)?;
        ensure!(end == mark.as_bytes(), "the snapshot does not end in its mark");
    } else {
        ensure!(header[1..].parse() == Ok(decoder.offset()), "the snapshot is not of its announced length");
    }
    file.finish().context("cannot store the snapshot")?;
    Ok(path)
}

//! A replica's handshake with its primary, and the download of a snapshot. It runs on a thread of its own, so that
//! DNS and a slow primary never hold up clients, and the old data serves until the new is whole and checked.

use super::{
    approach::{Approach, Command, call, read_line},
    download::Download,
};
use crate::{log::Position, net::Dialled, persistence::Intake};
use anyhow::{Context, bail, ensure};
use russet_format::rdb::{Decoder, Item};
use russet_protocol::snapshot_field;
use std::{
    io::{BufRead, BufReader, ErrorKind, Read},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use tempfile::TempPath;

const MARK_LENGTH: usize = 40;

pub struct Request {
    pub approach: Approach,
    /// Commands that some primaries do not know.
    pub optional: Vec<Command>,
    pub from: Option<Position>,
    pub is_failover: bool,
    /// When the primary is `outside-primary`: the deployment that is moving its data in.
    pub new_owner: Option<String>,
    pub intake: Intake,
    /// The engine drops its own reference to call the attempt off.
    pub downloading: Arc<AtomicBool>,
}

pub struct Synced {
    pub stream: Dialled,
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
    let mut link = request.approach.connect()?;
    request.optional.iter().try_for_each(|command| call(&mut link, command).map(drop))?;
    if request.new_owner.is_some() {
        check_is_whole(&mut link)?;
    }
    let (id, next) = request.from.as_ref().map_or(("?", "-1".into()), |from| (&from.id, (from.offset + 1).to_string()));
    let reply = call(&mut link, &["PSYNC", id, &next, "FAILOVER"][..3 + usize::from(request.is_failover)])?;
    let position =
        |id: &str, offset: &str| format!("{id}:{offset}").parse::<Position>().ok().context("it sent a bad position");
    let start = match reply.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE"] if request.from.is_some() => Start::Log(None),
        ["+CONTINUE", id] if request.from.is_some() => Start::Log(Some(position(id, "0")?.id)),
        ["+FULLRESYNC", id, offset] => Start::Snapshot(position(id, offset)?, download(&mut link, request)?),
        _ => bail!("it refused PSYNC: {reply}"),
    };
    Ok(Synced { unread: link.buffer().to_vec(), stream: link.into_inner(), start })
}

/// One node of a cluster with several shards has only a part of the data.
fn check_is_whole(link: &mut BufReader<Dialled>) -> anyhow::Result<()> {
    let header = call(link, &["CLUSTER", "INFO"])?;
    let Some(length) = header.strip_prefix('$').and_then(|length| length.parse::<u16>().ok()) else { return Ok(()) };
    let mut report = String::new();
    link.take(u64::from(length) + 2).read_to_string(&mut report)?;
    let shards = report.lines().find_map(|line| line.strip_prefix("cluster_size:")?.parse::<u32>().ok()).unwrap_or(1);
    ensure!(
        shards <= 1,
        "it has one of its cluster's {shards} shards; only a RedisCluster of two or more shards follows a whole cluster"
    );
    Ok(())
}

/// An RDB file says itself where it ends, so the decoder finds the end under either framing.
fn download(link: &mut BufReader<Dialled>, request: &Request) -> anyhow::Result<TempPath> {
    let Request { downloading, intake, .. } = request;
    downloading.store(true, Relaxed);
    let header = read_line(link)?;
    ensure!(header.starts_with('$'), "it sent no snapshot: {header}");
    let mut file = Download::begin()?;
    let mut decoder = Decoder::new();
    let mut has_owner = false;
    while !decoder.is_finished() {
        let bytes = match link.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            bytes => bytes?,
        };
        ensure!(!bytes.is_empty(), "it closed the connection during the snapshot");
        ensure!(Arc::strong_count(downloading) > 1, "the sync was called off");
        decoder.feed(bytes);
        while let Some(item) = decoder.next_item()? {
            intake.check(&item)?;
            has_owner |= matches!(&item, Item::Aux { name, .. } if **name == *snapshot_field::DEPLOYMENT.as_bytes());
        }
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
    let new_owner = if has_owner { request.new_owner.as_deref() } else { None };
    file.finish(new_owner).context("cannot store the snapshot")
}

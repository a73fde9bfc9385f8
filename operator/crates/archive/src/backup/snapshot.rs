//! Streams one snapshot from a server into the archive.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use russet_format::rdb::{Decoder, Item, MODULE_AUX};
use russet_protocol::snapshot_field;

use super::{Origin, timeline::Timeline};
use crate::{
    Archive, Error, Manifest, ManifestKind, Result, Snapshot, Time,
    format::{Ownership, Position, envelope, layout},
    printable,
    source::{Link, Server},
    store::{Kind, Upload},
};

/// Holds the auxiliary fields, however scattered the slots are.
const HEAD_LENGTH: usize = 1 << 20;
/// A value is checked only once it is whole, so a larger one ends the checking rather than fill the memory.
const LARGEST_CHECKED: u64 = 32 << 20;
/// A replica's snapshot has the time of its primary's last mark.
const TIME_TOLERANCE: Duration = Duration::from_secs(2);
const OLDEST_MARK: Duration = Duration::from_secs(60);

/// A snapshot that waits in memory for the store.
pub struct Held {
    pub history: String,
    pub manifest: Manifest,
    pub name: String,
    pub stored: Vec<u8>,
}

/// A snapshot that a server has just announced. A stock snapshot's time is that moment.
pub struct Announced<'a> {
    pub archive: &'a Archive,
    pub history: &'a str,
    pub server: &'a Server,
    pub link: &'a mut Link,
    pub position: Position,
}

impl Announced<'_> {
    /// The snapshot exists only once a manifest names it.
    pub async fn store(self) -> Result<Snapshot> {
        let (time, file, name) = self.name();
        let mut upload =
            self.archive.store.upload(&name, Kind::Snapshot { data_bytes: self.server.used_memory }).await?;
        let snapshot = self.receive(time, file, &name, &mut upload).await?;
        upload.finish().await.map(|()| snapshot)
    }

    fn name(&self) -> (Time, String, String) {
        let time = Time::now();
        let file = layout::file_name(time, layout::SNAPSHOT_SUFFIX);
        let name = layout::snapshots(self.history, &self.server.shard) + &file;
        (time, file, name)
    }

    async fn receive(self, announced: Time, file: String, name: &str, upload: &mut Upload) -> Result<Snapshot> {
        let server = self.server;
        let mut writer = envelope::Writer::new(Vec::new(), &self.archive.keys).map_err(Error::file(name))?;
        let mut transfer = self.link.transfer().await?;
        let mut checker = Checker::new(server);
        let mut head = Vec::new();
        let mut rdb_bytes = 0;
        while let Some(bytes) = transfer.next().await? {
            rdb_bytes += bytes.len() as u64;
            head.extend_from_slice(&bytes[..bytes.len().min(HEAD_LENGTH - head.len())]);
            checker.feed(bytes, rdb_bytes);
            writer.write(bytes).map_err(Error::file(name))?;
            upload.write(writer.output()).await?;
            writer.output().clear();
        }
        if let Some(module) = &checker.module {
            let address = &server.address;
            tracing::warn!(
                "{address} has data of the module type {module}, so only its keys can be restored, with --drop-module-data"
            );
        }
        let fields = Fields::read(&head);
        let time = match fields.get(snapshot_field::TIME) {
            Some(ms) if server.has_marks => Time(ms),
            None if server.has_marks => return Err(Error::at(&server.address, "sent a snapshot with no time")),
            _ => announced,
        };
        let (rest, stored_bytes) = writer.finish(name).map_err(Error::file(name))?;
        upload.write(&rest).await?;
        let cluster = server.cluster.clone().map(|asked| Ownership {
            epoch: fields.get(snapshot_field::EPOCH).unwrap_or(asked.epoch),
            slots: fields.get(snapshot_field::SLOTS).unwrap_or(asked.slots),
            holdings: if server.has_marks { fields.get(snapshot_field::HOLDINGS) } else { None },
            ..asked
        });
        Ok(Snapshot {
            shard: server.shard.clone(),
            file,
            position: self.position,
            time,
            stamped: !server.has_marks,
            cluster,
            server: server.version.clone(),
            keys: server.keys,
            rdb_bytes,
            stored_bytes,
            databases: server.databases,
            run_id: server.run_id.clone(),
            unreadable: checker.problem,
        })
    }
}

/// Takes a managed node's snapshot with no need of the store.
pub async fn hold_snapshot(archive: &Archive, origin: &Origin, timeline: &Timeline) -> Result<Held> {
    let (server, _) = origin.connect().await?;
    let history = origin.history(&server);
    let began = timeline.now().time;
    let mut link = origin.link(&server).await?;
    let position = link.start_snapshot().await?;
    let announced = Announced { archive, history: &history, server: &server, link: &mut link, position };
    let (time, file, name) = announced.name();
    let mut upload = Upload::Memory(Vec::new());
    let snapshot = announced.receive(time, file, &name, &mut upload).await?;
    check_time(&snapshot, began, timeline.now().time)?;
    let stored = if let Upload::Memory(stored) = upload { stored } else { Vec::new() };
    let manifest = Manifest::new(default_id(snapshot.time), ManifestKind::Base, vec![snapshot]);
    Ok(Held { history, manifest, name, stored })
}

/// A snapshot with a wrong time would be the base of restores that it does not lead to.
pub fn check_time(snapshot: &Snapshot, earliest: Time, latest: Time) -> Result<()> {
    if (earliest.minus(OLDEST_MARK)..=latest.plus(TIME_TOLERANCE)).contains(&snapshot.time) {
        return Ok(());
    }
    Err(wrong_time(snapshot))
}

pub fn wrong_time(snapshot: &Snapshot) -> Error {
    let Snapshot { shard, time, .. } = snapshot;
    Error::Usage(format!(
        "the snapshot of shard {shard} is dated {time}, which other clocks contradict, so it is not kept\n\
         help: set the clocks of the server and of this machine"
    ))
}

pub fn default_id(time: Time) -> String {
    time.to_string().replace(['-', ':'], "")
}

/// Finds a version or a type that Russet cannot read in a stock server's snapshot.
struct Checker {
    decoder: Option<Decoder>,
    problem: Option<String>,
    /// One that keeps data beside the keys.
    module: Option<String>,
}

impl Checker {
    fn new(server: &Server) -> Self {
        Self { decoder: (!server.is_russet).then(Decoder::new), problem: None, module: None }
    }

    /// `total` counts these bytes and all before them.
    fn feed(&mut self, bytes: &[u8], total: u64) {
        let Some(decoder) = &mut self.decoder else { return };
        decoder.feed(bytes);
        while self.problem.is_none() {
            match decoder.next_item() {
                Ok(Some(Item::Aux { name, value })) if *name == *MODULE_AUX => {
                    self.module.get_or_insert_with(|| printable(&value));
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) => self.problem = Some(error.problem.to_string()),
            }
        }
        if self.problem.is_some() || total - decoder.offset() > LARGEST_CHECKED {
            self.decoder = None;
        }
    }
}

/// The auxiliary fields that come before the first key.
struct Fields(BTreeMap<Vec<u8>, Vec<u8>>);

impl Fields {
    fn read(head: &[u8]) -> Self {
        let (mut decoder, mut fields) = (Decoder::new(), BTreeMap::new());
        decoder.feed(head);
        while let Ok(Some(Item::Aux { name, value })) = decoder.next_item() {
            fields.insert(name.into_owned(), value.into_owned());
        }
        Self(fields)
    }

    fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        str::from_utf8(self.0.get(name.as_bytes())?).ok()?.parse().ok()
    }
}

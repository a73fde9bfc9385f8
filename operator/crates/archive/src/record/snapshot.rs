//! Streams one snapshot from a server into the archive.

use std::{collections::BTreeMap, str::FromStr};

use russet_format::rdb::{Decoder, Item};

use crate::{
    Archive, Error, Result, Snapshot, Time,
    format::{Ownership, Position, envelope, layout},
    source::{Link, Server},
};

/// Holds the auxiliary fields, however scattered the slots are.
const HEAD_LENGTH: usize = 1 << 20;

/// Call as soon as the server has announced the snapshot: a stock snapshot's time is that moment.
/// The snapshot exists only once a manifest names it.
pub async fn store_snapshot(
    archive: &Archive,
    history: &str,
    server: &Server,
    link: &mut Link,
    position: Position,
) -> Result<Snapshot> {
    let announced = Time::now();
    let file = layout::file_name(announced, layout::SNAPSHOT_SUFFIX);
    let name = layout::snapshots(history, &server.shard) + &file;
    let mut upload = archive.store.upload(&name).await?;
    let mut writer = envelope::Writer::new(Vec::new(), &archive.keys).map_err(Error::file(&name))?;
    let (mut transfer, mut head, mut rdb_bytes) = (link.transfer().await?, Vec::new(), 0);
    while let Some(bytes) = transfer.next().await? {
        rdb_bytes += bytes.len() as u64;
        head.extend_from_slice(&bytes[..bytes.len().min(HEAD_LENGTH - head.len())]);
        writer.write(bytes).map_err(Error::file(&name))?;
        upload.write(writer.output()).await?;
        writer.output().clear();
    }
    let fields = Fields::read(&head);
    let time = match fields.get("russet-time") {
        Some(ms) if server.has_marks => Time(ms),
        None if server.has_marks => return Err(Error::at(&server.address, "sent a snapshot with no time")),
        _ => announced,
    };
    let (rest, stored_bytes) = writer.finish(&name).map_err(Error::file(&name))?;
    upload.write(&rest).await?;
    upload.finish().await?;
    let cluster = server.cluster.clone().map(|asked| Ownership {
        epoch: fields.get("russet-epoch").unwrap_or(asked.epoch),
        slots: fields.get("russet-slots").unwrap_or(asked.slots),
        holdings: fields.get("russet-holdings").filter(|_| server.has_marks),
        ..asked
    });
    Ok(Snapshot {
        shard: server.shard.clone(),
        file,
        position,
        time,
        stamped: !server.has_marks,
        cluster,
        server: server.version.clone(),
        keys: server.keys,
        rdb_bytes,
        stored_bytes,
        databases: server.databases,
    })
}

pub fn default_id(time: Time) -> String {
    time.to_string().replace(['-', ':'], "")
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

//! Sends one shard's snapshot, and its log up to the cut, to a server.

use std::ops::Range;

use futures::{StreamExt, stream};
use russet_resp::{SlotSet, encode_command};

use super::{
    Restorer,
    replay::{Part, Replay},
};
use crate::{
    Error, Result, Source, Time,
    format::{RecordHeader, envelope::Reader, layout},
};

/// Most segments are small, so a request's round trip is most of their cost.
const SEGMENTS_AHEAD: usize = 8;

impl Restorer {
    pub(super) async fn send_source(
        &self,
        source: &Source,
        slots: Option<&SlotSet>,
        replay: &mut Replay,
    ) -> Result<()> {
        let (history, shard) = (&self.plan.deployment, &source.snapshot.shard);
        tracing::info!("replaying {source}");
        replay.source(slots).await?;
        let name = layout::snapshots(history, shard) + &source.snapshot.file;
        let mut reader = Reader::open(&self.archive.store, &name).await?;
        let sent = send_snapshot(&mut reader, replay).await;
        // Damage upsets the server before the checksum shows it, and the damage is the error to report.
        reader.verify_rest().await.and(sent)?;

        let open = |index: usize| {
            let name = layout::log(history, shard) + &source.log[index].0.file_name();
            let store = self.archive.store.clone();
            tokio::spawn(async move { Reader::open(&store, &name).await })
        };
        let mut readers = stream::iter(0..source.log.len()).map(open).buffered(SEGMENTS_AHEAD).enumerate();
        while let Some((index, opened)) = readers.next().await {
            let mut reader = opened.map_err(|error| Error::Restore(error.to_string()))??;
            let (segment, range) = &source.log[index];
            let wanted = range.start - segment.start..range.end - segment.start;
            let reached_cut = send_records(&mut reader, wanted, source.time, source.snapshot.stamped, replay).await;
            if reader.verify_rest().await.and(reached_cut)? {
                break;
            }
        }
        replay.settle().await
    }
}

async fn send_snapshot(reader: &mut Reader, replay: &mut Replay) -> Result<()> {
    loop {
        match reader.read(u64::MAX).await? {
            [] => return Ok(()),
            bytes => replay.write(Part::Snapshot, bytes).await?,
        }
    }
}

/// Sends the `wanted` bytes of a segment's log. Returns whether it stopped early, at a record later than `cut`.
async fn send_records(
    reader: &mut Reader,
    wanted: Range<u64>,
    cut: Time,
    needs_marks: bool,
    replay: &mut Replay,
) -> Result<bool> {
    let (mut offset, mut marked) = (0, None);
    while offset < wanted.end {
        let header = reader.read_array().await?.ok_or_else(|| reader.damaged("it has less log than its name says"))?;
        let RecordHeader { time, length } = RecordHeader::from_bytes(header);
        let end = offset.saturating_add(length).min(wanted.end);
        if end > wanted.start {
            if time > cut {
                return Ok(true);
            }
            // A long command spans records, but only records of one time.
            if needs_marks && marked.replace(time) != Some(time) {
                let mut mark = Vec::new();
                encode_command(&mut mark, &["PING", &time.0.to_string()]);
                replay.write(Part::Log, &mark).await?;
            }
        }
        while offset < end {
            let is_wanted = offset >= wanted.start;
            let bytes = reader.read(if is_wanted { end } else { end.min(wanted.start) } - offset).await?;
            offset += bytes.len() as u64;
            match bytes {
                [] => return Err(reader.damaged("it ends inside a record")),
                _ if is_wanted => replay.write(Part::Log, bytes).await?,
                _ => {}
            }
        }
    }
    Ok(false)
}

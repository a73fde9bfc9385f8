//! Sends one shard's snapshot, and its log up to the cut, to a server.

use russet_resp::{SlotSet, encode_command};

use super::{
    Restorer,
    replay::{Part, Replay},
};
use crate::{
    Result, Source, Time,
    format::{envelope::Reader, layout},
    records::Records,
};

fn time_mark(time: Time) -> Vec<u8> {
    let mut mark = Vec::new();
    encode_command(&mut mark, &["PING", &time.0.to_string()]);
    mark
}

impl Restorer {
    pub(super) async fn send_source(
        &self,
        source: &Source,
        slots: Option<&SlotSet>,
        replay: &mut Replay,
    ) -> Result<()> {
        let (history, shard) = (&self.plan.deployment, &source.snapshot.shard);
        tracing::info!("replaying {source}");
        replay.source(slots, source.slots.is_some()).await?;
        if !source.files.is_empty() {
            return self.send_files(&source.files, replay).await;
        }
        let name = layout::snapshots(history, shard) + &source.snapshot.file;
        let mut reader = Reader::open(&self.archive, &name).await?;
        let sent = self.send_snapshot(&mut reader, replay).await;
        // Damage upsets the server before the checksum shows it, and the damage is the error to report.
        reader.verify_rest().await.and(sent)?;

        let mut records = Records::new(&self.archive, layout::log(history, shard), source.log.clone());
        let sent = self.send_log(&mut records, source, replay).await;
        records.verify().await.and(sent)?;
        if let Some(tail) = self.tails.get(shard) {
            if source.snapshot.stamped {
                replay.write(Part::Log, &time_mark(source.time)).await?;
            }
            let mut reader = tail.reader().await?;
            while reader.fill().await? {
                replay.write(Part::Log, reader.next(u64::MAX)).await?;
            }
        }
        replay.settle().await
    }

    async fn send_snapshot(&self, reader: &mut Reader, replay: &mut Replay) -> Result<()> {
        while reader.fill().await? {
            let bytes = reader.next(u64::MAX);
            self.advance(bytes.len());
            replay.write(Part::Snapshot, bytes).await?;
        }
        Ok(())
    }

    async fn send_log(&self, records: &mut Records, source: &Source, replay: &mut Replay) -> Result<()> {
        let (mut marked, mut skips) = (None, source.skips.iter().copied().peekable());
        while let Some((time, position)) = records.peek().await?.filter(|(time, _)| *time <= source.time) {
            // A long command spans records, but only records of one time.
            if source.snapshot.stamped && marked.replace(time) != Some(time) {
                replay.write(Part::Log, &time_mark(time)).await?;
            }
            if skips.next_if_eq(&position.offset).is_some() {
                replay.skip(self.side, source.may_evict).await?;
            }
            let bytes = records.take(skips.peek().copied().unwrap_or(u64::MAX));
            self.advance(bytes.len());
            replay.write(Part::Log, bytes).await?;
        }
        match skips.next() {
            Some(_) => Err(crate::Error::Restore("a position to skip is later than the target".into())),
            None => Ok(()),
        }
    }
}

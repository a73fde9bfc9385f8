//! Sends one shard's snapshot, and its log up to the cut, to a server.

use russet_protocol::LogNote;
use russet_resp::{SlotSet, encode_command};

use super::{
    Restorer,
    replay::{Part, Replay},
};
use crate::{
    Result, Source, Time,
    format::{Position, envelope::Reader, layout},
    records::Records,
};

fn time_mark(time: Time) -> Vec<u8> {
    let mut mark = Vec::new();
    LogNote::Time(time.0).encode(&mut mark);
    mark
}

impl Restorer {
    pub(super) async fn send_source(
        &self,
        source: &Source,
        slots: Option<&SlotSet>,
        replay: &mut Replay,
    ) -> Result<()> {
        let shard = &source.snapshot.shard;
        tracing::info!("replaying {source}");
        replay.source(slots, source.slots.is_some()).await?;
        if !source.files.is_empty() {
            return self.send_files(&source.files, replay).await;
        }
        match self.checkpoints.get(shard).and_then(|checkpoint| Some((checkpoint, checkpoint.rest_of(source)?))) {
            Some((checkpoint, log)) => {
                tracing::info!("going on from just before the first skipped write");
                self.send_snapshot(&mut checkpoint.rdb.reader().await?, replay).await?;
                let mut select = Vec::new();
                encode_command(&mut select, &["SELECT", &checkpoint.db.to_string()]);
                replay.write(Part::Log, &select).await?;
                self.send_log(&Source { log, ..source.clone() }, replay).await?
            }
            None => self.send_archived(source, replay).await?,
        };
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

    /// Returns the position of the first byte that is past the source's time, if the log has one.
    pub(super) async fn send_archived(&self, source: &Source, replay: &mut Replay) -> Result<Option<Position>> {
        self.send_base(source, replay).await?;
        self.send_log(source, replay).await
    }

    pub(super) async fn send_base(&self, source: &Source, replay: &mut Replay) -> Result<()> {
        let name = layout::snapshots(&self.plan.deployment, &source.snapshot.shard) + &source.snapshot.file;
        let mut reader = self.archive.read_object(&name).await?;
        let sent = self.send_snapshot(&mut reader, replay).await;
        // Damage upsets the server before the checksum shows it, and the damage is the error to report.
        reader.verify_rest().await.and(sent)
    }

    async fn send_log(&self, source: &Source, replay: &mut Replay) -> Result<Option<Position>> {
        let folder = layout::log(&self.plan.deployment, &source.snapshot.shard);
        let mut records = Records::new(&self.archive, folder, source.log.clone());
        let sent = self.send_records(&mut records, source, replay).await;
        records.verify().await.and(sent)
    }

    async fn send_snapshot(&self, reader: &mut Reader, replay: &mut Replay) -> Result<()> {
        while reader.fill().await? {
            let bytes = reader.next(u64::MAX);
            self.advance(bytes.len());
            replay.write(Part::Snapshot, bytes).await?;
        }
        Ok(())
    }

    async fn send_records(
        &self,
        records: &mut Records,
        source: &Source,
        replay: &mut Replay,
    ) -> Result<Option<Position>> {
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
            None => Ok(records.peek().await?.map(|(_, position)| position)),
        }
    }
}

//! Writes one segment with the records of several.

use std::ops::Range;

use futures::{StreamExt, stream};

use super::plan::Group;
use crate::{
    Archive, Error, Result, Time,
    format::{RecordHeader, Segment, envelope},
    store::{Kind, Upload},
};

const PARTS_AHEAD: usize = 16;

pub enum Outcome {
    Written,
    /// Nothing was written.
    Unreadable(Segment, Error),
}

struct Merger {
    name: String,
    writer: envelope::Writer<Vec<u8>>,
    upload: Upload,
    /// Of the last record. Two archivers of a stock server date its writes differently.
    time: Time,
}

pub async fn merge(archive: &Archive, folder: &str, Group { whole, parts }: &Group) -> Result<Outcome> {
    let name = format!("{folder}{}", whole.file_name());
    let writer = envelope::Writer::new(Vec::new(), &archive.keys).map_err(Error::file(&name))?;
    let upload = archive.store.upload(&name, Kind::Other).await?;
    let mut merger = Merger { name, writer, upload, time: whole.first };

    let open =
        |part: Segment| async move { (part, archive.read_object(&format!("{folder}{}", part.file_name())).await) };
    let mut readers = stream::iter(parts.clone()).map(open).buffered(PARTS_AHEAD);
    let mut offset = whole.start;
    while let Some((part, reader)) = readers.next().await {
        let copied = async { merger.copy(&mut reader?, part.start, offset..part.end).await };
        match copied.await {
            Ok(()) => offset = part.end,
            Err(error) if error.is_unreadable() => return Ok(Outcome::Unreadable(part, error)),
            Err(error) => return Err(error),
        }
    }
    merger.finish().await.map(|()| Outcome::Written)
}

impl Merger {
    /// Reads a part to its end, which proves it sound. It may begin before `wanted`, and end in a torn command.
    async fn copy(&mut self, reader: &mut envelope::Reader, start: u64, wanted: Range<u64>) -> Result<()> {
        let mut offset = start;
        while let Some(header) = reader.read_array().await? {
            let RecordHeader { time, length } = RecordHeader::from_bytes(header);
            let end = offset.saturating_add(length);
            let kept = offset.max(wanted.start).min(end)..end.min(wanted.end);
            let is_idle_mark = length == 0 && (wanted.start..=wanted.end).contains(&offset);
            if !kept.is_empty() || is_idle_mark {
                self.time = self.time.max(time);
                self.write(&RecordHeader { time: self.time, length: kept.end - kept.start }.to_bytes()).await?;
            }
            while offset < end {
                if !reader.fill().await? {
                    return Err(reader.damaged("it ends inside a record"));
                }
                let stop = [kept.start, kept.end].into_iter().find(|stop| *stop > offset).unwrap_or(end);
                let bytes = reader.next(stop - offset);
                if kept.contains(&offset) {
                    self.write(bytes).await?;
                }
                offset += bytes.len() as u64;
            }
        }
        if offset < wanted.end { Err(reader.damaged("it has less log than its name says")) } else { Ok(()) }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write(bytes).map_err(Error::file(&self.name))?;
        if !self.writer.output().is_empty() {
            self.upload.write(self.writer.output()).await?;
            self.writer.output().clear();
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<()> {
        let (rest, _) = self.writer.finish(&self.name).map_err(Error::file(&self.name))?;
        self.upload.write(&rest).await?;
        self.upload.finish().await
    }
}

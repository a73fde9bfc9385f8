//! The log's bytes with their times, out of a series of segments.

use std::ops::Range;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};

use crate::{
    Archive, Error, Result, Time,
    format::{Position, RecordHeader, Segment, envelope::Reader},
};

/// Most segments are small, so a request's round trip is most of their cost.
const SEGMENTS_AHEAD: usize = 8;

pub struct Records {
    opened: BoxStream<'static, Result<Open>>,
    current: Option<Open>,
}

struct Open {
    reader: Reader,
    wanted: Range<u64>,
    /// Of the next byte.
    position: Position,
    /// The time and the end of the record that the next byte is in.
    time: Time,
    record_end: u64,
}

impl Records {
    /// Each segment comes with the offsets that are wanted of it.
    pub fn new(archive: &Archive, folder: String, log: Vec<(Segment, Range<u64>)>) -> Self {
        let archive = archive.clone();
        let opening = stream::iter(log).map(move |(segment, wanted)| {
            let (archive, name) = (archive.clone(), folder.clone() + &segment.file_name());
            tokio::spawn(async move {
                let (reader, position) =
                    (Reader::open(&archive, &name).await?, Position { id: segment.id, offset: segment.start });
                Ok(Open { reader, wanted, position, time: segment.first, record_end: segment.start })
            })
        });
        let opened =
            opening.buffered(SEGMENTS_AHEAD).map(|task| task.map_err(|error| Error::Restore(error.to_string()))?);
        Self { opened: opened.boxed(), current: None }
    }

    /// The time and position of the next byte, or `None` at the end.
    pub async fn peek(&mut self) -> Result<Option<(Time, Position)>> {
        loop {
            if let Some(open) = &mut self.current
                && open.advance().await?
            {
                return Ok(Some((open.time, open.position)));
            }
            self.verify().await?;
            self.current = self.opened.next().await.transpose()?;
            if self.current.is_none() {
                return Ok(None);
            }
        }
    }

    /// After [`Self::peek`], some bytes of that time, ending no later than the offset `limit`.
    pub fn take(&mut self, limit: u64) -> &[u8] {
        self.current.as_mut().map_or(&[], |open| open.take(limit.min(open.wanted.end)))
    }

    /// Reads the present segment to its end, which alone proves that what it gave was sound.
    pub async fn verify(&mut self) -> Result<()> {
        match self.current.take() {
            Some(mut open) => open.reader.verify_rest().await,
            None => Ok(()),
        }
    }
}

impl Open {
    /// Goes on to the next wanted byte, if there is one.
    async fn advance(&mut self) -> Result<bool> {
        while self.position.offset < self.wanted.end {
            if self.position.offset == self.record_end {
                let header = self.reader.read_array().await?;
                let header = header.ok_or_else(|| self.reader.damaged("it has less log than its name says"))?;
                let RecordHeader { time, length } = RecordHeader::from_bytes(header);
                (self.time, self.record_end) = (time, self.position.offset.saturating_add(length));
            } else if !self.reader.fill().await? {
                return Err(self.reader.damaged("it ends inside a record"));
            } else if self.position.offset < self.wanted.start {
                self.take(self.wanted.start);
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take(&mut self, limit: u64) -> &[u8] {
        let bytes = self.reader.next(limit.min(self.record_end).saturating_sub(self.position.offset));
        self.position.offset += bytes.len() as u64;
        bytes
    }
}

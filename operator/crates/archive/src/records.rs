//! The log's bytes with their times, out of a series of segments.

use std::{cmp::Reverse, collections::VecDeque, ops::Range, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sync_wrapper::SyncWrapper;

use crate::{
    Archive, Error, Result, Time,
    format::{LONGEST_SPAN, Position, RecordHeader, Segment, envelope::Reader, layout},
    store::Pages,
};

/// The newest segments are small, so a request's round trip is most of their cost.
const SEGMENTS_AHEAD: usize = 32;

/// A segment or a stretch, and the offsets that are wanted of it.
type Piece = (Segment, Range<u64>);

pub struct Records {
    archive: Archive,
    folder: String,
    /// What no segment has been opened for yet.
    unopened: VecDeque<Piece>,
    opened: SyncWrapper<BoxStream<'static, Result<Open>>>,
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
    /// Each stretch comes with the offsets that are wanted of it.
    pub fn new(archive: &Archive, folder: String, log: Vec<Piece>) -> Self {
        let unopened: VecDeque<Piece> = log.into_iter().filter(|(_, wanted)| !wanted.is_empty()).collect();
        let opened = SyncWrapper::new(open_each(archive, &folder, unopened.clone(), false));
        Self { archive: archive.clone(), folder, unopened, opened, current: None }
    }

    async fn open_next(&mut self) -> Result<Option<Open>> {
        let open = match self.opened.get_mut().next().await.transpose() {
            // A compaction may have merged it into a longer one since it was listed.
            Err(missing @ Error::Missing { .. }) => {
                *self.opened.get_mut() = open_each(&self.archive, &self.folder, self.unopened.clone(), true);
                match self.opened.get_mut().next().await.transpose() {
                    Err(Error::Missing { .. }) => return Err(missing),
                    other => other?,
                }
            }
            other => other?,
        };
        if let Some(open) = &open
            && let Some((stretch, wanted)) = self.unopened.front_mut()
        {
            stretch.first = stretch.first.max(open.time);
            wanted.start = open.wanted.end;
            self.unopened.pop_front_if(|(_, wanted)| wanted.is_empty());
        }
        Ok(open)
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
            self.current = self.open_next().await?;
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

/// With `is_stale`, the names that were listed may have gone.
fn open_each(
    archive: &Archive,
    folder: &str,
    log: VecDeque<Piece>,
    is_stale: bool,
) -> BoxStream<'static, Result<Open>> {
    let segments = {
        let (archive, folder) = (archive.clone(), folder.to_owned());
        stream::iter(log).flat_map(move |(stretch, wanted)| match stretch.pieces {
            1 if !is_stale => stream::iter([Ok((stretch, wanted))]).boxed(),
            _ => segments_of(&archive, &folder, stretch, wanted),
        })
    };
    let (archive, folder) = (archive.clone(), folder.to_owned());
    let opening = segments.map(move |listed| tokio::spawn(Open::new(archive.clone(), folder.clone(), listed)));
    opening.buffered(SEGMENTS_AHEAD).map(|task| task.map_err(|error| Error::Restore(error.to_string()))?).boxed()
}

/// Lists a stretch again as it is read, so that its segments are never all in memory.
fn segments_of(
    archive: &Archive,
    folder: &str,
    stretch: Segment,
    wanted: Range<u64>,
) -> BoxStream<'static, Result<Piece>> {
    // Its end may have been merged into a segment that ends later.
    let until = layout::time_prefix(stretch.last.plus(Duration::from_millis(LONGEST_SPAN)));
    let pages = archive.store.list(folder, &layout::time_prefix(stretch.first), Some(&until));
    let walk = Walk { pages, stretch, wanted, location: archive.store.locate(folder) };
    let pages = stream::try_unfold(walk, |mut walk| async move {
        Ok::<_, Error>(walk.next_page().await?.map(|pieces| (stream::iter(pieces).map(Ok), walk)))
    });
    pages.try_flatten().boxed()
}

struct Walk {
    pages: Pages,
    stretch: Segment,
    /// What is still to come.
    wanted: Range<u64>,
    location: String,
}

impl Walk {
    async fn next_page(&mut self) -> Result<Option<Vec<Piece>>> {
        if self.wanted.is_empty() {
            return Ok(None);
        }
        let Some(names) = self.pages.try_next().await? else {
            let (id, offset) = (self.stretch.id, self.wanted.start);
            return Err(Error::Missing {
                object: format!("the segment with byte {offset} of {id} in {}", self.location),
            });
        };
        let parsed = names.iter().filter_map(|name| Segment::parse(name));
        let mut segments: Vec<Segment> = parsed.filter(|segment| segment.id == self.stretch.id).collect();
        // A merged segment is taken in place of its parts.
        segments.sort_by_key(|segment| (segment.start, Reverse(segment.end)));
        let mut pieces = Vec::new();
        for segment in segments {
            if (segment.start..segment.end).contains(&self.wanted.start) && !self.wanted.is_empty() {
                let end = segment.end.min(self.wanted.end);
                pieces.push((segment, self.wanted.start..end));
                self.wanted.start = end;
            }
        }
        Ok(Some(pieces))
    }
}

impl Open {
    async fn new(archive: Archive, folder: String, listed: Result<Piece>) -> Result<Self> {
        let (segment, wanted) = listed?;
        let reader = archive.read_object(&(folder + &segment.file_name())).await?;
        let position = Position { id: segment.id, offset: segment.start };
        Ok(Self { reader, wanted, position, time: segment.first, record_end: segment.start })
    }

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

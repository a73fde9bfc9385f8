//! Data that is ready to go into a live target, kept where no failure of the store can take it away.

use russet_format::rdb::{Decoder, Item};
use russet_resp::{SlotSet, key_slot};

use super::{Restored, Restorer, needs::Needs};
use crate::{
    Archive, Error, Manifest, Result, Time,
    format::layout,
    scratch::{Scratch, ScratchWriter},
};

/// As KEYS matches a pattern with a key.
pub type KeyMatcher = fn(&[u8], &[u8]) -> bool;

/// Which of a snapshot's items count.
#[derive(Clone, Default)]
pub struct Selection {
    slots: Option<SlotSet>,
    patterns: Option<(Vec<String>, KeyMatcher)>,
    /// Only some keys are restored, so no function library is. Nor is an expired key, which would remove a live one.
    is_partial: bool,
}

pub struct Part {
    pub rdb: Scratch,
    pub selection: Selection,
}

pub struct Staged {
    /// Where two have a key, the later is the better.
    pub parts: Vec<Part>,
    pub needs: Needs,
    pub counts: Restored,
}

impl Selection {
    pub fn admits(&self, item: &Item<'_>, now: Time) -> bool {
        let Item::Key { key, expires_at, .. } = item else { return !self.is_partial };
        let matches =
            |(patterns, matcher): &(Vec<String>, KeyMatcher)| patterns.iter().any(|it| matcher(it.as_bytes(), key));
        self.slots.as_ref().is_none_or(|slots| slots.contains(key_slot(key)))
            && self.patterns.as_ref().is_none_or(matches)
            && (!self.is_partial || expires_at.is_none_or(|time| time > now.0))
    }
}

/// Keeps one snapshot, and adds up what it needs.
struct Stager<'a> {
    writer: ScratchWriter,
    decoder: Decoder,
    selection: Selection,
    needs: &'a mut Needs,
}

impl<'a> Stager<'a> {
    fn new(archive: &Archive, selection: Selection, needs: &'a mut Needs) -> Result<Self> {
        Ok(Self { writer: ScratchWriter::new(&archive.keys)?, decoder: Decoder::new(), selection, needs })
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write(bytes)?;
        self.decoder.feed(bytes);
        let now = Time::now();
        while let Some(item) = self.decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
            if self.selection.admits(&item, now) {
                self.needs.add(item);
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Part> {
        Ok(Part { rdb: self.writer.finish()?, selection: self.selection })
    }
}

impl Restorer {
    pub(super) async fn stage(&self) -> Result<Staged> {
        let mut staged = Staged { parts: Vec::new(), needs: Needs::new(), counts: Restored::default() };
        for source in &self.plan.sources {
            let mut replayed = self.replay_in_child(source, true).await?;
            let selection = Selection { is_partial: !self.patterns.is_empty(), ..Selection::default() };
            let mut stager = Stager::new(&self.archive, selection, &mut staged.needs)?;
            let mut link = replayed.snapshot().await?;
            let mut transfer = link.transfer().await?;
            while let Some(bytes) = transfer.next().await? {
                stager.feed(bytes)?;
            }
            staged.parts.push(stager.finish()?);
            staged.counts.add(replayed.counts);
        }
        self.check_conflicts(&staged.counts)?;
        Ok(staged)
    }

    /// Reads a safety backup back, which also proves that it is sound. Only what this restore overwrites counts.
    pub(super) async fn stage_backup(
        &self,
        archive: &Archive,
        history: &str,
        backup: &Manifest,
        matcher: KeyMatcher,
    ) -> Result<Staged> {
        let mut staged = Staged { parts: Vec::new(), needs: Needs::new(), counts: Restored::default() };
        let is_partial = !self.patterns.is_empty();
        for snapshot in &backup.snapshots {
            let slots = snapshot.cluster.as_ref().map(|cluster| cluster.slots.clone());
            let patterns = is_partial.then(|| (self.patterns.clone(), matcher));
            let mut stager = Stager::new(archive, Selection { slots, patterns, is_partial }, &mut staged.needs)?;
            let name = layout::snapshots(history, &snapshot.shard) + &snapshot.file;
            let mut reader = archive.read_object(&name).await?;
            while reader.fill().await? {
                stager.feed(reader.next(u64::MAX))?;
            }
            staged.parts.push(stager.finish()?);
        }
        Ok(staged)
    }
}

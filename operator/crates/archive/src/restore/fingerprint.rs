//! A name for the data that a replay gives, by which an interrupted restore knows what it has already done.

use aws_lc_rs::digest::{SHA256, digest};
use russet_resp::SlotSet;
use serde_json::{Value, json};

use super::{Restorer, Side};
use crate::Source;

impl Restorer {
    /// Each source comes with the slots that are taken from it. `None` for a user's own files, which may change.
    pub(super) fn fingerprint(&self, sources: &[(&Source, Option<SlotSet>)]) -> Option<String> {
        if self.plan.is_of_files() {
            return None;
        }
        let sources: Vec<Value> = sources.iter().map(|(source, slots)| describe(source, slots.as_ref())).collect();
        let takes_later = self.side.map(|side| side == Side::Later);
        let options = json!([self.patterns, takes_later, self.for_valkey, self.drops_module_data]);
        let all = json!([self.plan.deployment, sources, options]);
        Some(hex::encode(digest(&SHA256, all.to_string().as_bytes())))
    }
}

fn describe(source: &Source, slots: Option<&SlotSet>) -> Value {
    // Where the time makes the cut, the segment's end says nothing, and compaction moves it.
    let end = source.log.last().map(|(segment, wanted)| {
        let is_cut_by_time = segment.last > source.time && wanted.end == segment.end;
        (segment.id, if is_cut_by_time { None } else { Some(wanted.end) })
    });
    let snapshot = &source.snapshot;
    let slots = slots.map(SlotSet::to_string);
    json!([snapshot.shard, snapshot.file, source.time, end, source.skips, source.may_evict, slots])
}

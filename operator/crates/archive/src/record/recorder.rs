//! Turns one branch's log into the segments and claims that the spool uploads.

use std::{io, time::Instant};

use tokio::sync::watch;

use super::{
    cutter::{Cutter, Note, Sealed},
    spool::{Object, Spool},
};
use crate::{
    Error, Result, Time,
    backup::timeline::Timeline,
    catalog::Resumption,
    format::{Basis, Claim, Ownership, Position, layout},
    source::Server,
};

/// Where a shard's archive ends once the spool has drained.
pub struct Tip {
    pub history: String,
    pub shard: String,
    pub end: Resumption,
    /// The last one written.
    pub claim: Option<Claim>,
}

/// The last write that Russet could not replay.
#[derive(Clone, PartialEq)]
pub struct Unsupported {
    pub time: Time,
    pub reason: String,
}

pub struct Recorder<'a> {
    /// What the server last said of itself.
    pub server: Server,
    /// When it was seen to be on this branch, which ranks the branch however late its claim is stored.
    pub seen: Time,
    pub cutter: Cutter,
    pub tip: &'a mut Tip,
    pub spool: &'a Spool,
    pub timeline: &'a Timeline,
    pub unsupported: &'a watch::Sender<Option<Unsupported>>,
}

impl Recorder<'_> {
    /// Takes in what has been added to the cutter's `held`.
    pub fn cut(&mut self) -> Result<()> {
        let outcome = self.cutter.cut(self.timeline.now());
        if let Some(found) = self.cutter.unsupported.take() {
            self.unsupported.send_replace(Some(found));
        }
        self.hand_over(outcome)
    }

    pub fn seal(&mut self) -> Result<()> {
        let outcome = self.cutter.seal();
        self.hand_over(outcome)
    }

    fn hand_over(&mut self, outcome: io::Result<()>) -> Result<()> {
        for sealed in std::mem::take(&mut self.cutter.sealed) {
            self.spool_segment(sealed);
        }
        outcome.map_err(|cause| {
            // The open segment may lack bytes that its offsets count.
            self.cutter.discard();
            let spool = std::env::temp_dir();
            Error::at(&self.server.address, format!("has a log that cannot be spooled in {}: {cause}", spool.display()))
        })
    }

    fn spool_segment(&mut self, mut sealed: Sealed) {
        let segment = sealed.segment;
        let claims = layout::claims(&self.tip.history, &self.tip.shard);
        let claim = Claim {
            id: segment.id,
            since: segment.first,
            seen: self.seen,
            cluster: self.server.cluster.clone(),
            // What the server says is of the present, and the log may be far behind that.
            basis: if self.server.has_marks { Basis::Branch } else { Basis::Observation },
            offset: None,
            run_id: self.server.run_id.clone(),
            evicts: self.server.has_evicted,
        };
        let says_the_same =
            |last: &Claim| last.id == claim.id && last.cluster == claim.cluster && last.evicts == claim.evicts;
        if !self.tip.claim.as_ref().is_some_and(says_the_same) {
            self.spool.push(Object::Claim { folder: claims.clone(), claim: claim.clone() });
            self.tip.claim = Some(claim.clone());
        }
        for Note { time, offset, holdings } in sealed.notes.drain(..) {
            let noted = |asked| Ownership { slots: holdings.slots(), holdings: Some(holdings), ..asked };
            let cluster = claim.cluster.clone().map(noted);
            let claim = Claim { since: time, cluster, basis: Basis::Note, offset: Some(offset), ..claim.clone() };
            self.spool.push(Object::Claim { folder: claims.clone(), claim });
        }
        let position = Position { id: segment.id, offset: segment.end };
        self.tip.end = Resumption { position, time: segment.last, is_undated: sealed.is_undated };
        let age = self.timeline.now().time.since(segment.last);
        let as_of = Instant::now().checked_sub(age);
        self.spool.push(Object::Segment { folder: layout::log(&self.tip.history, &self.tip.shard), sealed, as_of });
    }
}

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the write at {} cannot be replayed: {}", self.time, self.reason)
    }
}

//! Reading, comparing and reverting the past. A server does every replay here too.

mod capture;
mod content;
mod diff;
mod excerpt;
mod history;
mod reach;
mod revert;
mod serve;
mod swap;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

pub use content::{Change, Detail, FieldChange, Shown};
pub use diff::{Counts, Difference, Differences, KeyChange};
pub use history::{Cause, Event, KeyHistory};
pub use reach::Knowledge;
pub use revert::{RevertConflict, RevertPlan, RevertReport, Scope};
pub use serve::ShownMoment;

use crate::{Archive, Plan, Restorer, ServerCommand, Source};

/// One history of an archive.
#[derive(Clone)]
pub struct Past {
    archive: Archive,
    history: String,
    server_command: ServerCommand,
    knowledge: Knowledge,
    /// For a progress bar.
    read_bytes: Arc<AtomicU64>,
    planned_bytes: Arc<AtomicU64>,
}

impl Past {
    pub fn new(archive: Archive, history: String, server_command: ServerCommand, knowledge: Knowledge) -> Self {
        let (read_bytes, planned_bytes) = Default::default();
        Self { archive, history, server_command, knowledge, read_bytes, planned_bytes }
    }

    /// The bytes that it has read, and those that it expects to.
    pub fn progress(&self) -> (u64, u64) {
        (self.read_bytes.load(Relaxed), self.planned_bytes.load(Relaxed))
    }

    fn expect(&self, bytes: u64) {
        self.planned_bytes.fetch_add(bytes, Relaxed);
    }

    /// Counts the log between the last offset and this one as read.
    #[inline]
    fn read_up_to(&self, last: &mut u64, offset: u64) {
        const STEP: u64 = 1 << 16;
        if offset > *last + STEP {
            self.read_bytes.fetch_add(offset - std::mem::replace(last, offset), Relaxed);
        }
    }

    /// What a module keeps beside the keys is of no concern here.
    fn restorer(&self, sources: Vec<Source>) -> Restorer {
        let plan = Plan { deployment: self.history.clone(), sources };
        let mut restorer = Restorer::new(self.archive.clone(), plan, self.server_command);
        restorer.drops_module_data = true;
        restorer.replayed_bytes = self.read_bytes.clone();
        restorer
    }
}

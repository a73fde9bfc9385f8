//! Keeping the process's size near `used_memory`: active defragmentation, and returning free pages.

use super::state::Core;
use crate::{
    base::allocator::{self, Pages, used_memory},
    settings::Settings,
};
use russet_store::{CompactionCursor, Compactor};

/// How long one slice may hold up clients.
const SLICE_MICROS: u64 = 1000;
/// The allocator's figures are read again after this much growth, as a tick is too long to wait under heavy writes.
const SAMPLE_BYTES: usize = 2 << 20;
/// No quicker command can touch enough new pages to matter.
const SLOW_COMMAND_MICROS: u64 = 2000;
/// Waste below this is never worth slowing writers for.
const NEGLIGIBLE: usize = 4 << 20;
/// An urgent pass visits this many bytes for each that is allocated, so it ends before memory has grown by 4%.
const PACE: usize = 25;
/// No single command pays for more growth than this.
const MAX_DEBT: usize = 64 << 20;

#[derive(Default)]
pub struct Compaction {
    pass: Option<(CompactionCursor, Compactor)>,
    need: Need,
    /// What is left of this tick's time.
    micros_left: u64,
    /// The waste that the last pass could do nothing about.
    immovable: usize,
    /// `used_memory` when it was last looked at, and its growth since the last sample and the last eviction.
    last_used: usize,
    unsampled: usize,
    unevicted: usize,
    /// The count of visited bytes that an urgent pass must reach.
    goal: usize,
    hits: u64,
    misses: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Need {
    #[default]
    None,
    /// This percentage of the time.
    Effort(u64),
    /// Waste is taking the process past `maxmemory`, so writers pay for the pass as they allocate.
    Urgent,
}

fn need(pages: Pages, immovable: usize, settings: &Settings) -> Need {
    let waste = pages.waste().saturating_sub(immovable);
    let percent = (waste * 100 / pages.allocated.max(1)) as u64;
    let lower = settings.defrag_lower_percent;
    let upper = settings.defrag_upper_percent;
    let least = settings.defrag_least_effort;
    let most = settings.defrag_most_effort.max(settings.defrag_least_effort);
    if !settings.defragments {
        Need::None
    } else if (1..pages.active).contains(&settings.max_memory) && waste > (settings.max_memory / 25).max(NEGLIGIBLE) {
        Need::Urgent
    } else if waste > settings.defrag_ignored_bytes && percent >= lower {
        Need::Effort((least + (most - least) * (percent - lower) / upper.saturating_sub(lower).max(1)).min(most))
    } else {
        Need::None
    }
}

impl Compaction {
    pub fn has_time(&self) -> bool {
        self.pass.is_some() && self.micros_left > 0
    }

    /// The percentage of the time that the running pass may take, or 0.
    pub fn effort(&self, settings: &Settings) -> u64 {
        match self.need {
            _ if self.pass.is_none() => 0,
            Need::None => settings.defrag_least_effort,
            Need::Effort(percent) => percent,
            Need::Urgent => settings.defrag_most_effort,
        }
    }

    /// How many allocations it has moved.
    pub fn hits(&self) -> u64 {
        self.hits
    }

    /// How many it has looked at and left.
    pub fn misses(&self) -> u64 {
        self.misses
    }

    /// Once a tick.
    pub fn tick(&mut self, settings: &Settings) {
        self.sample_pages(settings);
        let tick_micros = 1_000_000 / settings.ticks_per_second.clamp(1, 500);
        self.micros_left = tick_micros * self.effort(settings) / 100;
    }

    /// Once a turn.
    pub fn advance(&mut self, core: &mut Core) {
        if core.settings.max_memory > 0 {
            self.pay_for_growth(core);
        }
        if self.has_time() {
            let began = core.clock.tick();
            let slice = self.micros_left.min(SLICE_MICROS);
            self.compact_while(core, |core, _| core.clock.tick() - began < slice);
            let spent = core.clock.micros() - began;
            self.micros_left = self.micros_left.saturating_sub(spent.max(1));
            core.note_latency("active-defrag-cycle", spent);
        }
    }

    /// Does the work that memory's growth calls for, and returns that growth since the last call.
    #[inline]
    pub fn take_growth(&mut self, core: &mut Core) -> usize {
        self.pay_for_growth(core);
        std::mem::take(&mut self.unevicted)
    }

    /// A slow command may have filled many pages and freed them again, which no count of growth shows.
    #[inline]
    pub fn note_command(&mut self, micros: u64) {
        if micros > SLOW_COMMAND_MICROS {
            self.unsampled += SAMPLE_BYTES + 1;
        }
    }

    /// Growth counts from what is left after an eviction.
    pub fn note_eviction(&mut self) {
        self.last_used = used_memory();
    }

    #[inline]
    fn pay_for_growth(&mut self, core: &mut Core) {
        let used = used_memory();
        let growth = used.saturating_sub(self.last_used).min(MAX_DEBT);
        self.last_used = used;
        self.unevicted = (self.unevicted + growth).min(MAX_DEBT);
        self.unsampled += growth;
        if let (Need::Urgent, Some((_, compactor))) = (self.need, &self.pass) {
            self.goal += growth * PACE;
            let goal = self.goal;
            // Steps are taken many at a time, because each run of them empties the allocator's cache.
            if goal > compactor.visited_bytes + (1 << 18) {
                self.compact_while(core, |_, compactor| compactor.visited_bytes < goal);
            }
        }
        if self.unsampled > SAMPLE_BYTES {
            self.sample_pages(&core.settings);
        }
    }

    #[cold]
    fn sample_pages(&mut self, settings: &Settings) {
        let pages = Pages::read();
        self.unsampled = 0;
        self.immovable = self.immovable.min(pages.waste());
        // A pass frees most of its pages near its end, so an urgent one stays urgent.
        if self.need != Need::Urgent || self.pass.is_none() {
            self.need = need(pages, self.immovable, settings);
            self.goal = self.pass.as_ref().map_or(0, |(_, compactor)| compactor.visited_bytes);
        }
        if !settings.defragments {
            self.pass = None;
        } else if self.need != Need::None {
            self.pass.get_or_insert_with(|| (CompactionCursor::default(), allocator::compactor(pages)));
        }
        let limit = settings.max_memory;
        if (1..pages.active + pages.dirty).contains(&limit) && pages.dirty > (limit / 50).max(NEGLIGIBLE) {
            _ = allocator::purge();
        }
    }

    #[cold]
    fn compact_while(&mut self, core: &mut Core, mut goes_on: impl FnMut(&mut Core, &Compactor) -> bool) {
        let Some((mut cursor, mut compactor)) = self.pass.take() else { return };
        let moved_before = compactor.moved;
        let visited_before = compactor.visited;
        let mut has_more = true;
        allocator::without_cache(|| {
            while has_more && goes_on(core, &compactor) {
                has_more = (0..16).all(|_| core.db.compact_some(&mut cursor, &mut compactor));
            }
        });
        let moved = compactor.moved - moved_before;
        self.hits += moved;
        self.misses += compactor.visited - visited_before - moved;
        if has_more {
            self.pass = Some((cursor, compactor));
            return;
        }
        let waste = Pages::read().waste();
        self.immovable = if compactor.moved_bytes < waste / 16 { waste } else { 0 };
        // The kernel takes milliseconds for each 100 MB, which only a process at its limit should wait for.
        if self.need == Need::Urgent || core.background.in_thread("purge", allocator::purge).is_err() {
            _ = allocator::purge();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effort_follows_waste_and_is_urgent_past_maxmemory() {
        let cases = [
            (1000, 90, 0, 0, Need::None),
            (2000, 150, 0, 0, Need::None),
            (2000, 200, 0, 0, Need::Effort(1)),
            (1000, 550, 0, 0, Need::Effort(13)),
            (1000, 5000, 0, 0, Need::Effort(25)),
            (1000, 550, 500, 0, Need::None),
            (1000, 30, 0, 1000, Need::None),
            (1000, 50, 0, 1000, Need::Urgent),
            (900, 50, 0, 1000, Need::None),
        ];
        for (allocated, waste, immovable, limit, wanted) in cases {
            let pages = Pages { allocated: allocated << 20, active: (allocated + waste) << 20, dirty: 0 };
            let settings = Settings { max_memory: limit << 20, ..Settings::default() };
            assert_eq!(need(pages, immovable << 20, &settings), wanted, "{allocated} {waste} {limit}");
            assert_eq!(need(pages, 0, &Settings { defragments: false, ..settings }), Need::None);
        }
    }
}

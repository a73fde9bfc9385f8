//! Keeping the process's size near `used_memory`: active defragmentation, and returning free pages.

use super::Engine;
use crate::{
    allocator::{self, Pages, used_memory},
    settings::Settings,
};
use russet_store::{CompactionCursor, Compactor};

/// How long one slice may hold up clients.
const SLICE_MICROS: u64 = 1000;
/// The allocator's figures are read again after this much growth, as a tick is too long to wait under heavy writes.
const SAMPLE_BYTES: usize = 2 << 20;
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
    pub(super) last_used: usize,
    unsampled: usize,
    pub(super) unevicted: usize,
    /// The count of visited bytes that an urgent pass must reach.
    goal: usize,
    pub hits: u64,
    pub misses: u64,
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
    let (lower, upper) = (settings.defrag_lower_percent, settings.defrag_upper_percent);
    let (least, most) = (settings.defrag_least_effort, settings.defrag_most_effort.max(settings.defrag_least_effort));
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
}

impl Engine {
    /// Once a tick.
    pub(super) fn tend_memory(&mut self) {
        self.sample_pages();
        let tick_micros = 1_000_000 / self.settings.ticks_per_second.clamp(1, 500);
        self.chores.compaction.micros_left = tick_micros * self.chores.compaction.effort(&self.settings) / 100;
    }

    /// Once a turn.
    pub(super) fn compact_in_background(&mut self) {
        if self.settings.max_memory > 0 {
            self.pay_for_growth();
        }
        if self.chores.compaction.has_time() {
            let (began, slice) = (self.clock.tick(), self.chores.compaction.micros_left.min(SLICE_MICROS));
            self.compact_while(|cx, _| cx.clock.tick() - began < slice);
            let left = &mut self.chores.compaction.micros_left;
            *left = left.saturating_sub((self.clock.micros - began).max(1));
            self.note_latency("active-defrag-cycle", self.clock.micros - began);
        }
    }

    #[inline]
    pub(super) fn pay_for_growth(&mut self) {
        let (state, used) = (&mut self.chores.compaction, used_memory());
        let growth = used.saturating_sub(std::mem::replace(&mut state.last_used, used)).min(MAX_DEBT);
        state.unevicted = (state.unevicted + growth).min(MAX_DEBT);
        state.unsampled += growth;
        if let (Need::Urgent, Some((_, compactor))) = (state.need, &state.pass) {
            state.goal += growth * PACE;
            // Steps are taken many at a time, because each run of them empties the allocator's cache.
            if state.goal > compactor.visited_bytes + (1 << 18) {
                self.compact_while(|cx, compactor| compactor.visited_bytes < cx.chores.compaction.goal);
            }
        }
        if self.chores.compaction.unsampled > SAMPLE_BYTES {
            self.sample_pages();
        }
    }

    #[cold]
    fn sample_pages(&mut self) {
        let (pages, state, limit) = (Pages::read(), &mut self.chores.compaction, self.settings.max_memory);
        (state.unsampled, state.immovable) = (0, state.immovable.min(pages.waste()));
        // A pass frees most of its pages near its end, so an urgent one stays urgent.
        if state.need != Need::Urgent || state.pass.is_none() {
            state.need = need(pages, state.immovable, &self.settings);
            state.goal = state.pass.as_ref().map_or(0, |(_, compactor)| compactor.visited_bytes);
        }
        if !self.settings.defragments {
            state.pass = None;
        } else if state.need != Need::None {
            state.pass.get_or_insert_with(|| (CompactionCursor::default(), allocator::compactor()));
        }
        if (1..pages.active + pages.dirty).contains(&limit) && pages.dirty > (limit / 50).max(NEGLIGIBLE) {
            _ = allocator::purge();
        }
    }

    #[cold]
    fn compact_while(&mut self, mut goes_on: impl FnMut(&mut Self, &Compactor) -> bool) {
        let Some((mut cursor, mut compactor)) = self.chores.compaction.pass.take() else { return };
        let (moved, visited, mut has_more) = (compactor.moved, compactor.visited, true);
        allocator::without_cache(|| {
            while has_more && goes_on(self, &compactor) {
                has_more = (0..16).all(|_| self.db.compact_some(&mut cursor, &mut compactor));
            }
        });
        let state = &mut self.chores.compaction;
        state.hits += compactor.moved - moved;
        state.misses += (compactor.visited - visited) - (compactor.moved - moved);
        if has_more {
            state.pass = Some((cursor, compactor));
        } else {
            let waste = Pages::read().waste();
            state.immovable = if compactor.moved_bytes < waste / 16 { waste } else { 0 };
            // The kernel takes milliseconds for each 100 MB, which only a process at its limit should wait for.
            if state.need == Need::Urgent || self.background.in_thread("purge", allocator::purge).is_err() {
                _ = allocator::purge();
            }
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

//! The peaks of `pending`, and how many of those items were waiting and not being worked on.

use std::cell::Cell;

use super::stage::Flag;
use super::{Fate, ItemScope, Ledger, StageId};
use crate::metric::Census;
use crate::model::gauge::Peak;
use crate::units::{Id, List, SourceId};

#[derive(Clone, Debug, Default)]
pub(super) struct Backlogs {
    /// By [`ItemScope`]: of the totals, and of each source.
    total: [Peak; 2],
    peaks: List<SourceId, [Peak; 2]>,
    /// Below this `pending`, neither peak of the totals can have been passed.
    pub below_total: Cell<u64>,
    census: List<SourceId, Census>,
    /// The `pending` at which each source's items are next counted.
    next_count: List<SourceId, u64>,
}

impl Backlogs {
    /// Fewer items than this are never a backlog.
    const FIRST_COUNT: u64 = 16;

    pub fn new(sources: usize) -> Backlogs {
        Backlogs {
            peaks: (0..sources).map(|_| Default::default()).collect(),
            census: (0..sources).map(|_| Census::default()).collect(),
            next_count: (0..sources).map(|_| Backlogs::FIRST_COUNT).collect(),
            ..Backlogs::default()
        }
    }
}

impl Ledger {
    /// Whether [`note_peaks`](Self::note_peaks) is needed, once a source has offered an item.
    #[inline(always)]
    pub fn may_be_at_peak(&self, source: SourceId) -> bool {
        let tally = &self.tallies[source][1];
        tally.offered - tally.count(Fate::Completed) >= tally.below_peaks.get()
            || self.pending[1] >= self.backlogs.below_total.get()
    }

    /// Says whether the source's `pending` has grown enough to [count](Self::count_waiting) again.
    pub fn note_peaks(&mut self, source: SourceId) -> bool {
        let ([others, measured], backlogs) = (&mut self.tallies[source], &mut self.backlogs);
        let own = [others.count(Fate::Pending), measured.count(Fate::Pending)];
        let next_count = backlogs.next_count[source];
        let ended = measured.offered - measured.count(Fate::Completed) - own[1];
        measured.below_peaks.set(ended + note(&mut backlogs.peaks[source], own).min(next_count));
        backlogs.below_total.set(note(&mut backlogs.total, self.pending));
        own[1] >= next_count
    }

    /// The record of `pending`'s peak, which the caller may cut, and its present level.
    pub fn pending_peak(&self, scope: ItemScope, source: Option<SourceId>) -> (&Peak, u64) {
        let level = self.tallies(scope, source).map(|tally| tally.count(Fate::Pending)).sum();
        match source {
            Some(id) => self.tallies[id][1].below_peaks.set(0),
            None => self.backlogs.below_total.set(0),
        }
        let peaks = source.map_or(&self.backlogs.total, |id| &self.backlogs.peaks[id]);
        (&peaks[scope as usize], level)
    }

    /// Counts each source's waiting items. `working` has the stage of each run that is at work.
    pub fn count_waiting(&mut self, working: &[StageId]) {
        let mut counts = vec![0; self.tallies.len()];
        for root in working.iter().map(|&id| &self.stages[self.root(id)]) {
            counts[root.item().source.index()] +=
                u64::from(root.is(Flag::Measured) && root.has_fate(Fate::Pending));
        }
        // A count visits every slot, so many small sources must not each ask for many.
        let least_step = self.stages.len() as u64 / 256;
        for (id, working) in self.tallies.ids().zip(counts) {
            let pending = self.tallies[id][1].count(Fate::Pending);
            let census = &mut self.backlogs.census[id];
            census.waiting = pending.saturating_sub(working);
            census.most_waiting = census.most_waiting.max(census.waiting);
            census.most_working = census.most_working.max(pending - census.waiting);
            let next = &mut self.backlogs.next_count[id];
            *next = (pending + (pending / 10).max(least_step) + 1).max(*next);
        }
    }

    pub fn census(&self, source: SourceId) -> Census {
        self.backlogs.census[source].clone()
    }
}

/// Notes the items that are pending, unmeasured and measured, in the peak of each [`ItemScope`]. Gives
/// the fewest measured ones that could pass either.
fn note(peaks: &mut [Peak; 2], [unmeasured, measured]: [u64; 2]) -> u64 {
    peaks[ItemScope::Measured as usize].note(measured);
    peaks[ItemScope::All as usize].note(measured + unmeasured);
    let room = (peaks[ItemScope::All as usize].recent() - unmeasured)
        .min(peaks[ItemScope::Measured as usize].recent());
    room + 1
}

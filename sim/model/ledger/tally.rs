//! What the ledger has counted, and the check that it adds up.

use std::cmp::Reverse;

use super::stage::Flag;
use super::{Fate, Item, Ledger, StageId};
use crate::model::latency::Latencies;
use crate::units::{Id, List, SourceId, Span, Time};

/// The outcomes of one source's measured items.
#[derive(Debug, Default)]
pub struct Tally {
    pub in_totals: bool,
    pub offered: u64,
    /// By [`Fate`]. Pending items are not counted here.
    decided: [u64; Fate::ALL.len()],
    pub duplicates: u64,
    pub out_of_order: u64,
    pub latencies: Latencies,
    /// Items that were pending when last looked for, by ordinal, with the oldest last.
    pub(super) lineup: Vec<(u32, StageId)>,
}

impl Tally {
    pub(super) fn new(in_totals: bool) -> Tally {
        Tally { in_totals, ..Tally::default() }
    }

    pub fn count(&self, fate: Fate) -> u64 {
        match fate {
            Fate::Pending => self.offered - self.decided.iter().sum::<u64>(),
            _ => self.decided[fate as usize],
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, latency: Span) {
        self.decided[Fate::Completed as usize] += 1;
        self.latencies.record(latency);
    }

    pub(super) fn reclassify(&mut self, from: Fate, to: Fate) {
        self.decided[from as usize] -= u64::from(from != Fate::Pending);
        self.decided[to as usize] += u64::from(to != Fate::Pending);
    }
}

/// The latencies of one source, or of the totals, during a window of time.
#[derive(Debug)]
pub struct Watch {
    pub id: usize,
    pub source: Option<SourceId>,
    pub latencies: Latencies,
}

impl Watch {
    #[inline(never)]
    pub(super) fn record(&mut self, source: SourceId, in_totals: bool, latency: Span) {
        if self.source.map_or(in_totals, |watched| watched == source) {
            self.latencies.record(latency);
        }
    }
}

/// One source's pending items, as found in the containers.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    pub pending: u64,
    pub oldest: Time,
}

/// The [`Watch`] that keeps the latencies of several sources together, once they have been asked for.
const COMBINED: usize = usize::MAX;

impl Ledger {
    /// The sources to look through for one source, or for the totals.
    pub fn range(&self, source: Option<SourceId>) -> impl Iterator<Item = SourceId> + use<> {
        source.map_or(0..self.tallies.len(), |id| id.index()..id.index() + 1).map(SourceId::new)
    }

    /// Whether one of that [`range`](Self::range) counts.
    pub fn covers(&self, source: Option<SourceId>, id: SourceId) -> bool {
        source.is_some() || self.tallies[id].in_totals
    }

    /// Those of one source, or of the totals.
    pub fn latencies(&mut self, source: Option<SourceId>) -> &mut Latencies {
        if let Some(id) = source {
            return &mut self.tallies[id].latencies;
        }
        let known = self.watches.iter().position(|watch| watch.id == COMBINED);
        let position = known.unwrap_or_else(|| {
            let mut latencies = Latencies::default();
            let counted = self.tallies.iter().filter(|tally| tally.in_totals);
            counted.for_each(|tally| latencies.merge(&tally.latencies));
            self.watches.push(Watch { id: COMBINED, source: None, latencies });
            self.watches.len() - 1
        });
        &mut self.watches[position].latencies
    }

    /// Has the totals' latencies gathered anew, so that they do not depend on when they were read.
    pub fn forget_combined(&mut self) {
        self.watches.retain(|watch| watch.id != COMBINED);
    }

    /// When a source's oldest pending item was born. A rule may ask at every event, so the items are
    /// lined up once, and again only when all of those have gone.
    pub fn oldest_pending(&mut self, source: SourceId) -> Option<Time> {
        if self.tallies[source].count(Fate::Pending) == 0 {
            return None;
        }
        let mut lineup = std::mem::take(&mut self.tallies[source].lineup);
        let is_pending = |&(ordinal, id): &(u32, StageId)| {
            let stage = &self.stages[id];
            stage.item() == Item { source, ordinal }
                && (stage.holds > 0 || stage.is(Flag::Linked))
                && self.root(id) == id
                && stage.fate() == Fate::Pending
                && stage.is(Flag::Measured)
        };
        while lineup.pop_if(|oldest| !is_pending(oldest)).is_some() {}
        if lineup.is_empty() {
            let all = self.stages.entries().map(|(id, it)| (it.item().ordinal, id));
            lineup.extend(all.filter(is_pending));
            lineup.sort_unstable_by_key(|&(_, id)| Reverse(self.stages[id].born));
        }
        let born = lineup.last().map(|&(_, id)| self.stages[id].born);
        self.tallies[source].lineup = lineup;
        born
    }

    /// Counts pending items from `held`, which must name the stage of every copy in every
    /// container.
    ///
    /// # Panics
    ///
    /// If the count disagrees with the ledger, since every figure would then be in doubt.
    pub fn audit(&self, held: impl Iterator<Item = StageId>) -> List<SourceId, Census> {
        let empty = Census { pending: 0, oldest: Time::NEVER };
        let mut census: List<SourceId, _> = self.tallies.iter().map(|_| empty).collect();
        let mut seen = vec![0u64; self.stages.len().div_ceil(64)];
        let mut copies = 0;
        for id in held {
            assert!(self.stages[id].holds > 0, "a copy outlived its stage: {:?}", self.stages[id]);
            copies += 1;
            let root = self.root(id);
            let (word, bit) = (&mut seen[root.index() / 64], 1 << (root.index() % 64));
            let stage = &self.stages[root];
            if *word & bit == 0 && stage.fate() == Fate::Pending && stage.is(Flag::Measured) {
                let found = &mut census[stage.item().source];
                *found =
                    Census { pending: found.pending + 1, oldest: found.oldest.min(stage.born) };
            }
            *word |= bit;
        }
        assert_eq!(copies, self.copies, "the containers and the ledger hold different copies");
        for (tally, found) in self.tallies.iter().zip(census.iter()) {
            assert_eq!(found.pending, tally.count(Fate::Pending), "items are unaccounted for");
        }
        census
    }
}

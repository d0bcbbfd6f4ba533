//! What the ledger has counted, and the check that it adds up.

use std::cmp::Reverse;
use std::ops::Range;

use super::stage::Flag;
use super::{Fate, Item, Ledger, StageId};
use crate::model::latency::Latencies;
use crate::units::{Id, List, SourceId, Span, Time};

/// Which items a reading counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    /// Those born between `measure_from` and `measure_until`, which is what a report gives.
    Measured,
    /// Every one, which is what rules see and meters bill.
    All,
}

impl Cover {
    /// Its places among a source's two tallies.
    fn places(self) -> Range<usize> {
        usize::from(self == Cover::Measured)..2
    }
}

/// The outcomes of a source's items: either the measured ones, or the rest.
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
    pub cover: Cover,
    pub source: Option<SourceId>,
    pub latencies: Latencies,
}

impl Watch {
    #[inline(never)]
    pub(super) fn record(
        &mut self,
        source: SourceId,
        in_totals: bool,
        is_measured: bool,
        latency: Span,
    ) {
        let is_covered = is_measured || self.cover == Cover::All;
        if is_covered && self.source.map_or(in_totals, |watched| watched == source) {
            self.latencies.record(latency);
        }
    }
}

/// A source's measured items that are pending, as found in the containers.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    pub pending: u64,
    pub oldest: Time,
}

/// Marks a [`Watch`] that keeps several tallies' latencies together, once they have been asked for.
const COMBINED: usize = usize::MAX;

impl Ledger {
    /// One source, or those in the totals.
    pub fn sources(&self, source: Option<SourceId>) -> impl Iterator<Item = SourceId> {
        self.candidates(source).filter(move |&id| self.is_among(id, source))
    }

    fn candidates(&self, source: Option<SourceId>) -> impl Iterator<Item = SourceId> + use<> {
        source.map_or(0..self.tallies.len(), |id| id.index()..id.index() + 1).map(SourceId::new)
    }

    fn is_among(&self, id: SourceId, source: Option<SourceId>) -> bool {
        source.is_some() || self.tallies[id][0].in_totals
    }

    pub fn tallies(&self, cover: Cover, source: Option<SourceId>) -> impl Iterator<Item = &Tally> {
        self.sources(source).flat_map(move |id| &self.tallies[id][cover.places()])
    }

    pub fn latencies(&mut self, cover: Cover, source: Option<SourceId>) -> &mut Latencies {
        let sole =
            Some(SourceId(0)).filter(|&id| self.tallies.len() == 2 && self.is_among(id, None));
        if let (Cover::Measured, Some(id)) = (cover, source.or(sole)) {
            return &mut self.tallies[id][1].latencies;
        }
        let is_it = |it: &Watch| (it.id, it.cover, it.source) == (COMBINED, cover, source);
        let position = self.watches.iter().position(is_it).unwrap_or_else(|| {
            let mut latencies = Latencies::default();
            self.tallies(cover, source).for_each(|tally| latencies.merge(&tally.latencies));
            self.watches.push(Watch { id: COMBINED, cover, source, latencies });
            self.watches.len() - 1
        });
        &mut self.watches[position].latencies
    }

    /// Has latencies gathered anew, so that they do not depend on when they were last read.
    pub fn forget_combined(&mut self) {
        self.watches.retain(|watch| watch.id != COMBINED);
    }

    /// When the oldest pending item was born, or else [`Time::NEVER`].
    pub fn oldest_pending(&mut self, cover: Cover, source: Option<SourceId>) -> Time {
        let mut oldest = Time::NEVER;
        for id in self.candidates(source) {
            for place in cover.places() {
                if self.is_among(id, source) && self.tallies[id][place].count(Fate::Pending) > 0 {
                    oldest = oldest.min(self.oldest_in(id, place));
                }
            }
        }
        oldest
    }

    /// A rule may ask at every event, so the items are lined up once, and again only when all of
    /// those have gone.
    fn oldest_in(&mut self, source: SourceId, place: usize) -> Time {
        let mut lineup = std::mem::take(&mut self.tallies[source][place].lineup);
        let is_pending = |&(ordinal, id): &(u32, StageId)| {
            let stage = &self.stages[id];
            stage.item() == Item { source, ordinal }
                && (stage.holds > 0 || stage.is(Flag::Linked))
                && self.root(id) == id
                && stage.fate() == Fate::Pending
                && usize::from(stage.is(Flag::Measured)) == place
        };
        while lineup.pop_if(|oldest| !is_pending(oldest)).is_some() {}
        if lineup.is_empty() {
            let all = self.stages.entries().map(|(id, it)| (it.item().ordinal, id));
            lineup.extend(all.filter(is_pending));
            lineup.sort_unstable_by_key(|&(_, id)| Reverse(self.stages[id].born));
        }
        let born = lineup.last().map_or(Time::NEVER, |&(_, id)| self.stages[id].born);
        self.tallies[source][place].lineup = lineup;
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
        let mut census = vec![[empty; 2]; self.tallies.len()];
        let mut seen = vec![0u64; self.stages.len().div_ceil(64)];
        let mut copies = 0;
        for id in held {
            assert!(self.stages[id].holds > 0, "a copy outlived its stage: {:?}", self.stages[id]);
            copies += 1;
            let root = self.root(id);
            let (word, bit) = (&mut seen[root.index() / 64], 1 << (root.index() % 64));
            let stage = &self.stages[root];
            if *word & bit == 0 && stage.fate() == Fate::Pending {
                let place = usize::from(stage.is(Flag::Measured));
                let found = &mut census[stage.item().source.index()][place];
                *found =
                    Census { pending: found.pending + 1, oldest: found.oldest.min(stage.born) };
            }
            *word |= bit;
        }
        assert_eq!(copies, self.copies, "the containers and the ledger hold different copies");
        // The last is work that serves no item.
        census.pop();
        for (tally, found) in self.tallies.as_flattened().iter().zip(census.as_flattened()) {
            assert_eq!(found.pending, tally.count(Fate::Pending), "items are unaccounted for");
        }
        let pending = self.tallies(Cover::All, None).map(|tally| tally.count(Fate::Pending));
        assert_eq!(self.pending, pending.sum::<u64>(), "the tallies and their total differ");
        census.into_iter().map(|[_, measured]| measured).collect()
    }
}

//! What the ledger has counted.

use std::cmp::Reverse;
use std::ops::Range;

use super::stage::Flag;
use super::{Fate, Item, Ledger, StageId};
use crate::metric::Timing;
use crate::model::latency::Latencies;
use crate::units::{Id, SourceId, Span, Time};

/// Which items a reading counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// Those of them whose source had to wait for an outcome.
    pub(super) awaited: u64,
    /// Up to this many items that have not completed, no peak of `pending` can have been passed.
    pub(super) below_peaks: u64,
    /// By [`Fate`]. Pending items are not counted here.
    decided: [u64; Fate::ALL.len()],
    pub duplicates: u64,
    pub spared: u64,
    pub out_of_order: u64,
    pub(super) latencies: Latencies,
    /// `None` while each answer has completed its item, so that they are the latencies.
    pub(super) responses: Option<Latencies>,
    /// Items that were pending when last looked for, by ordinal, with the oldest last.
    pub(super) lineup: Vec<(u32, StageId)>,
}

impl Tally {
    pub(super) fn new((in_totals, calls): (bool, bool)) -> Tally {
        Tally { in_totals, responses: (!calls).then(Latencies::default), ..Tally::default() }
    }

    pub(super) fn times(&mut self, timing: Timing) -> &mut Latencies {
        match (timing, &mut self.responses) {
            (Timing::Response, Some(responses)) => responses,
            _ => &mut self.latencies,
        }
    }

    /// The response times, kept apart from the latencies from now on.
    #[inline(always)]
    pub(super) fn own_responses(&mut self) -> &mut Latencies {
        self.responses.get_or_insert_with(|| self.latencies.clone())
    }

    #[inline(always)]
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

/// The times of one source's items, or of the totals, during a window of time.
#[derive(Debug)]
pub struct Watch {
    id: usize,
    cover: Cover,
    source: Option<SourceId>,
    timing: Timing,
    times: Latencies,
    /// The sends that had been accepted on the spot before it opened.
    earlier_zeros: u64,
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

    /// Over the whole run so far.
    pub fn times(
        &mut self,
        cover: Cover,
        source: Option<SourceId>,
        timing: Timing,
    ) -> &mut Latencies {
        let zeros = self.zeros(cover, source, timing);
        let sole =
            Some(SourceId(0)).filter(|&id| self.tallies.len() == 2 && self.is_among(id, None));
        let times = if let (Cover::Measured, Some(id)) = (cover, source.or(sole)) {
            self.tallies[id][1].times(timing)
        } else {
            let is_it = |it: &Watch| {
                (it.id, it.cover, it.source, it.timing) == (COMBINED, cover, source, timing)
            };
            let position = self.watches.iter().position(is_it).unwrap_or_else(|| {
                let mut times = Latencies::default();
                for id in self.sources(source).collect::<Vec<_>>() {
                    let tallies = &mut self.tallies[id][cover.places()];
                    tallies.iter_mut().for_each(|tally| times.merge(tally.times(timing)));
                }
                let watch = Watch { id: COMBINED, cover, source, timing, times, earlier_zeros: 0 };
                self.watches.push(watch);
                self.watches.len() - 1
            });
            &mut self.watches[position].times
        };
        times.zeros = zeros;
        times
    }

    /// A send that is accepted on the spot has a response time of zero, which is never recorded.
    fn zeros(&self, cover: Cover, source: Option<SourceId>, timing: Timing) -> u64 {
        match timing {
            Timing::Latency => 0,
            Timing::Response => self.tallies(cover, source).map(|it| it.offered - it.awaited).sum(),
        }
    }

    pub fn watch(&mut self, id: usize, cover: Cover, source: Option<SourceId>, timing: Timing) {
        let (times, earlier_zeros) = (Latencies::default(), self.zeros(cover, source, timing));
        self.watches.push(Watch { id, cover, source, timing, times, earlier_zeros });
    }

    pub fn watched(&mut self, id: usize) -> Option<&mut Latencies> {
        let position = self.watches.iter().position(|watch| watch.id == id)?;
        let Watch { cover, source, timing, earlier_zeros, .. } = self.watches[position];
        self.watches[position].times.zeros = self.zeros(cover, source, timing) - earlier_zeros;
        Some(&mut self.watches[position].times)
    }

    pub fn unwatch(&mut self, id: usize) {
        self.watches.retain(|watch| watch.id != id);
    }

    #[inline(never)]
    pub(super) fn record_in_watches(
        &mut self,
        source: SourceId,
        is_measured: bool,
        timing: Timing,
        time: Span,
    ) {
        let in_totals = self.tallies[source][0].in_totals;
        for watch in self.watches.iter_mut().filter(|watch| watch.timing == timing) {
            let is_covered = is_measured || watch.cover == Cover::All;
            if is_covered && watch.source.map_or(in_totals, |watched| watched == source) {
                watch.times.record(time);
            }
        }
    }

    /// Has latencies gathered anew, so that they do not depend on when they were last read.
    pub fn forget_combined(&mut self) {
        self.unwatch(COMBINED);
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
}

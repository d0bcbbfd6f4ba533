//! What the ledger has counted.

use std::cell::{Cell, RefCell, RefMut};
use std::cmp::Reverse;
use std::ops::Range;

use super::stage::Flag;
use super::{Fate, Item, Ledger, StageId};
use crate::metric::Timing;
use crate::model::latency::Latencies;
use crate::units::{Id, SourceId, Span, Time};

/// Which items a reading counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemScope {
    /// Those born between `measure_from` and `measure_until`, which is what a report gives.
    Measured,
    /// Every one, which is what rules see and meters bill.
    All,
}

impl ItemScope {
    /// Its places among a source's two tallies.
    fn places(self) -> Range<usize> {
        usize::from(self == ItemScope::Measured)..2
    }
}

/// The outcomes of a source's items: either the measured ones, or the rest. What is in a cell is
/// sorted or cached when it is read.
#[derive(Clone, Default)]
pub struct Tally {
    pub in_totals: bool,
    pub offered: u64,
    /// Those of them whose source had to wait for an outcome.
    pub(super) awaited: u64,
    /// Up to this many items that have not completed, no peak of `pending` can have been passed.
    pub(super) below_peaks: Cell<u64>,
    /// By [`Fate`]. Pending items are not counted here.
    decided: [u64; Fate::ALL.len()],
    pub duplicates: u64,
    pub spared: u64,
    pub out_of_order: u64,
    pub(super) latencies: RefCell<Latencies>,
    /// `None` while each answer has completed its item, so that they are the latencies.
    pub(super) responses: Option<RefCell<Latencies>>,
    /// Items that were pending when last looked for, by ordinal, with the oldest last.
    pub(super) lineup: RefCell<Vec<(u32, StageId)>>,
}

impl Tally {
    pub(super) fn new((in_totals, calls): (bool, bool)) -> Tally {
        Tally { in_totals, responses: (!calls).then(RefCell::default), ..Tally::default() }
    }

    fn times(&self, timing: Timing) -> RefMut<'_, Latencies> {
        let responses = self.responses.as_ref().filter(|_| timing == Timing::Response);
        responses.unwrap_or(&self.latencies).borrow_mut()
    }

    /// The response times, kept apart from the latencies from now on.
    #[inline(always)]
    pub(super) fn own_responses(&mut self) -> &mut Latencies {
        self.responses.get_or_insert_with(|| self.latencies.clone()).get_mut()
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
        self.latencies.get_mut().record(latency);
    }

    pub(super) fn reclassify(&mut self, from: Fate, to: Fate) {
        self.decided[from as usize] -= u64::from(from != Fate::Pending);
        self.decided[to as usize] += u64::from(to != Fate::Pending);
    }
}

/// The times of one source's items, or of the totals, during a window of time.
#[derive(Clone, Debug)]
pub struct Watch {
    id: usize,
    scope: ItemScope,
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

    pub fn tallies(
        &self,
        scope: ItemScope,
        source: Option<SourceId>,
    ) -> impl Iterator<Item = &Tally> {
        self.sources(source).flat_map(move |id| &self.tallies[id][scope.places()])
    }

    /// Over the whole run so far.
    pub fn times(
        &self,
        scope: ItemScope,
        source: Option<SourceId>,
        timing: Timing,
    ) -> RefMut<'_, Latencies> {
        let sole =
            Some(SourceId(0)).filter(|&id| self.tallies.len() == 2 && self.is_among(id, None));
        let mut times = match (scope, source.or(sole)) {
            (ItemScope::Measured, Some(id)) => self.tallies[id][1].times(timing),
            _ => self.combined_times(scope, source, timing),
        };
        times.zeros = self.zeros(scope, source, timing);
        times
    }

    fn combined_times(
        &self,
        scope: ItemScope,
        source: Option<SourceId>,
        timing: Timing,
    ) -> RefMut<'_, Latencies> {
        let is_it = |it: &Watch| (it.id, it.scope, it.timing) == (COMBINED, scope, timing);
        RefMut::map(self.watches_on(source), |watches| {
            let position = watches.iter().position(is_it).unwrap_or_else(|| {
                let mut times = Latencies::default();
                self.tallies(scope, source).for_each(|tally| times.merge(&tally.times(timing)));
                watches.push(Watch { id: COMBINED, scope, timing, times, earlier_zeros: 0 });
                watches.len() - 1
            });
            &mut watches[position].times
        })
    }

    /// A send that is accepted on the spot has a response time of zero, which is never recorded.
    fn zeros(&self, scope: ItemScope, source: Option<SourceId>, timing: Timing) -> u64 {
        match timing {
            Timing::Latency => 0,
            Timing::Response => self.tallies(scope, source).map(|it| it.offered - it.awaited).sum(),
        }
    }

    pub fn watch(&self, id: usize, scope: ItemScope, source: Option<SourceId>, timing: Timing) {
        let (times, earlier_zeros) = (Latencies::default(), self.zeros(scope, source, timing));
        self.watches_on(source).push(Watch { id, scope, timing, times, earlier_zeros });
    }

    pub fn watched(&self, id: usize, source: Option<SourceId>) -> Option<RefMut<'_, Latencies>> {
        let found = RefMut::filter_map(self.watches_on(source), |all| {
            all.iter_mut().find(|it| it.id == id)
        });
        Some(RefMut::map(found.ok()?, |watch| {
            watch.times.zeros = self.zeros(watch.scope, source, watch.timing) - watch.earlier_zeros;
            &mut watch.times
        }))
    }

    pub fn unwatch(&self, id: usize, source: Option<SourceId>) {
        self.watches
            .borrow_mut()
            .get_mut(self.place_of(source))
            .into_iter()
            .for_each(|all| all.retain(|watch| watch.id != id));
    }

    fn watches_on(&self, source: Option<SourceId>) -> RefMut<'_, Vec<Watch>> {
        RefMut::map(self.watches.borrow_mut(), |all| {
            all.resize_with(self.tallies.len() + 1, Vec::new);
            &mut all[self.place_of(source)]
        })
    }

    fn place_of(&self, source: Option<SourceId>) -> usize {
        source.map_or(self.tallies.len(), Id::index)
    }

    #[inline(never)]
    pub(super) fn record_in_watches(
        &mut self,
        source: SourceId,
        is_measured: bool,
        timing: Timing,
        time: Span,
    ) {
        let totals = self.tallies[source][0].in_totals.then(|| self.place_of(None));
        for place in totals.into_iter().chain([source.index()]) {
            for watch in &mut self.watches.get_mut()[place] {
                if watch.timing == timing && (is_measured || watch.scope == ItemScope::All) {
                    watch.times.record(time);
                }
            }
        }
    }

    /// From now on it notes the sources whose tallies change.
    pub fn watch_tallies(&mut self) {
        self.tallies.watch();
    }

    #[inline(always)]
    pub fn next_changed(&mut self) -> Option<SourceId> {
        self.tallies.next_changed()
    }

    /// Has a source's latencies, and the totals', gathered anew, so that they do not depend on when they were last read.
    pub fn forget_combined(&self, source: SourceId) {
        self.unwatch(COMBINED, Some(source));
        self.unwatch(COMBINED, None);
    }

    /// When the oldest pending item was born, or else [`Time::NEVER`].
    pub fn oldest_pending(&self, scope: ItemScope, source: Option<SourceId>) -> Time {
        let mut oldest = Time::NEVER;
        for id in self.candidates(source) {
            for place in scope.places() {
                if self.is_among(id, source) && self.tallies[id][place].count(Fate::Pending) > 0 {
                    oldest = oldest.min(self.oldest_in(id, place));
                }
            }
        }
        oldest
    }

    /// A rule may ask at every event, so the items are lined up once, and again only when all of
    /// those have gone.
    fn oldest_in(&self, source: SourceId, place: usize) -> Time {
        let mut lineup = self.tallies[source][place].lineup.take();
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
        self.tallies[source][place].lineup.replace(lineup);
        born
    }
}

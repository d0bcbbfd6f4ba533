//! Tells the items that wait from those that are being worked on.

use crate::engine::Engine;
use crate::engine::flow::{Duty, Slot, Wait};
use crate::metric::{Census, Timing};
use crate::model::latency::Latencies;
use crate::model::ledger::Cover;
use crate::plan::Per;
use crate::units::*;

impl Engine<'_> {
    #[inline(never)]
    pub(in crate::engine) fn note_peak(&mut self, source: SourceId) {
        if self.ledger.note_peaks(source) {
            self.count_waiting();
        }
    }

    fn count_waiting(&mut self) {
        let is_working = |slot: &&Slot| {
            let is_at_work = match slot.wait {
                // Runs that slow one another down are waiting their turn, as on a shared link.
                Wait::Work => self.steps[slot.program.start].spec.per != Some(Per::Concurrency),
                Wait::Transfer(transfer) => self.flows_alone(transfer),
                Wait::Start | Wait::Done(_) | Wait::Failing(_) | Wait::Latency(_) => true,
                Wait::Handler(_) => true,
                Wait::Request(_) | Wait::Resource { .. } | Wait::Frozen(..) => false,
                Wait::Free | Wait::Kept => false,
            };
            is_at_work && slot.duty == Duty::Run && slot.delivery.message.deliveries <= 1
        };
        let working = self.slots.iter().filter(is_working).map(|it| it.delivery.message.stage);
        self.ledger.count_waiting(&working.collect::<Vec<_>>());
    }

    /// Audits the ledger at the end of a run.
    pub(super) fn take_census(&mut self) -> List<SourceId, Census> {
        self.count_waiting();
        let mut census: List<_, _> = self.sources.ids().map(|id| self.ledger.census(id)).collect();
        let longest =
            |id| self.ledger.times(Cover::Measured, Some(id), Timing::Latency).percentile(1000);
        let longest: List<SourceId, _> = self.sources.ids().map(longest).collect();
        let mut oldest: List<SourceId, _> = self.sources.ids().map(|_| Time::NEVER).collect();
        let mut ages: List<SourceId, [Latencies; 2]> =
            self.sources.ids().map(|_| Default::default()).collect();
        self.audit(|item| {
            let (id, age) = (item.source, self.now - item.born);
            oldest[id] = oldest[id].min(item.born);
            census[id].overdue += u64::from(longest[id].is_none_or(|it| age.0 / 2 > it.0));
            if self.options.times {
                let timed = &mut ages[id][..1 + usize::from(item.is_awaited)];
                timed.iter_mut().for_each(|ages| ages.record(age));
            }
        });
        self.control.oldest = Some(oldest);
        for id in self.sources.ids().filter(|_| self.options.times) {
            let Census { latencies, responses, .. } = &mut census[id];
            let timings = [(latencies, Timing::Latency), (responses, Timing::Response)];
            for ((times, timing), ages) in timings.into_iter().zip(&ages[id]) {
                let ended = self.ledger.times(Cover::Measured, Some(id), timing);
                times.0.extend(ended.counts().chain(ages.counts()));
            }
        }
        census
    }
}

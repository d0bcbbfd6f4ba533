//! Reads usage into the meters, and their bills out.

use crate::engine::Engine;
use crate::metric::MeterStat;
use crate::model::ledger::Cover;
use crate::model::usage::Term;
use crate::units::*;

impl Engine<'_> {
    /// Null with no meter. An `unpadded` percentile is billed as if its period went on as it has.
    pub(super) fn total_bill(&mut self, unpadded: bool) -> Option<Money> {
        let bills = self.meters.ids().filter_map(|id| {
            let spec = &self.meters[id].spec;
            let is_projected = unpadded && spec.percentile.is_some();
            let stat = if is_projected { MeterStat::Projected } else { MeterStat::Cost };
            spec.enabled.then(|| self.bill(id, stat))
        });
        bills.reduce(|total, bill| total + bill)
    }

    /// Null with no meter. Meters with shorter periods go on until the last period ends.
    pub(super) fn projected_bill(&mut self) -> Option<Money> {
        let end = |period: Span| self.now.0.div_ceil(period.0).max(1) as f64 * period.0 as f64;
        let meters = self.meters.entries().filter(|(_, meter)| meter.spec.enabled);
        let ends: Vec<_> = meters.map(|(id, meter)| (id, end(meter.spec.period))).collect();
        let last = ends.iter().map(|&(_, end)| end).reduce(f64::max)?;
        let bills = ends.into_iter().map(|(id, end)| {
            Money((self.bill(id, MeterStat::Projected).0 as f64 * (last / end)).round() as i128)
        });
        bills.reduce(|total, bill| total + bill)
    }

    pub(super) fn bill(&mut self, id: MeterId, stat: MeterStat) -> Money {
        if !self.meters[id].spec.enabled {
            return Money(0);
        }
        // A percentile changes only as a sample ends.
        if self.meters[id].spec.percentile.is_none() {
            self.read_meter(id, Term::glance);
        }
        match stat {
            MeterStat::Cost => self.meters[id].cost(self.now),
            MeterStat::Projected => self.meters[id].projected(self.now),
        }
    }

    pub(super) fn read_meters(&mut self, note: fn(&mut Term, f64)) {
        self.meters.ids().for_each(|id| self.read_meter(id, note));
    }

    pub(super) fn read_meter(&mut self, id: MeterId, note: fn(&mut Term, f64)) {
        let mut terms = std::mem::take(&mut self.meters[id].terms);
        for term in &mut terms {
            match term.formula.value(&mut |&it| self.read(Cover::All, it)) {
                Some(reading) => note(term, reading),
                None if self.now > Time::ZERO && self.meters[id].spec.enabled => {
                    self.control.observer.blind.insert(id, ());
                }
                None => {}
            }
        }
        std::mem::swap(&mut self.meters[id].terms, &mut terms);
    }
}

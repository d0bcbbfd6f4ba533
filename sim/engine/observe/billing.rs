//! Reads usage into the meters, and their bills out.

use super::{Observer, View};
use crate::engine::System;
use crate::metric::MeterStat;
use crate::model::usage::Term;
use crate::units::*;

impl Observer {
    pub fn read_meters(&mut self, system: &System, note: fn(&mut Term, f64)) {
        self.meters.ids().for_each(|id| self.read_meter(system, id, note));
    }

    pub(super) fn read_meter(&mut self, system: &System, id: MeterId, note: fn(&mut Term, f64)) {
        for position in 0..self.meters[id].terms.len() {
            let reading = View::new(system, self).usage(id, &self.meters[id].terms[position]);
            reading.inspect(|&reading| note(&mut self.meters[id].terms[position], reading));
        }
    }
}

impl View<'_, '_> {
    /// Null with no meter. An `unpadded` percentile is billed as if its period went on as it has.
    pub(super) fn total_bill(&self, unpadded: bool) -> Option<Money> {
        let meters = self.observer.meters.entries().filter(|(_, meter)| meter.spec.enabled);
        let bills = meters.map(|(id, meter)| {
            let is_projected = unpadded && meter.spec.percentile.is_some();
            self.bill(id, if is_projected { MeterStat::Projected } else { MeterStat::Cost })
        });
        bills.reduce(|total, bill| total + bill)
    }

    /// Null with no meter. Meters with shorter periods go on until the last period ends.
    pub(super) fn projected_bill(&self) -> Option<Money> {
        let end = |period: Span| self.now.0.div_ceil(period.0).max(1) as f64 * period.0 as f64;
        let meters = || self.observer.meters.entries().filter(|(_, meter)| meter.spec.enabled);
        let last = meters().map(|(_, meter)| end(meter.spec.period)).reduce(f64::max)?;
        let bills = meters().map(|(id, meter)| {
            let periods = last / end(meter.spec.period);
            Money((self.bill(id, MeterStat::Projected).0 as f64 * periods).round() as i128)
        });
        bills.reduce(|total, bill| total + bill)
    }

    pub(super) fn bill(&self, id: MeterId, stat: MeterStat) -> Money {
        let meter = &self.observer.meters[id];
        if !meter.spec.enabled {
            return Money(0);
        }
        // A percentile changes only as a sample ends.
        for term in meter.terms.iter().filter(|_| meter.spec.percentile.is_none()) {
            self.usage(id, term).inspect(|&reading| term.glance(reading));
        }
        match stat {
            MeterStat::Cost => meter.cost(self.now),
            MeterStat::Projected => meter.projected(self.now),
        }
    }

    fn usage(&self, id: MeterId, term: &Term) -> Option<f64> {
        let reading = self.value(&term.formula);
        if reading.is_none() && self.now > Time::ZERO && self.observer.meters[id].spec.enabled {
            self.observer.blind.borrow_mut().insert(id, ());
        }
        reading
    }
}

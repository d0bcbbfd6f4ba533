//! Turns usage into a bill.

use std::cell::Cell;

use crate::plan::{self, Directions};
use crate::units::{Money, Span, Time};

const SAMPLE: Span = Span::seconds(300);

/// One usage formula's record for the present period.
#[derive(Debug, Default)]
struct Channel {
    /// The formula's value when it was last read.
    reading: f64,
    /// Usage since the sample began or, for a summed meter, since the period did.
    accrued: f64,
    /// The rates of the finished samples that were not idle.
    busy: Vec<f64>,
}

#[derive(Debug)]
pub struct Meter {
    pub spec: plan::Meter,
    channels: Vec<Channel>,
    period_start: Time,
    sample_start: Time,
    /// The bills of finished periods.
    closed: Money,
    /// The billed rate as of the last sample, since a rule may ask at every event.
    billed_rate: Cell<Option<f64>>,
}

impl Meter {
    pub fn new(spec: plan::Meter) -> Meter {
        Meter {
            channels: spec.usage.iter().map(|_| Channel::default()).collect(),
            spec,
            period_start: Time::ZERO,
            sample_start: Time::ZERO,
            closed: Money(0),
            billed_rate: Cell::new(None),
        }
    }

    /// When the present sample or period ends.
    pub fn next_tick(&self) -> Time {
        let period_end = self.period_start + self.spec.period;
        self.spec.percentile.map_or(period_end, |_| period_end.min(self.sample_start + SAMPLE))
    }

    /// Takes a new reading of one usage formula.
    pub fn accrue(&mut self, channel: usize, reading: f64) {
        let channel = &mut self.channels[channel];
        channel.accrued += reading - std::mem::replace(&mut channel.reading, reading);
    }

    /// Takes a reading that moved with no usage, because a setting in its formula changed.
    pub fn rebase(&mut self, channel: usize, reading: f64) {
        self.channels[channel].reading = reading;
    }

    /// Ends a sample or period, at [`next_tick`](Self::next_tick) and with fresh readings.
    pub fn tick(&mut self, now: Time) {
        if self.spec.percentile.is_some() {
            let seconds = (now - self.sample_start).as_seconds();
            for channel in self.channels.iter_mut().filter(|channel| channel.accrued != 0.0) {
                channel.busy.push(std::mem::take(&mut channel.accrued) / seconds);
                self.billed_rate.set(None);
            }
            self.sample_start = now;
        }
        if now == self.period_start + self.spec.period {
            self.closed = self.cost(now, 0.0);
            self.period_start = now;
            self.billed_rate.set(None);
            for channel in &mut self.channels {
                *channel = Channel { reading: channel.reading, ..Channel::default() };
            }
        }
    }

    /// The latest reading of one usage formula.
    pub fn reading(&self, channel: usize) -> f64 {
        self.channels.get(channel).map_or(0.0, |channel| channel.reading)
    }

    /// The bill so far, with the rest of the period idle. A summed meter adds the usage that is
    /// `unread`.
    pub fn cost(&self, now: Time, unread: f64) -> Money {
        let Some(percentile) = self.spec.percentile else {
            return self.bill(now, self.accrued() + unread);
        };
        let samples = self.spec.period.0.div_ceil(SAMPLE.0);
        let padded = || self.rate(percentile, samples, SAMPLE);
        let unsampled = self.accrued() != 0.0;
        let rate = self.billed_rate.get().filter(|_| !unsampled).unwrap_or_else(padded);
        self.billed_rate.set((!unsampled).then_some(rate));
        self.bill(now, rate)
    }

    /// The bill if the period went on as it has so far.
    pub fn projected(&self, now: Time, unread: f64) -> Money {
        let elapsed = Span((now - self.period_start).0.max(1));
        let usage = match self.spec.percentile {
            Some(percentile) => {
                self.rate(percentile, elapsed.0.div_ceil(SAMPLE.0), now - self.sample_start)
            }
            None => (self.accrued() + unread) * self.spec.period.0 as f64 / elapsed.0 as f64,
        };
        self.bill(now, usage)
    }

    fn accrued(&self) -> f64 {
        self.channels.iter().map(|channel| channel.accrued).sum()
    }

    /// The percentile of `samples` rates, taking the unfinished sample to be `unfinished` long.
    fn rate(&self, percentile: f64, samples: u64, unfinished: Span) -> f64 {
        let millionths = (percentile * 1e4).round() as u64;
        let free =
            (samples - (millionths * samples).div_ceil(1_000_000).clamp(1, samples)) as usize;
        let rates = self.channels.iter().map(|channel| {
            let mut busy = channel.busy.clone();
            if channel.accrued != 0.0 && unfinished > Span::ZERO {
                busy.push(channel.accrued / unfinished.as_seconds());
            }
            if busy.len() <= free {
                return 0.0;
            }
            *busy.select_nth_unstable_by(free, |a, b| b.total_cmp(a)).1
        });
        if self.spec.directions == Directions::Sum {
            rates.sum()
        } else {
            rates.fold(0.0, f64::max)
        }
    }

    fn bill(&self, now: Time, usage: f64) -> Money {
        let begun = now > self.period_start || now == Time::ZERO;
        let fee = if begun { self.spec.fee } else { Money(0) };
        let mut unpriced = usage - self.spec.free;
        let mut total = self.closed + fee;
        for tier in self.spec.tiers.iter().rev() {
            let amount = (unpriced - tier.from).max(0.0);
            total = total + Money((amount * tier.price.0 as f64 / tier.per).round() as i128);
            unpriced = unpriced.min(tier.from);
        }
        total
    }
}

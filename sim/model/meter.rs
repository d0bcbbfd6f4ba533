//! Turns usage into a bill.

use std::cell::RefCell;

use super::usage::{Term, Usage};
use crate::plan::{self, Directions};
use crate::units::{Money, Span, Time};

const SAMPLE: Span = Span::seconds(300);

/// One usage formula: a link has one for each direction.
#[derive(Clone, Debug)]
struct Channel {
    usage: Usage,
    /// The rates of the period's finished samples that were not idle.
    busy: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Meter {
    pub spec: plan::Meter,
    /// What the engine reads for it. Their span is the sample or, in a summed meter, the period.
    pub terms: Vec<Term>,
    channels: Vec<Channel>,
    period_start: Time,
    sample_start: Time,
    /// The bills of finished periods.
    closed: Money,
    /// Percentiles of the finished samples, by how many are free, since a rule may ask at every event.
    known_rates: RefCell<Vec<(usize, f64)>>,
}

impl Meter {
    pub fn new(spec: plan::Meter) -> Meter {
        let mut terms = Vec::new();
        let channel =
            |formula| Channel { usage: Usage::new(formula, &mut terms), busy: Vec::new() };
        Meter {
            channels: spec.usage.iter().map(channel).collect(),
            terms,
            spec,
            period_start: Time::ZERO,
            sample_start: Time::ZERO,
            closed: Money(0),
            known_rates: RefCell::default(),
        }
    }

    /// When the present sample or period ends.
    pub fn next_tick(&self) -> Time {
        let period_end = self.period_start + self.spec.period;
        self.spec.percentile.map_or(period_end, |_| period_end.min(self.sample_start + SAMPLE))
    }

    /// Ends a sample or period, at [`next_tick`](Self::next_tick) and with fresh readings.
    pub fn tick(&mut self, now: Time) {
        if self.spec.percentile.is_some() {
            let length = now - std::mem::replace(&mut self.sample_start, now);
            for channel in &mut self.channels {
                let rate = channel.sample(&self.terms, length);
                rate.inspect(|_| self.known_rates.get_mut().clear());
                channel.busy.extend(rate);
            }
            self.terms.iter_mut().for_each(Term::begin_span);
        }
        if now == self.period_start + self.spec.period {
            (self.closed, self.period_start) = (self.cost(now), now);
            self.terms.iter_mut().for_each(Term::begin_span);
            self.channels.iter_mut().for_each(|channel| channel.busy.clear());
            self.known_rates.get_mut().clear();
        }
    }

    /// The bill so far, with the rest of the period idle.
    pub fn cost(&self, now: Time) -> Money {
        let usage = match self.spec.percentile {
            Some(percentile) => self.rate(percentile, self.spec.period, SAMPLE),
            None => self.total(|increase| increase),
        };
        self.bill(now, usage)
    }

    /// The bill if the period went on as it has so far.
    pub fn projected(&self, now: Time) -> Money {
        let elapsed = Span((now - self.period_start).0.max(1));
        let usage = match self.spec.percentile {
            Some(percentile) => self.rate(percentile, elapsed, now - self.sample_start),
            None => self.total(|increase| increase * self.spec.period.0 as f64 / elapsed.0 as f64),
        };
        self.bill(now, usage)
    }

    fn total(&self, adjust: impl Fn(f64) -> f64) -> f64 {
        self.channels.iter().map(|channel| channel.usage.value(&self.terms, &adjust)).sum()
    }

    fn is_idle(&self) -> bool {
        self.terms.iter().all(Term::is_idle)
    }

    /// The percentile of the samples in `span`, taking the unfinished one to be `unfinished` long.
    fn rate(&self, percentile: f64, span: Span, unfinished: Span) -> f64 {
        let (samples, millionths) = (span.0.div_ceil(SAMPLE.0), (percentile * 1e4).round() as u64);
        let free =
            (samples - (millionths * samples).div_ceil(1_000_000).clamp(1, samples)) as usize;
        let is_idle = self.is_idle();
        if let Some(&(_, rate)) =
            self.known_rates.borrow().iter().find(|it| is_idle && it.0 == free)
        {
            return rate;
        }
        let rates = self.channels.iter().map(|channel| {
            let mut busy = channel.busy.clone();
            busy.extend(channel.sample(&self.terms, unfinished));
            if busy.len() <= free {
                return channel.idle_usage(&self.terms) / SAMPLE.as_seconds();
            }
            *busy.select_nth_unstable_by(free, |a, b| b.total_cmp(a)).1
        });
        let is_summed = self.spec.directions == Directions::Sum;
        let rate = if is_summed { rates.sum() } else { rates.fold(0.0, f64::max) };
        self.known_rates.borrow_mut().extend(is_idle.then_some((free, rate)));
        rate
    }

    fn bill(&self, now: Time, usage: f64) -> Money {
        if Some(now) <= self.spec.deployed || (now == self.period_start && self.is_idle()) {
            return self.closed;
        }
        let mut unpriced = usage - self.spec.free;
        let mut total = self.closed + self.spec.fee;
        for tier in self.spec.tiers.iter().rev() {
            let amount = (unpriced - tier.from).max(0.0);
            total = total + Money((amount * tier.price.0 as f64 / tier.per).round() as i128);
            unpriced = unpriced.min(tier.from);
        }
        total
    }
}

impl Channel {
    fn idle_usage(&self, terms: &[Term]) -> f64 {
        self.usage.value(terms, |_| 0.0)
    }

    /// The rate of the present sample, unless that is idle.
    fn sample(&self, terms: &[Term], length: Span) -> Option<f64> {
        let usage = self.usage.value(terms, |increase| increase);
        (usage != self.idle_usage(terms) && length > Span::ZERO)
            .then(|| usage / length.as_seconds())
    }
}

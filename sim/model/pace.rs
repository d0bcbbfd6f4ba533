//! The times of a source's arrivals.

use crate::kernel::{Lineage, Purpose, Site, whole};
use crate::plan::Source;
use crate::units::{Dist, Span, Time};

/// Arrivals by `rate` or `every`.
///
/// A gap of `rate` is drawn in units of the mean gap, and used up at whatever rate holds, so the
/// process stays Poisson when the rate changes.
#[derive(Clone, Debug)]
pub struct Pace {
    arrivals: u64,
    /// The mean gap in nanoseconds; infinite while `rate` is off or zero.
    gap: f64,
    is_poisson: bool,
    /// What was left of the present gap at `from`.
    units: f64,
    from: Time,
    /// The gap after the present one, drawn early so that the next event does not wait for it.
    upcoming: f64,
    /// When the next arrival of `every` is due, if the source is on by then.
    next_tick: Time,
    /// The length of the gap that ends then, in nanoseconds.
    tick: Option<f64>,
    /// Fractions of a nanosecond carried over, so that even spacing does not drift.
    carry: f64,
}

impl Pace {
    pub fn new(spec: &Source, site: Site) -> Pace {
        let gap = |nth| site.draw(Purpose::Gap, Lineage::nth(nth)).exponential();
        Pace {
            arrivals: 0,
            gap: f64::INFINITY,
            is_poisson: false,
            units: if spec.even { 0.0 } else { gap(0) },
            upcoming: gap(1),
            from: Time::ZERO,
            next_tick: Time::ZERO + spec.start,
            tick: None,
            carry: 0.0,
        }
    }

    /// Notes an arrival, and returns the gap to the next.
    #[inline(always)]
    pub fn advance(&mut self, now: Time, spec: &Source, site: Site) -> Span {
        self.arrivals += 1;
        self.from = now;
        if !self.is_poisson {
            return self.advance_evenly(now, spec, site);
        }
        self.units = self.upcoming;
        let gap = Span(whole(self.units * self.gap));
        self.upcoming = site.draw(Purpose::Gap, Lineage::nth(self.arrivals + 1)).exponential();
        gap
    }

    #[inline(never)]
    fn advance_evenly(&mut self, now: Time, spec: &Source, site: Site) -> Span {
        self.units = 1.0;
        let exact =
            self.carry + *self.tick.insert(self.tick_length(spec, site).unwrap_or(self.gap));
        let gap = Span::from_nanos(exact);
        self.carry = (exact - gap.0 as f64).clamp(-0.5, 0.5);
        self.next_tick = now + gap;
        gap
    }

    /// Takes up the source's present keys, with its rate times `factor`, and returns the time of
    /// the next arrival. A factor of zero switches it off.
    pub fn retune(&mut self, now: Time, spec: &Source, site: Site, factor: f64) -> Time {
        let gap = 1e9 / (spec.rate.unwrap_or_default().0 * factor * spec.scale);
        if gap != self.gap {
            self.units = (self.units - (now - self.from).0 as f64 / self.gap).max(0.0);
            (self.gap, self.from) = (gap, now);
        }
        self.is_poisson = spec.rate.is_some() && !spec.even;
        let length = self.tick_length(spec, site);
        if let (Some(old), Some(new)) = (&mut self.tick, length) {
            self.next_tick = rescale(now, self.next_tick, new / std::mem::replace(old, new));
        }
        match length {
            Some(length) if factor > 0.0 => {
                let missed = ((now - self.next_tick).0 as f64 / length).ceil();
                self.next_tick = (self.next_tick + Span::from_nanos(missed * length)).max(now);
                self.next_tick
            }
            _ if gap.is_finite() => {
                (self.from + Span::from_nanos(self.units * gap + self.carry)).max(now)
            }
            _ => Time::NEVER,
        }
    }

    fn tick_length(&self, spec: &Source, site: Site) -> Option<f64> {
        let every = spec.every.as_ref().filter(|_| spec.rate.is_none() && spec.scale > 0.0)?;
        let round = site.draw(Purpose::Gap, Lineage::nth(self.arrivals)).span(every).0.max(1);
        Some(round as f64 / spec.scale / if spec.each_key { spec.keys as f64 } else { 1.0 })
    }
}

/// When a gap ends, if it has just become `factor` times as long: the same share of it is left.
pub fn rescale(now: Time, end: Time, factor: f64) -> Time {
    if factor == 1.0 || end <= now { end } else { now + (end - now).scaled(factor) }
}

/// How a source's hours, bursts and curve scale its rate.
#[derive(Clone, Debug)]
pub struct Shape {
    bursts: u64,
    next_burst: Time,
    burst_end: Time,
}

impl Shape {
    pub fn new(spec: &Source, site: Site) -> Shape {
        let mut shape = Shape { bursts: 0, next_burst: Time::NEVER, burst_end: Time::ZERO };
        if let Some(every) = &spec.burst_every {
            shape.next_burst = Time::ZERO + spec.start + shape.draw(site, Purpose::Delay, every);
        }
        shape
    }

    /// The factor that holds from `now`, and when it may next change.
    pub fn at(&mut self, now: Time, spec: &Source, site: Site) -> (f64, Time) {
        let (start, stop) = (Time::ZERO + spec.start, Time::ZERO + spec.stop);
        if now < start {
            return (0.0, start);
        }
        let (mut factor, mut until) = (1.0, stop);
        if spec.rate.is_none() {
            return (factor, until);
        }
        if let Some(curve) = &spec.curve {
            let (parts, period) = (curve.len() as u128, u128::from(spec.period.0));
            let part = u128::from(now.0) * parts / period;
            factor = curve[(part % parts) as usize];
            let next = ((part + 1) * period).div_ceil(parts);
            until = until.min(Time(next.try_into().unwrap_or(u64::MAX)));
        }
        if let Some(every) = &spec.burst_every {
            while self.next_burst <= now {
                let length = self.draw(site, Purpose::Length, &spec.burst_for);
                self.burst_end = self.burst_end.max(self.next_burst + length);
                self.bursts += 1;
                self.next_burst = self.next_burst + self.draw(site, Purpose::Delay, every);
            }
            let is_bursting = now < self.burst_end;
            factor *= f64::from(is_bursting);
            until = until.min(if is_bursting { self.burst_end } else { self.next_burst });
        }
        (factor, until)
    }

    fn draw(&self, site: Site, purpose: Purpose, dist: &Dist) -> Span {
        site.draw(purpose, Lineage::nth(self.bursts).branch(0)).span(dist).max(Span(1))
    }
}

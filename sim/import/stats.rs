//! Figures of a sample. Each is zero for an empty one.

use super::span::Micros;

pub fn sorted(values: impl IntoIterator<Item = Micros>) -> Vec<Micros> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values
}

/// The least value with at least this share of the sample at or below it.
pub fn quantile(sorted: &[Micros], share: f64) -> Micros {
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0)
}

pub fn median(values: impl IntoIterator<Item = Micros>) -> Micros {
    quantile(&sorted(values), 0.5)
}

/// The count, mean and spread of values that come one at a time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    squares: f64,
}

impl Moments {
    pub fn of(values: impl IntoIterator<Item = Micros>) -> Moments {
        let mut moments = Moments::default();
        values.into_iter().for_each(|value| moments.add(value as f64));
        moments
    }

    pub fn add(&mut self, value: f64) {
        let step = value - self.mean;
        self.count += 1.0;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }

    pub fn variance(&self) -> f64 {
        self.squares / self.count.max(1.0)
    }

    /// The share by which the mean may be off by chance, at 95% confidence.
    pub fn margin(&self) -> f64 {
        1.96 * (self.variance() / self.count.max(1.0)).sqrt() / self.mean.max(1.0)
    }

    /// By how many standard errors its mean exceeds the other's, if both spread alike.
    pub fn excess(&self, other: &Moments) -> f64 {
        let variance = (self.squares + other.squares) / (self.count + other.count);
        let error = (variance * (1.0 / self.count + 1.0 / other.count)).sqrt();
        if self.count * other.count > 0.0 {
            (self.mean - other.mean) / error.max(1e-9)
        } else {
            0.0
        }
    }
}

/// The most intervals that are open at once.
pub fn peak(intervals: impl Iterator<Item = (Micros, Micros)> + Clone) -> usize {
    let ends = sorted(intervals.clone().map(|it| it.1));
    let mut closed = 0;
    let open = sorted(intervals.map(|it| it.0)).into_iter().enumerate().map(|(begun, start)| {
        closed += ends[closed..].iter().take_while(|&&end| end <= start).count();
        (begun + 1).saturating_sub(closed).max(1)
    });
    open.max().unwrap_or(0)
}

/// Whether sorted times come by the clock, and not at random.
pub fn is_even(times: impl Iterator<Item = Micros> + Clone) -> bool {
    let gaps = Moments::of(times.clone().skip(1).zip(times).map(|(next, last)| next - last));
    gaps.count >= 10.0 && gaps.variance().sqrt() < 0.3 * gaps.mean
}

//! Latencies: an exact mean and maximum, and percentiles in bounded memory.

use crate::units::Span;

/// Up to this many latencies are kept as they are, so a small run's percentiles are exact.
const EXACT: usize = 1024;
/// A bucket spans at most 1/256 of its values.
const PRECISION: u32 = 8;

/// A bucket reports the largest value that it saw, so a percentile is always a latency that
/// occurred, and a constant latency is exact.
#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    count: u64,
    largest: u64,
}

/// The buckets between one power of two and the next, allocated when first used.
type Octave = Box<[Bucket; 1 << PRECISION]>;

#[derive(Clone, Debug, Default)]
pub struct Latencies {
    recent: Vec<u64>,
    octaves: Vec<Option<Octave>>,
    bucketed: u64,
    bucketed_total: u128,
}

impl Latencies {
    #[inline(always)]
    pub fn record(&mut self, latency: Span) {
        if self.recent.len() >= EXACT {
            self.flush();
        }
        self.recent.push(latency.0);
    }

    /// Takes back a latency that was recorded.
    pub fn retract(&mut self, latency: Span) {
        if let Some(position) = self.recent.iter().rposition(|&nanos| nanos == latency.0) {
            self.recent.swap_remove(position);
        } else {
            bucket(&mut self.octaves, latency.0).count -= 1;
            self.bucketed -= 1;
            self.bucketed_total -= u128::from(latency.0);
        }
    }

    pub fn merge(&mut self, other: &Latencies) {
        self.recent.extend(&other.recent);
        for theirs in other.buckets() {
            let ours = bucket(&mut self.octaves, theirs.largest);
            ours.count += theirs.count;
            ours.largest = ours.largest.max(theirs.largest);
        }
        self.bucketed += other.bucketed;
        self.bucketed_total += other.bucketed_total;
    }

    /// In seconds.
    pub fn mean(&self) -> Option<f64> {
        let total = self.bucketed_total + self.recent.iter().map(|&n| u128::from(n)).sum::<u128>();
        (self.count() > 0).then(|| total as f64 / self.count() as f64 / 1e9)
    }

    /// The latency of ascending rank `ceil(thousandths / 1000 x count)`.
    pub fn percentile(&mut self, thousandths: u64) -> Option<Span> {
        let above = self.count().checked_sub((self.count() * thousandths).div_ceil(1000).max(1))?;
        if self.octaves.is_empty() {
            self.recent.sort_unstable();
            return Some(Span(self.recent[self.recent.len() - 1 - above as usize]));
        }
        self.flush();
        let mut seen = 0;
        let found = self.buckets().rev().find(|bucket| {
            seen += bucket.count;
            seen > above
        });
        found.map(|bucket| Span(bucket.largest))
    }

    fn count(&self) -> u64 {
        self.bucketed + self.recent.len() as u64
    }

    fn buckets(&self) -> impl DoubleEndedIterator<Item = &Bucket> {
        let all = self.octaves.iter().flatten().flat_map(|octave| octave.iter());
        all.filter(|bucket| bucket.count > 0)
    }

    #[inline(never)]
    fn flush(&mut self) {
        let mut total = 0;
        for &nanos in &self.recent {
            let bucket = bucket(&mut self.octaves, nanos);
            bucket.count += 1;
            bucket.largest = bucket.largest.max(nanos);
            total += u128::from(nanos);
        }
        self.bucketed += self.recent.len() as u64;
        self.bucketed_total += total;
        self.recent.clear();
    }
}

#[inline(always)]
fn bucket(octaves: &mut Vec<Option<Octave>>, nanos: u64) -> &mut Bucket {
    let shift = (nanos | 1 << PRECISION).ilog2() - PRECISION;
    let index = ((shift as usize) << PRECISION) + (nanos >> shift) as usize;
    if index >> PRECISION >= octaves.len() {
        octaves.resize((index >> PRECISION) + 1, None);
    }
    let octave = octaves[index >> PRECISION].get_or_insert_with(new_octave);
    &mut octave[index % (1 << PRECISION)]
}

#[cold]
fn new_octave() -> Octave {
    Box::new([Bucket::default(); 1 << PRECISION])
}

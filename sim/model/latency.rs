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

type Octaves = [Option<Octave>; 64];

/// A bucket's number, and how many latencies are in higher buckets.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    number: usize,
    above: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Latencies {
    recent: Vec<u64>,
    /// `None` until there are too many to keep.
    octaves: Option<Box<Octaves>>,
    bucketed: u64,
    bucketed_total: u128,
    /// Latencies of zero that were counted elsewhere, and never recorded.
    pub zeros: u64,
    /// Where the last percentile was found, since a rule may ask again at every event.
    cursor: Option<Cursor>,
}

impl Latencies {
    #[inline(always)]
    pub fn record(&mut self, latency: Span) {
        if self.recent.len() < self.recent.capacity() {
            self.recent.push(latency.0);
        } else {
            self.make_room_for(latency);
        }
    }

    /// Takes back a latency that was recorded.
    pub fn retract(&mut self, latency: Span) {
        if let Some(position) = self.recent.iter().rposition(|&nanos| nanos == latency.0) {
            self.recent.swap_remove(position);
        } else {
            bucket(self.octaves(), latency.0).count -= 1;
            self.cursor = None;
            self.bucketed -= 1;
            self.bucketed_total -= u128::from(latency.0);
        }
    }

    pub fn merge(&mut self, other: &Latencies) {
        self.recent.extend(&other.recent);
        for theirs in other.buckets() {
            let ours = bucket(self.octaves(), theirs.largest);
            ours.count += theirs.count;
            ours.largest = ours.largest.max(theirs.largest);
        }
        self.cursor = None;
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
        if above >= self.count() - self.zeros {
            return Some(Span::ZERO);
        } else if self.octaves.is_none() {
            self.sort_recent();
            return Some(Span(self.recent[self.recent.len() - 1 - above as usize]));
        }
        if let Some(cursor) = &mut self.cursor {
            cursor.above +=
                self.recent.iter().filter(|&&it| number(it) > cursor.number).count() as u64;
        }
        self.flush();
        let octaves = self.octaves.as_ref()?;
        let top = octaves.iter().rposition(Option::is_some)?;
        let top = Cursor { number: ((top + 1) << PRECISION) - 1, above: 0 };
        let at = |number: usize| {
            let octave = octaves[number >> PRECISION].as_ref();
            octave.map_or(Bucket::default(), |octave| octave[number % (1 << PRECISION)])
        };
        let cursor = self.cursor.get_or_insert(top);
        while cursor.above > above {
            cursor.number += 1;
            cursor.above -= at(cursor.number).count;
        }
        while cursor.above + at(cursor.number).count <= above {
            cursor.above += at(cursor.number).count;
            cursor.number -= 1;
        }
        Some(Span(at(cursor.number).largest))
    }

    /// In seconds: a percentile, or with none the mean.
    pub fn statistic(&mut self, thousandths: Option<u64>) -> Option<f64> {
        match thousandths {
            Some(thousandths) => self.percentile(thousandths).map(Span::as_seconds),
            None => self.mean(),
        }
    }

    /// Each latency, to within a bucket, with how often it occurred.
    pub fn counts(&self) -> impl Iterator<Item = (Span, u64)> {
        let zeros = (self.zeros > 0).then_some((Span::ZERO, self.zeros));
        let bucketed = self.buckets().map(|bucket| (Span(bucket.largest), bucket.count));
        zeros.into_iter().chain(bucketed).chain(self.recent.iter().map(|&it| (Span(it), 1)))
    }

    /// When a rule asks at every event, only the latest is out of place.
    fn sort_recent(&mut self) {
        match self.recent.split_last() {
            Some((latest, rest)) if rest.is_sorted() => {
                let place = rest.partition_point(|other| other <= latest);
                self.recent[place..].rotate_right(1);
            }
            _ => self.recent.sort_unstable(),
        }
    }

    fn count(&self) -> u64 {
        self.zeros + self.bucketed + self.recent.len() as u64
    }

    fn buckets(&self) -> impl DoubleEndedIterator<Item = &Bucket> {
        let all = self.octaves.iter().flat_map(|all| all.iter().flatten()).flat_map(|it| it.iter());
        all.filter(|bucket| bucket.count > 0)
    }

    fn octaves(&mut self) -> &mut Octaves {
        self.octaves.get_or_insert_with(|| Box::new([const { None }; 64]))
    }

    #[inline(never)]
    fn make_room_for(&mut self, latency: Span) {
        if self.recent.len() >= EXACT {
            self.flush();
            self.cursor = None;
        }
        self.recent.push(latency.0);
    }

    fn flush(&mut self) {
        let mut recent = std::mem::take(&mut self.recent);
        let (octaves, mut total) = (self.octaves(), 0);
        for &nanos in &recent {
            let bucket = bucket(octaves, nanos);
            bucket.count += 1;
            if nanos > bucket.largest {
                std::hint::cold_path();
                bucket.largest = nanos;
            }
            total += u128::from(nanos);
        }
        self.bucketed += recent.len() as u64;
        self.bucketed_total += total;
        recent.clear();
        self.recent = recent;
    }
}

/// A float's exponent and leading digits are a bucket's number, and cheaper to get than a logarithm.
#[inline(always)]
fn number(nanos: u64) -> usize {
    let bits = (nanos as i64 as f64 + 1.0).to_bits() - 1f64.to_bits();
    (bits >> (52 - PRECISION)) as usize % (64 << PRECISION)
}

#[inline(always)]
fn bucket(octaves: &mut Octaves, nanos: u64) -> &mut Bucket {
    let number = number(nanos);
    &mut octaves[number >> PRECISION].get_or_insert_with(new_octave)[number % (1 << PRECISION)]
}

#[cold]
fn new_octave() -> Octave {
    Box::new([Bucket::default(); 1 << PRECISION])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::mix;

    #[test]
    fn a_percentile_occurred_and_is_within_a_bucket_of_the_exact_one() {
        // From nanoseconds to years, in two parts that are merged.
        let mut all: Vec<u64> = (0..9000).map(|nth| mix(nth) >> (8 + nth % 56)).collect();
        let mut parts = [Latencies::default(), Latencies::default()];
        all.iter().for_each(|&nanos| parts[nanos as usize % 2].record(Span(nanos)));
        let [mut merged, other] = parts;
        merged.merge(&other);
        all.sort_unstable();
        for thousandths in 1..=1000 {
            let exact = all[9 * thousandths - 1];
            let Span(given) = merged.percentile(thousandths as u64).unwrap();
            assert!((exact..=exact + exact / 256).contains(&given), "{given} for {exact}");
            assert!(all.binary_search(&given).is_ok());
        }
        let total: u128 = all.iter().map(|&nanos| u128::from(nanos)).sum();
        assert_eq!(merged.mean(), Some(total as f64 / 9000.0 / 1e9));
    }

    #[test]
    fn asking_after_each_latency_gives_what_asking_once_does() {
        let (mut watched, mut all) = (Latencies::default(), Vec::new());
        for nth in 0..1500 {
            all.push(mix(nth) >> (20 + nth % 7));
            watched.record(Span(all[nth as usize]));
            let mut once = Latencies::default();
            all.iter().for_each(|&nanos| once.record(Span(nanos)));
            let thousandths = [500, 990, 1, 1000][nth as usize / 3 % 4];
            assert_eq!(watched.percentile(thousandths), once.percentile(thousandths));
        }
    }

    #[test]
    fn a_latency_can_be_taken_back_after_it_has_gone_into_a_bucket() {
        let mut latencies = Latencies::default();
        latencies.record(Span::HOUR);
        (0..3 * EXACT).for_each(|_| latencies.record(Span::SECOND));
        latencies.retract(Span::HOUR);
        assert_eq!((latencies.mean(), latencies.percentile(1000)), (Some(1.0), Some(Span::SECOND)));
    }
}

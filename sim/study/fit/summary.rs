//! Boils the measurements, or a run, down to a few dozen statistics that can be compared.
//!
//! A statistic is the mean of a block of rows, on a scale that is linear near zero and logarithmic
//! above the usual value. So a backlog that explodes does not drown everything else.

use std::ops::Range;

use crate::metric::{Expr, Metric, Shape};
use crate::scenario::Observation;
use crate::study::observed::peak;
use crate::units::{Dimension, OrderBy};

/// About how many statistics all the series have together, and the bounds for one.
const STATISTICS: usize = 120;
const BLOCKS: (usize, usize) = (12, 40);

pub struct Summary {
    pub channels: Vec<Channel>,
    /// The statistics of the measurements.
    pub measured: Vec<f64>,
}

/// The statistics of one observation.
pub struct Channel {
    /// Where they lie among all the statistics.
    pub statistics: Range<usize>,
    /// For each, the rows that it covers. All have a measured value.
    pub blocks: Vec<Vec<usize>>,
    /// The size of a large value. It is at least ten for counts, of which one may be mere chance.
    pub peak: f64,
    /// Where the scale turns from linear to logarithmic.
    knee: f64,
    /// So many rows on end with no value are more than a lull between items.
    silence: usize,
}

impl Summary {
    pub fn new(observations: &[Observation]) -> Summary {
        let series = observations.iter().filter(|it| it.values.len() > 1).count();
        let most = (STATISTICS / series.max(1)).clamp(BLOCKS.0, BLOCKS.1);
        let mut summary = Summary { channels: Vec::new(), measured: Vec::new() };
        for observation in observations {
            let channel = Channel::new(observation, most, summary.measured.len());
            summary.measured.extend(channel.statistics_of(&observation.values));
            summary.channels.push(channel);
        }
        summary
    }

    /// `modelled` has the rows of each observation.
    pub fn of(&self, modelled: &[Vec<Option<f64>>]) -> Vec<f64> {
        let both = self.channels.iter().zip(modelled);
        both.flat_map(|(channel, rows)| channel.statistics_of(rows)).collect()
    }

    /// Every statistic, by the time that it covers. Single values come last.
    pub fn in_order_of_time(&self) -> Vec<usize> {
        let mut all = Vec::new();
        for Channel { statistics, .. } in &self.channels {
            let end = |at: usize| (at - statistics.start + 1) as f64 / statistics.len() as f64;
            all.extend(statistics.clone().map(|at| (end(at), at)));
        }
        all.order_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().map(|(_, at)| at).collect()
    }
}

impl Channel {
    fn new(observation: &Observation, most: usize, first: usize) -> Channel {
        let values = &observation.values;
        let rows: Vec<usize> = (0..values.len()).filter(|&row| values[row].is_some()).collect();
        let count = rows.len().min(most);
        let edge = |block: usize| block * rows.len() / count;
        let is_mean = |it: Metric| it.stat().is_some_and(|stat| stat.shape == Shape::Mean);
        let is_count = observation.metric.dimension == Dimension::COUNT
            && values.iter().flatten().all(|value| value.fract() == 0.0)
            && matches!(observation.metric.formula, Expr::Term(it) if !is_mean(it));
        let least = if is_count { 10.0 } else { 0.0 };
        let peak = Some(peak(values).max(least)).filter(|&it| it > 0.0).unwrap_or(1.0);
        let mut sizes: Vec<f64> = values.iter().flatten().map(|value| value.abs()).collect();
        sizes.retain(|&size| size > 0.0);
        sizes.order_by(f64::total_cmp);
        let usual = sizes.get(sizes.len() / 4).map_or(peak, |size| size.max(least));
        let longest_gap = values.split(Option::is_some).map(<[_]>::len).max().unwrap_or(0);
        Channel {
            statistics: first..first + count,
            blocks: (0..count).map(|block| rows[edge(block)..edge(block + 1)].to_vec()).collect(),
            peak,
            knee: usual.clamp(peak / 1000.0, peak / 10.0),
            silence: (3 * (longest_gap + 1)).min(values.len()),
        }
    }

    fn statistics_of(&self, rows: &[Option<f64>]) -> Vec<f64> {
        let rows = self.filled(rows);
        let sum = |block: &[usize]| block.iter().map(|&row| self.scaled(rows[row])).sum::<f64>();
        self.blocks.iter().map(|block| sum(block) / block.len() as f64).collect()
    }

    /// A row in which nothing completed has no latency. In a lull it takes its neighbour's, and
    /// in a long silence one that is far too high.
    fn filled(&self, rows: &[Option<f64>]) -> Vec<f64> {
        let mut filled: Vec<f64> = Vec::with_capacity(rows.len());
        for stretch in rows.split_inclusive(Option::is_some) {
            let next = stretch[stretch.len() - 1];
            let gap = stretch.len() - usize::from(next.is_some());
            let neighbour = next.or(filled.last().copied()).filter(|_| gap < self.silence);
            filled.extend(std::iter::repeat_n(neighbour.unwrap_or(3.0 * self.peak), gap));
            filled.extend(next);
        }
        filled
    }

    fn scaled(&self, value: f64) -> f64 {
        libm::asinh(value / self.knee)
    }

    /// The value that a statistic stands for.
    pub fn unscaled(&self, statistic: f64) -> f64 {
        libm::sinh(statistic) * self.knee
    }
}

//! Distributions, with every transform on `libm` so that all machines draw the same values.

use std::sync::LazyLock;

use rand::RngExt;

use super::Draw;
use crate::units::{Bytes, Dist, Span};

impl Draw {
    #[inline(always)]
    pub fn span(mut self, dist: &Dist) -> Span {
        Span(self.amount(dist))
    }

    #[inline(always)]
    pub fn bytes(mut self, dist: &Dist) -> Bytes {
        Bytes(self.amount(dist))
    }

    #[inline(always)]
    pub fn amount(&mut self, dist: &Dist) -> u64 {
        match *dist {
            Dist::Fixed(amount) => amount,
            Dist::Exponential { mean } => whole(mean * self.exponential()),
            _ => self.rarer_amount(dist),
        }
    }

    #[inline(never)]
    fn rarer_amount(&mut self, dist: &Dist) -> u64 {
        match *dist {
            Dist::Fixed(_) | Dist::Exponential { .. } => self.amount(dist),
            Dist::Uniform { low, high } => self.random_range(low..=high),
            Dist::LogNormal { median, sigma } => whole(median * libm::exp(sigma * self.normal())),
            Dist::Pareto { min, shape, max } => {
                whole(min * libm::exp(self.exponential() / shape)).min(max)
            }
            Dist::Weighted(ref choices) => {
                let point = self.unit();
                let chosen = choices.partition_point(|(total, _)| *total <= point);
                self.rarer_amount(&choices[chosen.min(choices.len() - 1)].1)
            }
            Dist::Samples(ref samples) => samples[self.below(samples.len() as u64) as usize],
        }
    }

    /// Exponential with mean 1.
    #[inline(always)]
    pub fn exponential(&mut self) -> f64 {
        let (layer, x) = EXPONENTIAL.point(self.bits());
        if x < EXPONENTIAL.edges[layer + 1] { x } else { self.exponential_edge(layer, x) }
    }

    #[cold]
    fn exponential_edge(&mut self, layer: usize, x: f64) -> f64 {
        if layer == 0 {
            EXPONENTIAL.edges[1] + self.exponential()
        } else if EXPONENTIAL.height(layer, self.unit()) < libm::exp(-x) {
            x
        } else {
            self.exponential()
        }
    }

    /// Normal with mean 0 and variance 1.
    fn normal(&mut self) -> f64 {
        loop {
            let bits = self.bits();
            let sign = if bits & LAYERS as u64 == 0 { 1.0 } else { -1.0 };
            let (layer, x) = NORMAL.point(bits);
            if x < NORMAL.edges[layer + 1] {
                return sign * x;
            } else if layer == 0 {
                return sign * self.normal_tail(NORMAL.edges[1]);
            } else if NORMAL.height(layer, self.unit()) < bell(x) {
                return sign * x;
            }
        }
    }

    fn normal_tail(&mut self, start: f64) -> f64 {
        loop {
            let excess = self.exponential() / start;
            if 2.0 * self.exponential() > excess * excess {
                return start + excess;
            }
        }
    }

    /// A rank from `0..count`, with weight `1 / (rank + 1)^exponent`, by rejection from the
    /// continuous power law (Hörmann and Derflinger, 1996).
    pub fn zipf(&mut self, count: u64, exponent: f64) -> u64 {
        let rise = 1.0 - exponent;
        let area = |x: f64| match rise {
            0.0 => libm::log(x),
            _ => libm::expm1(rise * libm::log(x)) / rise,
        };
        let position = |area: f64| match rise {
            0.0 => libm::exp(area),
            _ => libm::exp(libm::log1p((rise * area).max(-1.0)) / rise),
        };
        let (low, high) = (area(1.5) - 1.0, area(count as f64 + 0.5));
        loop {
            let point = low + self.unit() * (high - low);
            let x = position(point);
            let rank = (x + 0.5).floor().clamp(1.0, count as f64);
            if rank == 1.0 || rank <= x || point >= area(rank + 0.5) - libm::pow(rank, -exponent) {
                return rank as u64 - 1;
            }
        }
    }
}

/// Rounds through `i64`, which takes fewer instructions than `u64` and still holds 292 years.
#[inline(always)]
fn whole(amount: f64) -> u64 {
    (amount + 0.5) as i64 as u64
}

const LAYERS: usize = 256;

/// Layers of equal area under a falling density (Marsaglia and Tsang, 2000). Layer 0 is the base,
/// which includes the tail.
struct Ziggurat {
    edges: [f64; LAYERS + 1],
    heights: [f64; LAYERS + 1],
}

static EXPONENTIAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    let tail = 7.697_117_470_131_05;
    Ziggurat::new(tail, libm::exp(-tail), |x| libm::exp(-x), |y| -libm::log(y))
});

static NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    let tail = 3.654_152_885_361_009;
    let tail_area = std::f64::consts::FRAC_PI_2.sqrt() * libm::erfc(tail / 2f64.sqrt());
    Ziggurat::new(tail, tail_area, bell, |y| (-2.0 * libm::log(y)).sqrt())
});

fn bell(x: f64) -> f64 {
    libm::exp(-x * x / 2.0)
}

impl Ziggurat {
    fn new(tail: f64, tail_area: f64, density: fn(f64) -> f64, inverse: fn(f64) -> f64) -> Self {
        let area = tail * density(tail) + tail_area;
        let mut edges = [0.0; LAYERS + 1];
        edges[0] = area / density(tail);
        edges[1] = tail;
        for layer in 1..LAYERS - 1 {
            edges[layer + 1] = inverse(area / edges[layer] + density(edges[layer]));
        }
        Ziggurat { edges, heights: edges.map(density) }
    }

    /// A layer from the low bits, and a point across it from the top 53.
    #[inline(always)]
    fn point(&self, bits: u64) -> (usize, f64) {
        let layer = bits as usize % LAYERS;
        (layer, (bits >> 11) as i64 as f64 / (1u64 << 53) as f64 * self.edges[layer])
    }

    fn height(&self, layer: usize, fraction: f64) -> f64 {
        self.heights[layer] + fraction * (self.heights[layer + 1] - self.heights[layer])
    }
}

//! Distributions, with every transform on `libm` so that all machines draw the same values.

use rand::RngExt;

use super::Draw;
use super::exp::whole_exp;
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
            Dist::LogNormal { median, sigma } => self.aside(|draw| draw.log_normal(median, sigma)),
            _ => self.aside(|draw| draw.rarer_amount(dist)),
        }
    }

    /// Draws out of line, on a copy, so that the generator can stay in a register on the usual path.
    #[inline(always)]
    fn aside<T>(&mut self, draw: impl FnOnce(&mut Draw) -> T) -> T {
        let mut copy = self.clone();
        let value = draw(&mut copy);
        *self = copy;
        value
    }

    #[inline(never)]
    fn rarer_amount(&mut self, dist: &Dist) -> u64 {
        match *dist {
            Dist::Fixed(_) | Dist::Exponential { .. } | Dist::LogNormal { .. } => self.amount(dist),
            Dist::Uniform { low, high } => self.random_range(low..=high),

            Dist::Percentiles(ref percentiles) => whole(percentiles.at(self.normal())),
            Dist::Normal { mean, deviation } => whole((mean + deviation * self.normal()).max(0.0)),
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
        let is_inside = x < EXPONENTIAL.edges[layer + 1];
        if is_inside { x } else { self.aside(|draw| draw.exponential_edge(layer, x)) }
    }

    #[cold]
    fn exponential_edge(&mut self, layer: usize, x: f64) -> f64 {
        if layer == 0 {
            return EXPONENTIAL.edges[1] + self.exponential();
        }
        // The density lies above its tangents and below its chord, which settles most points.
        let (inner, outer) = (EXPONENTIAL.edges[layer + 1], EXPONENTIAL.edges[layer]);
        let fraction = self.unit();
        let height = EXPONENTIAL.height(layer, fraction);
        let is_under = height < EXPONENTIAL.heights[layer + 1] * (1.0 - (x - inner))
            || fraction * (outer - inner) < outer - x && height < libm::exp(-x);
        if is_under { x } else { self.exponential() }
    }

    #[inline(never)]
    fn log_normal(&mut self, median: f64, sigma: f64) -> u64 {
        whole_exp(median, sigma * self.normal())
    }

    /// Normal with mean 0 and variance 1.
    #[inline(always)]
    fn normal(&mut self) -> f64 {
        let bits = self.bits();
        let (layer, x) = NORMAL.point(bits);
        if x < NORMAL.edges[layer + 1] {
            signed(x, bits)
        } else {
            self.aside(|draw| draw.normal_edge(bits))
        }
    }

    #[cold]
    fn normal_edge(&mut self, bits: u64) -> f64 {
        match NORMAL.point(bits) {
            (0, _) => signed(self.normal_tail(NORMAL.edges[1]), bits),
            (layer, x) if NORMAL.height(layer, self.unit()) < bell(x) => signed(x, bits),
            _ => self.normal(),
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

    /// A rank from `0..count`, by rejection from the continuous power law (Hörmann and Derflinger,
    /// 1996).
    pub fn zipf(&mut self, law: &Zipf) -> u64 {
        loop {
            let point = law.low + self.unit() * (law.high - law.low);
            let x = law.position(point);
            let rank = ((x + 0.5) as u64).clamp(1, law.count) as f64;
            if rank == 1.0 || rank - x <= law.squeeze || point >= law.least_area(rank) {
                return rank as u64 - 1;
            }
        }
    }
}

/// Ranks from `0..count`, with weight `1 / (rank + 1)^exponent`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zipf {
    count: u64,
    exponent: f64,
    low: f64,
    high: f64,
    /// A position no further than this below its rank is accepted, whatever the rank.
    squeeze: f64,
}

impl Zipf {
    pub fn new(count: u64, exponent: f64) -> Zipf {
        let law = Zipf { count, exponent, ..Zipf::default() };
        let (low, high) = (law.area(1.5) - 1.0, law.area(count as f64 + 0.5));
        Zipf { low, high, squeeze: (2.0 - law.position(law.least_area(2.0))).max(0.0), ..law }
    }

    pub fn is_for(&self, count: u64, exponent: f64) -> bool {
        (self.count, self.exponent) == (count, exponent)
    }

    fn area(&self, x: f64) -> f64 {
        match 1.0 - self.exponent {
            0.0 => libm::log(x),
            rise => libm::expm1(rise * libm::log(x)) / rise,
        }
    }

    fn position(&self, area: f64) -> f64 {
        match 1.0 - self.exponent {
            0.0 => libm::exp(area),
            rise => libm::exp(libm::log1p((rise * area).max(-1.0)) / rise),
        }
    }

    /// Where the points that are accepted for a rank begin.
    fn least_area(&self, rank: f64) -> f64 {
        self.area(rank + 0.5) - libm::pow(rank, -self.exponent)
    }
}

/// Rounds an amount that is not negative to the nearest integer, and saturates.
#[inline(always)]
pub fn whole(amount: f64) -> u64 {
    // From here to twice this, a float's low bits are its value. That is quicker than a cast.
    const INTEGERS: f64 = (1u64 << 52) as f64;
    if amount < INTEGERS {
        (amount + INTEGERS).to_bits() - INTEGERS.to_bits()
    } else {
        saturate(amount)
    }
}

#[cold]
fn saturate(amount: f64) -> u64 {
    amount as u64
}

const LAYERS: usize = 256;

/// Layers of equal area under a falling density (Marsaglia and Tsang, 2000). Layer 0 is the base,
/// which includes the tail.
struct Ziggurat {
    edges: [f64; LAYERS + 1],
    /// Each edge, over the 2^53 points across a layer.
    strides: [f64; LAYERS + 1],
    heights: [f64; LAYERS + 1],
}

// Where each tail begins, its height there, and the area of a layer, for 256 layers.
static EXPONENTIAL: Ziggurat =
    Ziggurat::new(false, 7.697_117_470_131_05, 4.541_343_538_414_966e-4, 3.949_659_822_581_556e-3);
static NORMAL: Ziggurat =
    Ziggurat::new(true, 3.654_152_885_361_009, 1.260_285_930_498_598e-3, 4.928_673_233_974_658e-3);

/// By the bit above those that chose the layer.
#[inline(always)]
fn signed(x: f64, bits: u64) -> f64 {
    f64::from_bits(x.to_bits() ^ (bits & LAYERS as u64) << (63 - LAYERS.ilog2()))
}

fn bell(x: f64) -> f64 {
    libm::exp(-x * x / 2.0)
}

impl Ziggurat {
    const fn new(is_normal: bool, tail: f64, height: f64, area: f64) -> Self {
        let (mut edges, mut heights) = ([0.0; LAYERS + 1], [1.0; LAYERS + 1]);
        (edges[0], edges[1], heights[1]) = (area / height, tail, height);
        let (mut strides, mut layer) = ([0.0; LAYERS + 1], 0);
        while layer < LAYERS {
            if layer > 1 {
                heights[layer] = heights[layer - 1] + area / edges[layer - 1];
                let x = -log(heights[layer]);
                edges[layer] = if is_normal { square_root(2.0 * x) } else { x };
            }
            strides[layer] = edges[layer] / (1u64 << 53) as f64;
            layer += 1;
        }
        Ziggurat { edges, strides, heights }
    }

    /// A layer from the low bits, and a point across it from the top 53.
    #[inline(always)]
    fn point(&self, bits: u64) -> (usize, f64) {
        let layer = bits as usize % LAYERS;
        (layer, (bits >> 11) as i64 as f64 * self.strides[layer])
    }

    fn height(&self, layer: usize, fraction: f64) -> f64 {
        self.heights[layer] + fraction * (self.heights[layer + 1] - self.heights[layer])
    }
}

// The tables are built at compile time, where `libm` cannot be called.

/// For `x` in `(0, 1]`, by the series for `atanh`.
const fn log(x: f64) -> f64 {
    if x < 0.5 {
        return log(2.0 * x) - std::f64::consts::LN_2;
    }
    let z = (x - 1.0) / (x + 1.0);
    let (mut sum, mut power) = (0.0, 41.0);
    while power > 0.0 {
        (sum, power) = (sum * z * z + 1.0 / power, power - 2.0);
    }
    2.0 * z * sum
}

/// By Newton's method, which falls towards the root from above.
const fn square_root(x: f64) -> f64 {
    let mut root = x + 1.0;
    while (root + x / root) / 2.0 < root {
        root = (root + x / root) / 2.0;
    }
    root
}

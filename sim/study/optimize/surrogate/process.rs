//! What the Gaussian processes share: how alike two choices are, and a fit to values.

use crate::study::matrix::{Cholesky, dot};

/// For each dial, its level and that level's position.
pub type Place = Vec<(usize, Option<[f64; 2]>)>;

/// The parts from which each kernel is mixed: linear in the values, and smooth in their ratios.
#[derive(Clone, Copy)]
pub struct Likeness {
    pub linear: f64,
    pub smooth: f64,
}

/// One choice's likeness to itself, and to each that was learnt from.
pub struct View {
    pub own: Likeness,
    pub others: Vec<Likeness>,
}

pub struct Process {
    pub weights: Vec<f64>,
    /// Of the values, as a multiple of the kernel's.
    pub variance: f64,
    /// Minus twice the logarithm of the likelihood, but for a constant.
    pub surprise: f64,
}

pub fn likeness(a: &Place, b: &Place) -> Likeness {
    let (mut linear, mut trend, mut each, mut distance) = (0.0, 0.0, 0.0, 0.0);
    for (&(a, of_a), &(b, of_b)) in a.iter().zip(b) {
        let apart = match of_a.zip(of_b) {
            Some((a, b)) => {
                linear += (a[0] - 0.5) * (b[0] - 0.5);
                trend += (a[1] - 0.5) * (b[1] - 0.5);
                (a[1] - b[1]) * (a[1] - b[1])
            }
            None => {
                linear += f64::from(a == b) / 2.0;
                f64::from(a != b) / 2.0
            }
        };
        each += 1.0 / (1.0 + 16.0 * apart);
        distance += apart;
    }
    let (count, whole) = (a.len() as f64, 1.0 / (1.0 + 6.0 * distance));
    Likeness { linear, smooth: whole + (each + 8.0 * trend) / count }
}

impl Process {
    /// `lower` is of the kernel's matrix.
    pub fn new(lower: &Cholesky, values: &[f64]) -> Process {
        let weights = lower.solve(values);
        let variance = (dot(&weights, values) / values.len() as f64).max(1e-12);
        let surprise = values.len() as f64 * libm::log(variance) + lower.log_determinant();
        Process { weights, variance, surprise }
    }
}

/// The chance that a standard normal draw is below `z`.
pub fn chance_below(z: f64) -> f64 {
    libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0
}

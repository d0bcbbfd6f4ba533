//! Guesses a choice's score. A bill is mostly a sum of products of the values, so the kernel is
//! mostly a polynomial.

use super::process::{Likeness, Process, View};
use crate::study::matrix::{Cholesky, Matrix, dot, square};

/// How much each kernel that is tried has of products, and of the smooth part.
const KERNELS: [(f64, f64); 6] =
    [(1e-6, 1e-7), (1.0, 1e-7), (1e-3, 1e-4), (1.0, 1e-3), (0.1, 0.05), (0.1, 1.0)];

pub struct Scores {
    pub scale: Scale,
    kernel: Kernel,
    lower: Cholesky,
    process: Process,
}

/// Turns a score into the share by which it is worse than the best.
#[derive(Clone, Copy)]
pub struct Scale {
    best: f64,
    unit: f64,
    is_log: bool,
}

#[derive(Clone, Copy)]
struct Kernel {
    products: f64,
    smooth: f64,
}

impl Scale {
    pub fn apply(self, score: f64) -> f64 {
        match self.is_log {
            _ if !score.is_finite() => 0.0,
            true => libm::log(score / self.best) * self.best.signum(),
            false => (score - self.best) / self.unit,
        }
    }
}

impl Kernel {
    fn of(self, Likeness { linear, smooth }: Likeness) -> f64 {
        1.0 + linear + self.products * linear * linear + self.smooth * smooth
    }

    fn column(self, others: &[Likeness]) -> Vec<f64> {
        others.iter().map(|&it| self.of(it)).collect()
    }
}

impl Scores {
    /// Takes the scale and the kernel under which the scores are the least surprising.
    pub fn new(views: &[View], scores: &[f64], best: f64) -> Scores {
        let known = || scores.iter().copied().filter(|it| it.is_finite());
        let best = if best.is_finite() { best } else { 0.0 };
        let unit = [best.abs(), known().fold(0.0, |most, it| it.abs().max(most)), 1.0];
        let unit = unit.into_iter().find(|&it| it > 0.0).expect("the last is");
        let can_log = known().all(|score| score * best > 0.0) && best != 0.0;
        let learn = |(products, smooth)| {
            let kernel = Kernel { products, smooth };
            let mut matrix: Matrix = views.iter().map(|it| kernel.column(&it.others)).collect();
            for (at, score) in scores.iter().enumerate() {
                // A missing score is a value so noisy that it teaches nothing.
                matrix[at][at] += smooth * if score.is_finite() { 0.01 } else { 1e14 };
            }
            let lower = Cholesky::of(&matrix);
            let [plain, log] = [false, can_log].map(|is_log| {
                let scale = Scale { best, unit, is_log };
                let values = Vec::from_iter(scores.iter().map(|&it| scale.apply(it)));
                let mut process = Process::new(&lower, &values);
                let stretches = known().filter(|_| is_log).map(|it| 2.0 * libm::log(it / best));
                process.surprise += stretches.sum::<f64>();
                (scale, process)
            });
            let (scale, process) = if log.1.surprise < plain.1.surprise { log } else { plain };
            Scores { scale, kernel, lower, process }
        };
        let models = KERNELS.into_iter().map(learn);
        models.min_by(|a, b| a.process.surprise.total_cmp(&b.process.surprise)).expect("some are")
    }

    /// The mean and the standard deviation, on the scale. With `is_rough` the latter is a quick guess.
    pub fn guess(&self, view: &View, is_rough: bool) -> (f64, f64) {
        let (column, smooth) = (self.kernel.column(&view.others), self.kernel.smooth);
        let left = match is_rough {
            true => 0.1 * smooth,
            false => self.kernel.of(view.own) - square(&self.lower.whiten(&column)),
        };
        let deviation = (self.process.variance * left.max(0.01 * smooth)).sqrt();
        (dot(&column, &self.process.weights), deviation.max(1e-4))
    }
}

//! Guesses whether a choice meets each requirement on a given seed. Every seed teaches about the
//! others, since a hard one mostly moves all margins alike.

use super::process::{Likeness, Process, View, chance_below};
use crate::study::Status;
use crate::study::matrix::{Cholesky, Matrix, dot, square};
use crate::study::optimize::trial::Trial;

/// The variance of each margin, in the kernel's units.
const NOISE: f64 = 0.02;
/// The range of a squeezed margin.
const WORST: f64 = -2.5;
const BEST: f64 = 1.5;

/// How one choice fared on one seed.
pub struct Row<'a> {
    /// Its index among the views.
    pub choice: usize,
    pub seed: u64,
    /// `None` if the scenario refuses the choice.
    pub trial: Option<&'a Trial>,
}

pub struct Margins<'a> {
    rows: Vec<Row<'a>>,
    lower: Cholesky,
    processes: Vec<Process>,
}

fn kernel(Likeness { smooth, .. }: Likeness, is_same_seed: bool) -> f64 {
    1.0 + smooth + if is_same_seed { 0.3 + 0.15 * smooth } else { 0.0 }
}

fn column(rows: &[Row], view: &View, seed: u64) -> Vec<f64> {
    rows.iter().map(|row| kernel(view.others[row.choice], row.seed == seed)).collect()
}

impl<'a> Margins<'a> {
    pub fn new(views: &[View], rows: Vec<Row<'a>>, requirements: usize) -> Margins<'a> {
        let mut matrix: Matrix =
            rows.iter().map(|row| column(&rows, &views[row.choice], row.seed)).collect();
        (0..rows.len()).for_each(|at| matrix[at][at] += NOISE);
        let lower = Cholesky::of(&matrix);
        // A goal with no requirement can still be missed, by a choice that gives no whole run.
        let processes =
            (0..requirements.max(1)).map(|at| Process::new(&lower, &squeeze(&rows, at)));
        Margins { processes: processes.collect(), rows, lower }
    }

    /// For each requirement, the chance that it holds. With `is_rough` this only ranks choices, and
    /// is quick.
    pub fn chances(&self, view: &View, seed: u64, is_rough: bool) -> Vec<f64> {
        let column = column(&self.rows, view, seed);
        let left = match is_rough {
            true => 0.25,
            false => (kernel(view.own, true) - square(&self.lower.whiten(&column))).max(0.01),
        };
        let z = |it: &Process| dot(&column, &it.weights) / (0.8 * (it.variance * left).sqrt());
        self.processes.iter().map(|it| chance_below(z(it))).collect()
    }
}

/// The margins on one requirement. More capacity brings ever less, and too little is a cliff, so
/// each is taken as the logarithm of its distance from the widest.
fn squeeze(rows: &[Row], at: usize) -> Vec<f64> {
    let margin = |row: &Row| match row.trial.filter(|it| it.stopped.is_none()) {
        None => f64::NEG_INFINITY,
        Some(trial) => match trial.checks.get(at) {
            // `failed == 0` has no margin, however safely it holds.
            Some(check) if check.status != Status::Held || trial.margins[at] != 0.0 => {
                trial.margins[at]
            }
            _ => f64::INFINITY,
        },
    };
    let all: Vec<f64> = rows.iter().map(margin).collect();
    let sizes = || all.iter().copied().filter(|it| it.is_normal());
    // If none has held with a margin, the nearest miss sets the scale.
    let widest = sizes().reduce(f64::max).map_or(1.0, f64::abs);
    let squeeze = |&margin: &f64| match margin {
        f64::INFINITY => BEST,
        _ => libm::asinh(-libm::log1p(-margin / (1.2 * widest))).max(WORST),
    };
    all.iter().map(squeeze).collect()
}

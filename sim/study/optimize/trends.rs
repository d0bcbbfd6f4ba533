//! Which way each dial helps each requirement. If fewer replicas have only ever been slower, a
//! choice with fewer than one that missed is not worth a run.

use super::record::Record;
use super::space::Point;
use crate::study::Status;

/// A dial helps one way if the other way accounts for under this share of its effect.
const EXCEPTIONS: f64 = 0.05;

pub struct Trends<'a> {
    /// For each requirement and dial: whether higher levels help, if one way clearly does.
    helps: Vec<Vec<Option<bool>>>,
    /// Each choice that missed, with a requirement that it missed.
    misses: Vec<(&'a Point, usize)>,
}

impl<'a> Trends<'a> {
    /// Learns from the pairs of choices that differ in one dial alone, on the same seed.
    pub fn new(record: &'a Record) -> Trends<'a> {
        let (dials, requirements) = (&record.problem.dials, record.problem.goal.require.len());
        let mut effects = vec![vec![[0.0; 2]; dials.len()]; requirements];
        let mut misses = Vec::new();
        let mut runs = Vec::new();
        for (point, entry) in &record.entries {
            let whole = record.shared_trials(entry).filter(|it| it.1.stopped.is_none());
            runs.extend(whole.map(|(seed, trial)| (point, seed, trial)));
            let checks = entry
                .worst()
                .filter(|it| it.stopped.is_none())
                .into_iter()
                .flat_map(|it| &it.checks);
            let missed = checks.enumerate().filter(|(_, check)| check.status != Status::Held);
            misses.extend(missed.map(|(requirement, _)| (point, requirement)));
        }
        for &(point, seed, trial) in &runs {
            for &(other, _, theirs) in runs.iter().filter(|it| it.1 == seed) {
                let mut differing = (0..dials.len()).filter(|&at| point[at] != other[at]);
                let (Some(at), None) = (differing.next(), differing.next()) else { continue };
                if other[at] > point[at] && dials[at].numbers.is_some() {
                    for (requirement, effects) in effects.iter_mut().enumerate() {
                        let [low, high] =
                            [trial, theirs].map(|it| libm::asinh(it.margins[requirement]));
                        effects[at][usize::from(high > low)] += (high - low).abs();
                    }
                }
            }
        }
        let trend =
            |&[down, up]: &[f64; 2]| (down.min(up) < EXCEPTIONS * (down + up)).then_some(up > down);
        Trends { helps: effects.iter().map(|it| it.iter().map(trend).collect()).collect(), misses }
    }

    /// Whether it is nowhere better placed than some choice that missed.
    pub fn is_hopeless(&self, point: &Point) -> bool {
        self.misses.iter().any(|&(missed, requirement)| {
            let mut dials = point.iter().zip(missed).zip(&self.helps[requirement]);
            dials.all(|((own, theirs), &helps)| own == theirs || helps == Some(own < theirs))
        })
    }
}

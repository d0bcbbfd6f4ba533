//! Finds the best point: first roughly over the whole space, and then with the noise weighed.

use super::descent::{Place, Slope, Tangent, lowest};
use super::model::{Model, Seeds};
use super::unknown::Point;
use super::weights::{Noise, Weights};
use crate::study::Result;
use crate::study::error::refuse;
use crate::study::free::scatter;
use crate::units::OrderBy;

/// How many seeds each part of a fit takes.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// For a point of the rough search.
    pub rough: u64,
    /// For a point of the close search.
    pub close: u64,
    /// To measure the noise at one point.
    pub noise: u64,
}

impl Effort {
    /// Long runs are dearer, and mostly less noisy. `asked` is the study's own count of seeds.
    pub fn for_runs_of(events: u64, asked: u64) -> Effort {
        let (rough, close, noise) = match events {
            ..100_000 => (2, 12, 40),
            100_000..2_000_000 => (1, 6, 32),
            _ => (1, 3, 20),
        };
        let close = if asked > 1 { asked } else { close };
        Effort { rough, close, noise: close.max(noise) }
    }

    /// The effort of a second look, unless runs are dear or all the same.
    pub fn greater(self) -> Option<Effort> {
        let Effort { rough, close, noise } = self;
        (6..=12).contains(&close).then_some(Effort { rough, close: 3 * close, noise: 3 * noise })
    }

    /// Seeds that the search has not used.
    pub fn fresh(self, count: u64) -> Seeds {
        self.noise..self.noise + count
    }
}

/// The best point that the search found, and what it learnt there.
pub struct Found {
    pub point: Point,
    /// In units of the noise.
    pub weights: Weights,
    pub tangent: Tangent,
    /// Where other starts ended up.
    pub rivals: Vec<Point>,
    pub effort: Effort,
}

/// `breadth` multiplies the points that are tried for starts, and how many of those are followed.
pub fn search(model: &mut Model, seeds: u64, breadth: usize) -> Result<Found> {
    let even = Weights::even(model.summary);
    let starts = starts(model, &Slope { weights: &even, seeds: 0..1 }, breadth)?;
    let effort = Effort::for_runs_of(model.events(&starts[0].point), seeds);
    let ends = roughly(model, &Slope { weights: &even, seeds: 0..effort.rough }, starts)?;
    closely(model, ends, effort, true)
}

/// The best of points all over the space, no two of them close.
fn starts(model: &mut Model, slope: &Slope, breadth: usize) -> Result<Vec<Place>> {
    let unknowns = model.unknowns;
    let present = unknowns.iter().map(|it| it.snap(it.bounds.present.map_or(0.5, |v| it.share(v))));
    let mut points = vec![present.collect()];
    let count = 24 * unknowns.len() * breadth * breadth;
    for (at, parts) in scatter(count, unknowns.len()).into_iter().enumerate() {
        points.push(
            unknowns.iter().zip(parts).map(|(it, part)| it.along(part, at % 2 == 0)).collect(),
        );
    }
    let starts = apart(slope.places(model, points)?, 0.2, breadth * (2 + unknowns.len().min(6)));
    if starts.is_empty() {
        let reason = model.failure.as_deref().unwrap_or_default();
        refuse!("no values in these ranges give a whole run: {reason}");
    }
    Ok(starts)
}

/// At most `count` places, the lowest first, that differ by `distance` in some unknown.
fn apart(mut places: Vec<Place>, distance: f64, count: usize) -> Vec<Place> {
    places.order_by(|a, b| a.cost.total_cmp(&b.cost));
    let mut kept: Vec<Place> = Vec::new();
    for place in places.into_iter().filter(|place| place.cost.is_finite()) {
        let is_apart = |other: &Place| {
            place.point.iter().zip(&other.point).any(|(a, b)| (a - b).abs() > distance)
        };
        if kept.len() < count && kept.iter().all(is_apart) {
            kept.push(place);
        }
    }
    kept
}

/// Takes a few steps from every start, and gives up on all but the best.
fn roughly(model: &mut Model, slope: &Slope, starts: Vec<Place>) -> Result<Vec<Point>> {
    let (first, size) = (starts[0].point.clone(), model.unknowns.len());
    let mut places = starts;
    for (step, rounds, kept) in [(0.12, 3, 3), (0.06, 5, 3)] {
        let descend = |it: &Place| slope.descend(model, &it.point, &mut vec![step; size], rounds);
        places = apart(places.iter().map(descend).collect::<Result<_>>()?, 0.1, kept);
    }
    let mut ends: Vec<Point> = places.into_iter().map(|place| place.point).collect();
    // Each of them may have stopped at a limit on the second seed.
    ends.extend(ends.is_empty().then_some(first));
    let scanned = slope.scan(model, &ends[0])?;
    ends[0] = slope.descend(model, &scanned.point, &mut vec![0.03; size], 5)?.point;
    Ok(ends)
}

/// The noise depends on the point and the best point on the noise, so each is found in turn.
pub fn closely(
    model: &mut Model,
    mut ends: Vec<Point>,
    mut effort: Effort,
    is_first_look: bool,
) -> Result<Found> {
    let (mut point, mut steps) = (ends.remove(0), vec![0.03; model.unknowns.len()]);
    let mut passes = 0;
    loop {
        let samples = model.samples(&point, &(0..effort.noise))?;
        if samples.len() < effort.noise as usize {
            let reason = model.failure.as_deref().unwrap_or_default();
            refuse!("the values that match best do not give a whole run on every seed: {reason}");
        }
        let is_exact = samples.iter().all(|sample| *sample == samples[0]);
        let weights = Weights::against(&Noise::of(&samples, model.summary), model.summary);
        let slope = Slope { weights: &weights, seeds: 0..if is_exact { 1 } else { effort.close } };
        let mut place = slope.place(model, &point)?;
        if passes == 0 && is_first_look {
            // Far points are given up on after a third of the seeds.
            let quick = Slope { weights: &weights, seeds: 0..slope.seeds.end.div_ceil(3) };
            let mut far = vec![quick.scan(model, &point)?.point];
            for rival in &mut ends {
                *rival = quick.descend(model, rival, &mut steps.clone(), 2)?.point;
            }
            far.extend(ends.iter().cloned());
            ends.push(point.clone());
            place = lowest([place].into_iter().chain(slope.places(model, far)?));
        }
        let tangent = slope.calibrate(model, &place, &mut steps)?;
        let end = slope.descend(model, &place.point, &mut steps.clone(), 2)?;
        let start = slope.place(model, &point)?;
        passes += 1;
        // Moving gained no more than fitting to noise would.
        let is_settled = start.cost - end.cost < 0.1 * end.cost + 10.0 && place.point == point;
        point = end.point;
        if is_settled || passes == 5 {
            effort.close = slope.seeds.end;
            return Ok(Found { point, weights, tangent, rivals: ends, effort });
        }
    }
}

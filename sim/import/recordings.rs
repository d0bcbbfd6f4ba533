//! Splits traffic into recordings where it pauses or its rate steps, so that files and their order
//! do not matter.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::error::{Error, FEWEST_REQUESTS};
use super::span::Micros;
use super::stats::{Moments, quantile};
use super::traffic::{OperationId, Recording, Request, RequestId, Traffic};
use crate::units::{Id, List, OrderBy};

const SHORTEST_PAUSE: Micros = 2_000_000;
/// A pause is this many times the 90th percentile of the gaps around it, which for random arrivals
/// is 23 mean gaps.
const PAUSE: Micros = 10;
const NEIGHBOURS: usize = 40;
/// A gap of this long is a pause, however rare the requests around it.
const DAY: Micros = 86_400_000_000;

/// A change of rate makes a new recording if it is by a fifth or more, lasts, and is this unlikely
/// to be chance, as the logarithm of the odds.
const CONVINCING: f64 = 12.0;
const LEAST_STEP: f64 = 0.18;
const FEWEST_IN_PART: usize = 50;
const SHORTEST_PART: Micros = 10_000_000;

/// `weight` is for the entries whose spans give none.
pub fn split(traffic: &mut Traffic, weight: f32) -> Result<(), Error> {
    let requests = &mut traffic.requests;
    let (strays, mut entries) = roots(requests);
    entries.order_by_key(|&it| requests[it].sent);
    let gaps: Vec<Micros> =
        entries.windows(2).map(|it| requests[it[1]].sent - requests[it[0]].sent).collect();

    let pauses = (1..entries.len()).filter(|&at| is_pause(&gaps, at - 1));
    let edges = Vec::from_iter([0].into_iter().chain(pauses).chain([entries.len()]));
    let times = Vec::from_iter(entries.iter().map(|&it| requests[it].sent));
    let mut firsts = BTreeSet::new();
    edges.windows(2).for_each(|it| split_at_steps(&times, it[0]..it[1], &mut firsts));

    for (position, &id) in entries.iter().enumerate() {
        if firsts.contains(&position) {
            let stretch = edges.partition_point(|&it| it <= position) as u32;
            traffic.recordings.push(Recording { stretch, ..Recording::default() });
        }
        let recording = Id::new(traffic.recordings.len() - 1);
        traffic.recordings[recording].entries.push(id);
        requests[id].recording = recording;
        if requests[id].weight == 0.0 {
            requests[id].weight = weight;
        }
    }
    for id in strays {
        let before = times.partition_point(|&it| it <= requests[id].sent).saturating_sub(1);
        requests[id].recording =
            entries.get(before).map_or(Id::new(0), |&it| requests[it].recording);
    }
    for id in requests.ids() {
        if let Some(caller) = requests[id].caller.get() {
            requests[id].recording = requests[caller].recording;
        }
    }
    for recording in traffic.recordings.iter_mut() {
        let entries = &recording.entries;
        let span = requests[entries[entries.len() - 1]].sent - requests[entries[0]].sent;
        if span > 0 {
            recording.seconds =
                span as f64 / 1e6 * entries.len() as f64 / (entries.len() - 1) as f64;
            let weights = entries.iter().map(|&it| f64::from(requests[it].weight));
            recording.rate = weights.sum::<f64>() / recording.seconds;
        }
    }

    // A few stray requests may be close together, so only a recording of some size counts.
    let size = |it: &Recording| if it.rate > 0.0 { it.entries.len() } else { 1 };
    let largest = traffic.recordings.iter().map(size).max().unwrap_or(0);
    let fewest = (largest / 4).clamp(FEWEST_REQUESTS, 100);
    let sizable = traffic.recordings.entries().filter(|it| size(it.1) >= fewest);
    let busiest = sizable.max_by(|a, b| a.1.rate.total_cmp(&b.1.rate));
    traffic.busiest = busiest.ok_or(Error::TooFew(largest))?.0;
    Ok(())
}

/// The strays and the entries. Orphans of an operation that is otherwise called are what an export
/// cut off, if they are few or lie at its ends. Any others come through a proxy that was not exported.
fn roots(requests: &List<RequestId, Request>) -> (Vec<RequestId>, Vec<RequestId>) {
    let whole = || requests.iter().filter(|it| it.caller.get().is_none() && !it.is_orphan);
    let longest = whole().map(Request::response).max().unwrap_or(0);
    let times = || whole().map(|it| it.sent);
    let middle = times().min().unwrap_or(0) + longest..times().max().unwrap_or(0) - longest;
    let mut counts = BTreeMap::<OperationId, (usize, usize)>::new();
    for request in requests.iter() {
        let (orphans, called) = counts.entry(request.operation).or_default();
        *orphans +=
            usize::from(request.is_orphan && (middle.is_empty() || middle.contains(&request.sent)));
        *called += usize::from(request.caller.get().is_some());
    }
    requests.ids().filter(|&it| requests[it].caller.get().is_none()).partition(|&id| {
        let (orphans, called) = counts[&requests[id].operation];
        requests[id].is_orphan && called > 0 && 20 * orphans <= called
    })
}

/// Notes where each part of a stretch begins, cutting it wherever its rate steps up or down.
fn split_at_steps(times: &[Micros], stretch: Range<usize>, firsts: &mut BTreeSet<usize>) {
    firsts.insert(stretch.start);
    let (first, last) = (stretch.start, stretch.end.saturating_sub(1));
    let fewest = (stretch.len() / 20).max(FEWEST_IN_PART);
    let rate = |from: usize, to: usize| (to - from) as f64 / (times[to] - times[from]) as f64;
    let likelihood = |from: usize, to: usize| (to - from) as f64 * libm::log(rate(from, to));
    let is_long = |from: usize, to: usize| times[to] - times[from] >= SHORTEST_PART;
    let cuts = (first + fewest..last.saturating_sub(fewest))
        .filter(|&at| is_long(first, at) && is_long(at, last));
    let gain = |at| likelihood(first, at) + likelihood(at, last) - likelihood(first, last);
    let Some((gain, at)) = cuts.map(|at| (gain(at), at)).max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return;
    };
    // Requests that come in bursts give less evidence than as many that come at random.
    let bursts = |from: usize, to: usize| {
        let gaps = Moments::of(times[from..=to].windows(2).map(|it| it[1] - it[0]));
        (gaps.variance() / (gaps.mean * gaps.mean)).max(1.0)
    };
    let step = libm::log(rate(first, at) / rate(at, last)).abs();
    if gain > CONVINCING * bursts(first, at).max(bursts(at, last)) && step > LEAST_STEP {
        split_at_steps(times, first..at, firsts);
        split_at_steps(times, at..stretch.end, firsts);
    }
}

fn is_pause(gaps: &[Micros], at: usize) -> bool {
    let typical = |side: &[Micros]| {
        let mut side: Vec<_> = side.iter().copied().filter(|&gap| gap > 0).collect();
        side.sort_unstable();
        // Among a few gaps, the 90th percentile could be another pause.
        if side.len() < 10 { 3 * quantile(&side, 0.5) } else { quantile(&side, 0.9) }
    };
    let before = &gaps[at.saturating_sub(NEIGHBOURS)..at];
    let after = &gaps[at + 1..gaps.len().min(at + 1 + NEIGHBOURS)];
    gaps[at] > DAY
        || gaps[at] > SHORTEST_PAUSE && gaps[at] > PAUSE * typical(before).max(typical(after))
}

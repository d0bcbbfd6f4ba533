//! What the visits that waited outside their spans say of their callers.

use std::collections::BTreeMap;

use super::Visit;
use crate::import::span::Micros;
use crate::import::traffic::{RequestId, Traffic};
use crate::units::OrderBy;

/// For each visit, the part of its slack that was no wait. A waiter's is hidden, so the waiters get
/// the times of like visits that did not wait, rank for rank.
pub fn own_times(traffic: &Traffic, visits: &[Visit], waited: &[bool]) -> Vec<Micros> {
    let mut times = Vec::from_iter(visits.iter().map(|it| it.start - it.ready));
    let mut kinds = BTreeMap::<_, [Vec<usize>; 2]>::new();
    for (position, visit) in visits.iter().enumerate() {
        let caller = traffic.requests[visit.request].caller.get();
        let place = caller.map(|it| (traffic.requests[it].operation, before(traffic, it, visit)));
        kinds.entry((place, visit.operation)).or_default()[usize::from(waited[position])]
            .push(position);
    }
    for mut kind in kinds.into_values() {
        kind.iter_mut().for_each(|it| it.order_by_key(|&at| times[at]));
        let [free, waiters] = kind;
        for (rank, &at) in waiters.iter().enumerate() {
            let peer = free.get((2 * rank + 1) * free.len() / (2 * waiters.len()));
            times[at] = times[at].min(peer.map_or(0, |&it| times[it]));
        }
    }
    times
}

/// The callee of the call that a run made before this one.
fn before(traffic: &Traffic, run: RequestId, visit: &Visit) -> Option<impl Ord + use<>> {
    let (calls, sent) = (traffic.calls.of(run), traffic.requests[visit.request].sent);
    let first = calls.partition_point(|&it| traffic.requests[it].sent < sent);
    let at =
        first + calls[first..].iter().take(64).position(|&it| it == visit.request).unwrap_or(0);
    Some(traffic.requests[calls[at.checked_sub(1)?]].operation)
}

/// Whether a run with more calls than the pool has units lets later runs in between them. It does
/// not if it queues them all at once, which shows only when a later run waits behind them. With no
/// sign either way, turns are the safer guess, since they give the longer waits. `own` is from
/// [`own_times`].
pub fn takes_turns(traffic: &Traffic, visits: &[Visit], own: &[Micros], size: usize) -> bool {
    // For each run: its first visit, how many it has, and whether a later run came between them.
    let (mut runs, mut newest) = (BTreeMap::<_, (usize, usize, bool)>::new(), 0);
    for (position, visit) in visits.iter().enumerate() {
        let run = runs
            .entry(traffic.requests[visit.request].caller.get())
            .or_insert((position, 0, false));
        newest = newest.max(run.0);
        (run.1, run.2) = (run.1 + 1, run.2 || newest > run.0);
    }
    let large = || runs.values().filter(|it| it.1 > size);
    let was_held_back = |&(first, ..): &(usize, usize, bool)| {
        let wait = visits[first].ready + own[first] + 1..visits[first].start;
        first.checked_sub(size + 1).is_some_and(|ahead| wait.contains(&visits[ahead].start))
    };
    50 * large().filter(|it| it.2).count() > large().count() || !runs.values().any(was_held_back)
}

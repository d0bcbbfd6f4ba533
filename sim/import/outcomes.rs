//! What the callers made of their calls: which they did not wait for, and which errors were one.

use std::collections::BTreeMap;

use super::traffic::{Request, RequestId, Seen, Traffic};
use crate::units::{List, OrderBy};

/// A call that usually outlives its caller was not waited for.
pub fn mark_detached(requests: &mut List<RequestId, Request>) {
    let mut votes = BTreeMap::<_, i64>::new();
    for request in requests.iter() {
        let Some(caller) = request.caller.get().map(|it| &requests[it]) else { continue };
        // Without a client span, the difference may be that of two clocks.
        let margin = request.response() / if request.seen == Seen::Server { 2 } else { 10 };
        let outlives = request.returned - caller.end > margin;
        *votes.entry((caller.operation, request.operation)).or_default() +=
            if outlives { 1 } else { -1 };
    }
    for id in requests.ids() {
        let Some(caller) = requests[id].caller.get() else { continue };
        if votes[&(requests[caller].operation, requests[id].operation)] > 0 {
            (requests[id].is_async, requests[id].returned) = (true, requests[id].sent);
        }
    }
}

/// Calls that fail side by side, as their caller fails, share a cause or were cancelled. Only the
/// first counts, since as independent draws they would fail the caller far more often.
pub fn mark_echoes(traffic: &mut Traffic) {
    let Traffic { requests, calls, .. } = traffic;
    for id in requests.ids() {
        let run = requests[id];
        if run.is_echo {
            calls.of(id).iter().for_each(|&it| requests[it].is_echo = true);
        } else if run.failed {
            let is_error = |it: &Request| (it.failed || it.timed_out) && !it.is_async;
            let errors = || calls.of(id).iter().copied().filter(|&it| is_error(&requests[it]));
            let Some(last) = errors().next_back() else { continue };
            let is_beside = |&it: &RequestId| requests[it].returned > requests[last].sent + 2;
            let mut together = Vec::from_iter(errors().filter(is_beside));
            together.order_by_key(|&it| (requests[it].timed_out, requests[it].returned));
            together.iter().skip(1).for_each(|&it| requests[it].is_echo = true);
        }
    }
}

//! The order at one instant: faults and rules, expiries and timeouts, completions, arrivals, and
//! then by component name.

use super::{line, one_job};
use crate::support::case;

#[test]
fn a_fault_comes_before_a_completion_an_expiry_and_an_arrival() {
    one_job().and("fault.f = { at = '10s', kill = 'worker.w' }").gives("latency.max == 21s");
    let purged = line().and("fault.f = { at = '4s', purge = 'queue.q' }").set("queue.q.ttl=3s");
    purged.gives("lost.purge == 3; lost.expiry[..5s] == 0");
}

#[test]
fn a_fault_ends_before_an_arrival() {
    line().and("fault.f = { at = '1s', for = '2s', cut = 'queue.q' }").gives("failed == 2");
}

#[test]
fn a_timeout_comes_before_a_completion() {
    one_job().set("source.s.call=q; source.s.timeout=10s").gives("failed == 1");
    one_job().set("worker.w.timeout=10s; queue.q.ack=before").gives("failed == 1");
}

#[test]
fn an_expiry_comes_before_a_completion() {
    line().set("source.s.count=2; queue.q.ttl=9s").gives("lost.expiry == 1");
}

#[test]
fn a_completion_comes_before_an_arrival() {
    line().set("source.s.every=10s; queue.q.capacity=0").gives("completed == 5");
}

#[test]
fn a_poll_sees_what_arrives_at_its_instant() {
    one_job().set("source.s.start=5s; worker.w.poll=5s").gives("latency.max == 10s");
}

#[test]
fn ties_go_by_name_and_not_by_place_in_the_file() {
    let rival = |name| one_job().and(&format!("source.{name} = {{ like = 's' }}"));
    rival("a").gives("source.s.latency.max == 20s");
    rival("z").gives("source.s.latency.max == 10s");
}

#[test]
fn a_loop_that_takes_no_time_is_stopped_and_named() {
    let report = one_job().set("worker.w.steps=[{ fail = 'bad' }]").run();
    let stop = report.variants[0].stopped.as_ref().expect("it stops");
    assert!(stop.reason.contains("queue.q"), "{}", stop.reason);
}

#[test]
fn a_run_times_out_before_its_call_does_whichever_timeout_was_in_use_first() {
    // Nothing answers. The call at 0 s times out alone, and those at 10 and 20 s tie with their run.
    case(
        r#"
        duration = "30s"
        source.s = { every = "10s", send = "w" }
        queue.unread = {}
        worker.w.steps = [{ name = "ask", call = "unread", timeout = "1s" }]
        fault.f = { at = "5s", set.worker.w.timeout = "1s" }
        "#,
    )
    .gives("worker.w.errors == 3; worker.w.steps.ask.timeouts == 1");
}

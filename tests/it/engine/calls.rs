//! Calls: timeouts, retries, budgets and breakers.

use super::{line, one_job};
use crate::support::{Case, case};

fn one_call() -> Case {
    one_job().set("source.s.call=q")
}

/// One call to a worker that answers 503 after a second.
fn refused() -> Case {
    one_call().set("worker.w.steps=[{ work = '1s' }, { name = 'end', fail = '503' }]")
}

#[test]
fn a_timeout_does_not_cancel_the_callees_work() {
    one_call().set("source.s.timeout=3s").gives(
        "failed[3s..3001ms] == 1; timeouts == 1; completed == 0
         worker.w.busy_time == 10s; worker.w.finished == 1; worker.w.wasted == 1",
    );
}

#[test]
fn a_late_reply_does_not_answer_a_later_attempt() {
    // Attempts at 0, 6 and 12 s. The first reply comes at 10 s, during the second.
    let impatient = one_call().set("source.s.timeout=6s; source.s.retry.attempts=3");
    impatient
        .gives("failed[18s..18001ms] == 1; attempts == 3; timeouts == 3; worker.w.wasted == 3");
}

#[test]
fn an_error_goes_to_the_caller_and_is_not_redelivered() {
    refused().gives("failed[1s..1001ms] == 1; queue.q.deliveries == 1; worker.w.wasted == 0");
    refused().set("source.s.timeout=500ms").gives("queue.q.deliveries == 1; worker.w.wasted == 1");
}

#[test]
fn attempts_count_the_first_and_by_default_do_not_wait() {
    refused().set("source.s.retry.attempts=3").gives("attempts == 3; failed[3s..3001ms] == 1");
}

#[test]
fn backoff_grows_by_its_factor_up_to_its_cap() {
    // Five runs of a second, with waits of 1, 3, 5 and 5 s.
    refused()
        .set("source.s.retry={ attempts = 5, backoff = '1s', factor = 3, cap = '5s' }")
        .gives("failed[19s..19001ms] == 1");
    refused()
        .set("source.s.retry={ attempts = 4, delays = ['7s', '2s'] }")
        .gives("failed[15s..15001ms] == 1");
}

#[test]
fn jitter_spreads_the_retries() {
    // 4,000 retries, within four standard deviations of each share.
    let crowd = refused()
        .set("source.s.count=4000; source.s.batch=4000; worker.w.concurrency=unlimited")
        .set("source.s.retry={ attempts = 2, backoff = '8s' }");
    crowd.gives("attempts[9s..9001ms] == 4000");
    crowd
        .set("source.s.retry.jitter=full")
        .gives("attempts[1s..3s] > 890; attempts[1s..3s] < 1110; attempts[1s..9s] == 4000");
    crowd
        .set("source.s.retry.jitter=equal")
        .gives("attempts[5s..7s] > 1873; attempts[5s..7s] < 2127; attempts[5s..9s] == 4000");
}

#[test]
fn only_listed_codes_are_retried_and_never_a_final_one() {
    let retrying = refused().set("source.s.retry.attempts=3");
    retrying.set("source.s.retry.on=['503']").gives("attempts == 3");
    retrying.set("source.s.retry.on=['timeout']").gives("attempts == 1");
    retrying.set("worker.w.steps.end.final=true").gives("attempts == 1");
}

#[test]
fn a_rejection_uses_up_an_attempt_and_has_the_queues_code() {
    let full = line().set("queue.q.capacity=3; source.s.retry.attempts=3");
    full.gives("attempts == 4 + 3; queue.q.rejected == 3; failed == 1");
    // The last item tries at 4, 8 and 12 s, and there is room from 10 s.
    let patient = full.set("source.s.retry.backoff=4s; queue.q.code='429'");
    patient.set("source.s.retry.on=['429']").gives("completed == 5; queue.q.rejected == 2");
    patient.set("source.s.retry.on=['timeout']").gives("failed == 1; queue.q.rejected == 1");
}

#[test]
fn a_call_that_is_dropped_while_it_waits_gets_no_reply() {
    let dropping = line().set("source.s.call=q; queue.q.capacity=2; queue.q.overflow=drop-oldest");
    dropping.set("source.s.timeout=40s").gives("failed[..41s] == 0; failed[41s..43s] == 2");
    dropping.gives("lost.overflow == 2; failed == 0");
}

#[test]
fn a_call_outlives_its_callee_only_in_a_queue_that_redelivers() {
    let killed = one_call().and("fault.f = { at = '4s', kill = 'worker.w' }");
    killed.gives("latency.max == 15s; attempts == 1");
    killed.set("queue.q.ack=before").gives("failed[4s..4001ms] == 1");
}

/// A call each second for 20 s, to a worker that fails at once.
fn outage() -> Case {
    case(
        r#"
        duration = "20s"
        source.s = { every = "1s", keys = 2, call = "w" }
        worker.w.steps = [{ name = "end", fail = "503" }]
        "#,
    )
}

#[test]
fn a_retry_budget_starts_full_and_is_refilled_by_first_attempts() {
    // Two tokens at the start, and a quarter for each of the 19 later items: six retries.
    outage()
        .set("source.s.retry={ attempts = 5, budget = { ratio = '25%', tokens = 2 } }")
        .gives("attempts == 20 + 6; attempts[..1s] == 3; attempts[4s..5s] == 2");
}

#[test]
fn retries_stop_while_too_many_attempts_have_failed() {
    // From 10 s all fail. Two failures in 11 items are within 20%, and three are not.
    outage()
        .set(
            "source.s.retry={ attempts = 9, max_errors = '20%' }; worker.w.steps.end.enabled=false",
        )
        .and("fault.f = { at = '10s', set.worker.w.steps.end.enabled = true }")
        .gives("attempts[10s..11s] == 3; attempts == 22");
}

#[test]
fn an_open_breaker_fails_at_once_and_lets_one_trial_through() {
    // It opens at 3 s, and tries again at 8, 13 and 18 s.
    let guarded = outage().set("source.s.breaker={ errors = '50%', min_calls = 4, open = '5s' }");
    guarded.gives("worker.w.runs == 4 + 3; worker.w.runs[8s..9s] == 1; failed == 20");
    let healed = guarded.and("rule.r = { at = '10s', set.worker.w.steps.end.enabled = false }");
    healed.gives("failed == 13; completed == 7");
    // Three seconds never hold four calls.
    guarded.set("source.s.breaker.window=3s").gives("worker.w.runs == 20");
}

#[test]
fn a_breaker_can_be_kept_for_each_key_or_replica() {
    let breaker = "{ errors = '50%', min_calls = 4, open = '1h' }";
    let by_key = outage().set("source.s.every=2s; source.s.each_key=true");
    let by_key = by_key.set(&format!("source.s.breaker={breaker}"));
    by_key.gives("worker.w.runs == 4");
    by_key.set("source.s.scope=key").gives("worker.w.runs == 8");
    let step = format!("{{ call = 'w', breaker = {breaker}, scope = 'replica' }}");
    outage()
        .and(&format!("worker.front = {{ replicas = 3, steps = [{step}] }}"))
        .set("source.s.call=front")
        .gives("worker.w.runs == 12; worker.front.errors.open == 8");
}

/// The source calls `front`, whose one slot calls `w`.
fn chain() -> Case {
    line().and("worker.front.steps = [{ name = 'ask', call = 'q' }]").set("source.s.call=front")
}

#[test]
fn a_slot_stays_held_across_a_call() {
    let wide = chain().set("worker.w.concurrency=5");
    wide.gives("latency.max == 46s; worker.front.busy_time == 50s");
    wide.set("source.s.send=front; worker.front.steps.ask.send=q").gives("latency.max == 10s");
}

#[test]
fn retries_multiply_down_a_chain() {
    chain()
        .set("source.s.count=1; source.s.retry.attempts=3; worker.w.steps=[{ fail = '503' }]")
        .set("worker.front.steps.ask.retry.attempts=4")
        .gives(
            "worker.w.runs == 12; worker.front.steps.ask.attempts == 12; failed == 1
             worker.front.steps.ask.errors == 3; worker.front.errors.503 == 3",
        );
}

#[test]
fn a_call_whose_failure_is_passed_over_loses_nothing() {
    chain()
        .set("worker.front.steps.ask.timeout=500ms; worker.front.steps.ask.on_error=continue")
        .gives(
            "completed == 5; latency.max == 500ms; worker.w.wasted == 5
             worker.front.steps.ask.timeouts == 5",
        );
}

#[test]
fn a_dead_callers_call_is_still_served() {
    chain()
        .set("source.s.count=1")
        .and("fault.f = { at = '4s', kill = 'worker.front' }")
        .gives("failed == 1; worker.w.finished == 1; worker.w.wasted == 1");
}

#[test]
fn a_slot_with_no_timeout_waits_for_ever_for_a_call_that_was_dropped() {
    chain()
        .set("worker.w.replicas=0; queue.q.ttl=5s")
        .gives("deadlocked == 1; pending == 5")
        .warns("a reply to a call that was dropped");
}

#[test]
fn a_worker_that_calls_itself_on_its_only_slot_is_deadlocked() {
    let selfish = chain().set("worker.front.steps.ask.call=front");
    selfish.gives("deadlocked == 1; pending == 5").warns("worker.front.steps.ask for queue.front");
}

#[test]
fn retrying_on_error_covers_every_code_but_a_timeout_and_those_left_out() {
    let failing = case(
        "duration = '1m'
        source.s = { every = '1h', call = 'w', timeout = '2s', retry.attempts = 3 }
        worker.w = { concurrency = 3, steps = [{ work = '1s' }, { fail = '503' }] }",
    );
    for (codes, on_503, on_timeout) in [
        ("['error']", 3, 1),
        ("['error', 'timeout', 'not 5xx']", 1, 3),
        ("['not 429']", 3, 3),
        ("['not timeout']", 3, 1),
    ] {
        let retrying = failing.set(&format!("source.s.retry.on={codes}"));
        retrying.gives(&format!("attempts == {on_503}")).never_warns("retry.on");
        retrying.set("worker.w.steps.1.work=3s").gives(&format!("attempts == {on_timeout}"));
    }
}

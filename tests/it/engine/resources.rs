//! Pools, locks and token buckets.

use crate::support::{Case, case};

/// Five items at once, each of which holds one of two units for 10 s and then works for one more.
fn pool() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1h", batch = 5, send = "w" }
        resource.r.capacity = 2
        [worker.w]
        concurrency = "unlimited"
        steps = [
          { name = "get", acquire = "r" },
          { name = "use", work = "10s" },
          { name = "free", release = "r" },
          { name = "rest", work = "1s" },
        ]
        "#,
    )
}

#[test]
fn a_pool_lets_its_capacity_through_at_a_time() {
    pool().gives(
        "latency.max == 31s; resource.r.acquired == 5; resource.r.in_use.max == 2
         resource.r.waiting.max == 3; resource.r.waiting[..15s] == 1; resource.r.in_use == 0",
    );
    pool().set("resource.r.enabled=false").gives("latency.max == 11s");
}

#[test]
fn a_unit_is_released_when_the_run_ends_however_it_ends() {
    let unreleased = pool().set("worker.w.steps.free.enabled=false");
    unreleased.gives("latency.max == 33s");
    unreleased.set("worker.w.steps.rest.fail=bad").gives("failed == 5; resource.r.in_use == 0");
    let killed = pool().and("fault.f = { at = '5s', kill = 'worker.w' }");
    killed.gives("resource.r.acquired == 2; resource.r.in_use == 0; resource.r.waiting == 0");
}

#[test]
fn a_waiter_gives_up_at_its_timeout() {
    let impatient = pool().set("worker.w.steps.get.timeout=15s");
    impatient.gives("completed == 4; failed[15s..15001ms] == 1; resource.r.timeouts == 1");
    pool().set("worker.w.steps.get.timeout=0s").gives("failed[..1ms] == 3");
}

#[test]
fn a_shrinking_pool_drains_and_a_growing_one_admits_at_once() {
    let resized =
        |to| pool().and(&format!("rule.r = {{ at = '5s', set.resource.r.capacity = {to} }}"));
    resized(1).gives("completed[..12s] == 2; latency.max == 41s");
    resized(5).gives("latency.max == 16s");
}

#[test]
fn each_key_can_have_a_lock_of_its_own() {
    let two_keys = pool()
        .and("source.other = { every = '1h', start = '1s', keys.from = 1, send = 'w' }")
        .set("resource.r.capacity=1; duration=2m");
    two_keys.gives("source.other.latency.max == 60s");
    let locks = two_keys.set("resource.r.by=key");
    locks.gives("source.other.latency.max == 11s; source.s.latency.max == 51s");
}

#[test]
fn a_bucket_starts_full_and_refills_at_its_rate() {
    // Two tokens at once, and then one at 4, 8 and 12 s. Releasing gives nothing back.
    pool().set("resource.r.rate=15/min").gives("latency.p50 == 15s; latency.max == 23s");
}

#[test]
fn a_bucket_admits_its_burst_plus_its_rate() {
    // The last of 100 calls a second comes at 9.99 s, by when 99 tokens have been added.
    pool()
        .set("source.s.every=10ms; source.s.batch=1; duration=10s; worker.w.steps.get.timeout=0s")
        .set("resource.r.rate=10/s; resource.r.capacity=20")
        .gives("resource.r.acquired == 20 + 99; failed == 1000 - 119");
}

#[test]
fn an_idle_bucket_holds_no_more_than_its_capacity() {
    let bursts =
        pool().set("source.s.every=30s; worker.w.steps.get.timeout=0s; resource.r.rate=1/s");
    bursts.gives("resource.r.acquired == 2 + 2");
}

#[test]
fn threads_that_each_need_several_units_deadlock_exactly_when_the_pool_is_too_small() {
    for (threads, each) in [(2, 2), (5, 2), (3, 3), (4, 4)] {
        let steps = vec!["{ acquire = 'r' }, { work = '1s' }"; each].join(", ");
        let with_pool = |units: usize| {
            pool().set(&format!(
                "source.s.batch={threads}; resource.r.capacity={units}; worker.w.steps=[{steps}]"
            ))
        };
        let too_few = threads * (each - 1);
        with_pool(too_few)
            .gives(&format!("deadlocked == {threads}; completed == 0"))
            .warns(&format!("deadlock: {threads} slots wait for ever"))
            .warns("for resource.r");
        with_pool(too_few + 1)
            .gives(&format!("deadlocked == 0; completed == {threads}"))
            .never_warns("deadlock");
    }
}

#[test]
fn locks_taken_in_opposite_orders_deadlock_unless_a_wait_times_out() {
    let crossed = case(
        r#"
        duration = "1m"
        source.s = { every = "1h", batch = 2, send = ["a", "b"] }
        resource = { x.capacity = 1, y.capacity = 1 }
        worker.a.steps = [{ acquire = "x" }, { work = "1s" }, { name = "then", acquire = "y" }]
        worker.b.steps = [{ acquire = "y" }, { work = "1s" }, { acquire = "x" }]
        "#,
    );
    crossed.gives("deadlocked == 2; pending == 2");
    let patient = crossed.set("worker.a.steps.then.timeout=5s");
    patient.gives("deadlocked == 0; deadlocked[..3s] == 0; failed == 1; latency.max == 6s");
}

#[test]
fn waiting_behind_a_slow_holder_is_no_deadlock() {
    pool().set("duration=5s").gives("resource.r.waiting == 3; deadlocked == 0");
}

#[test]
fn a_bucket_holds_one_seconds_tokens_by_default_and_can_be_kept_by_key() {
    let limited = pool()
        .and("source.other = { like = 's', keys.from = 1 }")
        .set("resource.r.capacity=none; resource.r.rate=3/s; worker.w.steps.get.timeout=0s");
    limited.gives("completed == 3");
    limited.set("resource.r.by=key").gives("source.s.completed == 3; source.other.completed == 3");
}

#[test]
fn those_who_wait_for_tokens_take_a_new_rate() {
    // Half a token has come by 2 s. The next three are there at 2.5, 3.5 and 4.5 s.
    pool()
        .and("rule.r = { at = '2s', set.resource.r.rate = '1/s' }")
        .set("resource.r.rate=15/min")
        .gives("latency.p50 == 13.5s; latency.max == 15.5s");
}

#[test]
fn a_change_of_capacity_adds_no_tokens() {
    // A hundred items ask at 0 s and at 50 s, and a token comes every ten seconds.
    let bursts = case(
        r#"
        duration = "100s"
        source.s = { every = "50s", batch = 100, send = "w" }
        resource.b = { rate = "0.1/s", capacity = 100 }
        worker.w.steps = [{ acquire = "b", timeout = "0s" }]
        "#,
    );
    bursts.gives("completed == 100 + 5");
    // It holds one token at 30 s, and gains two more.
    let squeezed = bursts.and("fault.f = { at = '10s', for = '20s', set.resource.b.capacity = 1 }");
    squeezed.gives("completed == 100 + 3");
    squeezed.set("source.s.start=50s").gives("completed == 3");
}

//! The load table of `sim check`, against figures worked out by hand.

use crate::support::{Case, case};

/// Ten calls a second, to one slot that calls a server with slots to spare.
fn front() -> Case {
    case(
        r#"
        duration = "1h"
        source.s = { rate = "10/s", call = "front" }
        worker.front.steps = [{ name = "ask", call = "back" }]
        worker.back = { concurrency = 100, steps = [{ name = "job", work = { exponential = "10ms" } }] }
        "#,
    )
}

/// Each row is a stage, what it is offered and its capacity, to within 1%.
#[track_caller]
fn loads(case: &Case, rows: &[(&str, f64, f64)]) {
    let loads = case.read().unwrap().variants()[0].loads();
    for &(path, offered, capacity) in rows {
        let load = loads.iter().find(|it| it.path == path).unwrap_or_else(|| panic!("{loads:?}"));
        let is_near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.01;
        assert!(is_near(load.mean, offered) && is_near(load.capacity, capacity), "{load:?}");
    }
}

#[test]
fn each_operation_takes_its_own_steps() {
    let shop = front()
        .and("source.t = { rate = '5/s', scale = 2, call = 'front/buy' }")
        .and("worker.front.operation.buy.steps = [{ work = '20ms' }, { call = 'front/tax' }]")
        .and("worker.front.operation.tax.steps = [{ work = '5ms' }]");
    // Ten each of 10, 25 and 5 ms. Calling another of its own operations is no cycle.
    loads(&shop, &[("worker.front", 30.0, 30.0 / 0.4), ("worker.back", 10.0, 10_000.0)]);
}

#[test]
fn parallel_calls_take_as_long_as_the_slowest() {
    let pair = "worker.front.steps=[{ call = 'back' }, { call = 'back', parallel = true }]";
    loads(&front().set(pair), &[("worker.front", 10.0, 1.0 / 0.015)]);
    let five = front().set("worker.front.steps.ask.fanout=5");
    loads(&five, &[("worker.front", 10.0, 20.0), ("worker.back", 50.0, 10_000.0)]);
    let together = five.set("worker.front.steps.ask.at_once=all");
    let harmonic = 1.0 / 5.0 + 1.0 / 4.0 + 1.0 / 3.0 + 1.0 / 2.0 + 1.0;
    loads(&together, &[("worker.front", 10.0, 100.0 / harmonic)]);
    let quorum = "worker.front.steps.ask.quorum=2";
    loads(&together.set(quorum), &[("worker.front", 10.0, 100.0 / 0.45)]);
    loads(&five.set(quorum), &[("worker.front", 10.0, 50.0), ("worker.back", 20.0, 10_000.0)]);
    // Three end 5 ms apart, and the last two take 15 ms.
    loads(&five.set("worker.front.steps.ask.at_once=2"), &[("worker.front", 10.0, 1.0 / 0.03)]);
}

#[test]
fn a_hedge_adds_load_and_cuts_the_tail() {
    let hedged = front()
        .set("worker.back.steps.job.work={ weighted = [['10ms', 9], ['1s', 1]] }")
        .set("worker.front.steps.ask.hedge=20ms");
    let answer = 0.9 * 0.01 + 0.09 * 0.03 + 0.01 * 1.0;
    loads(&hedged, &[("worker.front", 10.0, 1.0 / answer), ("worker.back", 11.0, 100.0 / 0.109)]);
}

#[test]
fn cores_are_a_stage_of_their_own() {
    let computing = front()
        .and("host.h.cores = 4")
        .set("worker.back.steps=[{ cpu = '30ms' }]; worker.back.host=h; worker.back.replicas=3")
        .set("worker.back.cpu={ cores = 2, limit = '500m' }");
    loads(&computing, &[("worker.back (cores)", 0.3, 1.5), ("host.h (cores)", 0.3, 4.0)]);
    loads(&computing.set("worker.back.autoscale.max=8"), &[("worker.back (cores)", 0.3, 4.0)]);
}

#[test]
fn a_resource_counts_amounts_attempts_and_replicas() {
    let pooled = front().and("resource.r.capacity = 2").set("worker.front.steps.ask.pool=r");
    loads(&pooled, &[("resource.r", 10.0, 200.0)]);
    let each = pooled.set("resource.r.by=replica; worker.front.replicas=3");
    loads(&each, &[("resource.r (front)", 10.0, 600.0)]);
    let tokens = front()
        .and("resource.r.rate = '6000/s'")
        .set("source.s.size=2KB; worker.front.steps=[{ acquire = 'r', amount = '250/KB' }]");
    loads(&tokens, &[("resource.r", 5000.0, 6000.0)]);
}

#[test]
fn batches_pollers_throttles_and_several_queues() {
    let jobs = case(
        r#"
        duration = "1h"
        source.s = { rate = "10/s", size = "1KB", send = "a" }
        source.t = { rate = "30/s", size = "1KB", send = "b" }
        queue = { a.throttle.count = 20, b = {} }
        worker.db.steps = [{ work = "50ms" }]
        [worker.w]
        consume = ["a", "b"]
        replicas = 8
        batch = { count = 10, mode = "partial" }
        steps = [{ work = "1ms" }, { work = "4ms/KB", once = true }, { call = "db", once = true }]
        "#,
    );
    // Each item takes 1 ms, 4 ms and a tenth of the call.
    loads(&jobs, &[("worker.w", 40.0, 800.0), ("worker.db", 4.0, 20.0)]);
    loads(&jobs, &[("queue.a (throttle)", 10.0, 20.0)]);
    loads(&jobs.set("worker.w.pollers.start=2"), &[("worker.w", 40.0, 200.0)]);
}

#[test]
fn a_cpu_limit_with_no_cpu_step_is_warned_of() {
    front().set("worker.back.cpu.limit=1").warns("`cpu.limit` of worker.back limits nothing");
    front().set("worker.back.preset=nodejs").never_warns("cpu");
    front().and("host.h.cores = 1").set("worker.back.host=h").warns("`cores` of host.h");
    front().set("worker.back.cpu.limit=1; worker.back.steps=[{ cpu = '1ms' }]").never_warns("cpu");
}

/// Of ten keys with a skew of 2, the first has 1 / (1 + 1/4 + ... + 1/100) of the items.
#[test]
fn the_most_common_key_loads_its_lock_partition_or_replica() {
    let hot = 10.0 * 0.6453;
    let skewed = front().set("source.s.keys={ count = 10, skew = 2 }");
    let locked = skewed
        .and("resource.lock = { capacity = 1, by = 'key' }")
        .set("worker.back.steps=[{ acquire = 'lock' }, { work = '50ms' }]");
    loads(&locked, &[("resource.lock (busiest key)", hot, 20.0)]);
    let limited = locked.set("resource.lock.rate=3/s");
    loads(&limited, &[("resource.lock (busiest key)", hot, 3.0)]);
    let balanced = skewed.set("worker.back.replicas=5").set("worker.back.balance=key");
    loads(&balanced, &[("worker.back (busiest replica)", hot + (10.0 - hot) / 5.0, 10_000.0)]);
    let ordered = skewed.and("queue.back.partitions = 4");
    let row = "queue.back (busiest partition)";
    loads(&ordered, &[(row, hot + (10.0 - hot) / 4.0, 100.0)]);
    // The weights of a million keys with a skew of 1 add up to ln(1,000,000) + 0.577.
    let many = ordered.set("source.s.keys={ count = 1000000, skew = 1 }");
    loads(&many.set("queue.back.partitions=unlimited"), &[(row, 10.0 / 14.393, 100.0)]);
    let apart = "source.t = { rate = '8/s', keys = { from = 50, count = 1 }, call = 'back' }";
    loads(&ordered.and(apart), &[(row, 8.0 + 10.0 / 4.0, 100.0)]);
}

#[test]
fn items_with_no_key_share_a_partition_unless_something_spreads_them() {
    let ordered = front().and("queue.back.partitions = 4");
    loads(&ordered, &[("queue.back (busiest partition)", 10.0, 100.0)]);
    for spread in
        ["queue.back.group=eager", "source.s.keys=1000", "worker.front.steps.ask.keys=1000"]
    {
        let loads = ordered.set(spread).read().unwrap().variants()[0].loads();
        assert!(loads.iter().all(|it| !it.path.contains("busiest")), "{loads:?}");
    }
}

#[test]
fn a_surge_that_a_fault_makes_is_the_peak() {
    let surged = front().and("fault.f = { at = '10m', for = '6m', set.source.s.scale = 3 }");
    let load = &surged.read().unwrap().variants()[0].loads()[0];
    assert_eq!((load.mean, load.peak), (12.0, 30.0));
}

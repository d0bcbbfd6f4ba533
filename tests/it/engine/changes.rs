//! A change during a run means what the key table says, and leaves the past alone.

use super::{line, one_job, steady};
use crate::support::{Case, case};

/// Asserts conditions on the mitigation `m`.
#[track_caller]
fn mitigated(case: &Case, mitigation: &str, conditions: &[&str]) {
    let more = format!("mitigation.m = {{ {mitigation} }}\nexpect.m = {conditions:?}");
    case.and(&more).run().assert_held();
}

#[test]
fn a_worker_is_no_consumer_until_it_is_added() {
    // Were its prefetch to count from the start, the second item would block the third in one.
    let keyed = case(
        "duration = '100s'
        source.a = { every = '1s', count = 2, send = 'q' }
        source.b = { every = '1h', start = '2s', keys.from = 1, send = 'q' }
        queue.q.partitions = 'unlimited'
        worker.w = { consume = 'q', concurrency = 2, steps = [{ work = '10s' }] }",
    );
    let late = "at = '99s', add.worker.x = { consume = 'q', prefetch = 2 }";
    mitigated(&keyed, late, &["source.b.latency.max == 10s"]);
}

#[test]
fn what_a_late_part_starts_with_dates_from_when_it_is_added() {
    let short = steady().set("duration=100s");
    let webhook = "at = '50s', set.source.s.send = 'k', \
        add.webhook.k = { call = 'q', subscribed = 1, expiry = '40s' }";
    mitigated(&short, webhook, &["lost == 10", "webhook.k.subscriptions[..50s] == 0"]);
    let table = "at = '50s', add.table.t = { warm = true, ttl = '40s' }, \
        add.worker.w.steps.look = { read = 't', before = 'job' }";
    mitigated(&short, table, &["table.t.hits == 40", "table.t.misses == 10"]);
    let queue = "at = '50s', set.source.s.send = 'x', add.queue.x.idle_expiry = '40s'";
    mitigated(&short, queue, &["queue.x.sends == 40"]);
    let host = "at = '50s', add.host.h.base_memory = '1MB'";
    mitigated(&short, host, &["host.h.memory.max[..50s] == 0B", "host.h.memory == 1MB"]);
}

#[test]
fn a_late_rule_keeps_to_the_clock_of_the_run() {
    let rule = "at = '150s', add.rule.r = { every = '100s', set.worker.w.replicas = 2 }";
    mitigated(&steady(), rule, &["rule.r.first == 200s", "rule.r.fired == 8"]);
}

#[test]
fn empty_polls_stay_with_the_queue_that_was_polled() {
    let idle = case(
        "duration = '100s'
        queue = { a = {}, b = {} }
        worker.w = { consume = 'a', poll = '1s' }
        rule.r = { at = '90s', set.worker.w.consume = 'b' }",
    );
    idle.gives("queue.a.empty_polls == 90; queue.b.empty_polls == 10");
}

#[test]
fn new_partitions_are_held_by_the_items_in_progress() {
    let wide = line().set("source.s.count=2; worker.w.concurrency=4");
    let late = |at: &str| format!("rule.r = {{ at = '{at}', set.queue.q.partitions = 1 }}");
    wide.and(&late("500ms")).gives("latency.max == 19s");
    // The third item is prefetched, and starts once both runs have ended, at 11 s.
    let prefetching = line().set("source.s.count=3; worker.w.concurrency=2; worker.w.prefetch=3");
    prefetching.and(&late("5s")).gives("latency.max == 19s");
}

#[test]
fn a_queue_is_as_durable_as_it_was_when_it_died() {
    let failing = line()
        .set("worker.w.steps=[{work='2s'},{fail='error',if='not redelivered'}]")
        .and("fault.k = { at = '500ms', for = '100ms', kill = 'queue.q' }");
    let later = |to: bool| format!("rule.r = {{ at = '700ms', set.queue.q.durable = {to} }}");
    failing.and(&later(false)).gives("completed == 5");
    failing.set("queue.q.durable=false").and(&later(true)).gives("lost.crash == 1; completed == 4");
}

#[test]
fn a_lease_keeps_the_terms_on_which_it_was_granted() {
    let leased = one_job().set("queue.q.lease=6s; worker.w.concurrency=2");
    let renewed = leased.and("rule.r = { at = '5s', set.queue.q.renew = '1s' }");
    renewed.gives("queue.q.leases_expired == 1");
    let unleased = leased.and("rule.r = { at = '5s', set.queue.q.lease = 'none' }");
    unleased.gives("queue.q.leases_expired == 1; duplicates == 1; completed == 1");
}

#[test]
fn utilization_counts_the_slots_that_there_were() {
    let saturated = steady().set("duration=100s; worker.w.steps.job.work=1s");
    let starting = saturated
        .set("worker.w.startup=[{name='boot',work='0s'}]")
        .and("rule.r = { at = '50s', set.worker.w = { replicas = 2, startup.boot.work = '1h' } }");
    starting.gives("worker.w.utilization == 100%; worker.w.replica_time == 150s");
    let unlimited = "rule.r = { at = '50s', for = '10s', set.worker.w.concurrency = 'unlimited' }";
    saturated.and(unlimited).gives("worker.w.utilization == 100%");
}

#[test]
fn a_caller_hears_of_a_crash_if_its_call_cannot_be_delivered_again() {
    let chain = case(
        "duration = '1m'
        source.u = { every = '1s', call = 'api' }
        worker.api.steps = [{ call = 'db' }]
        queue.db.max_deliveries = 1
        worker.db = { restart = '100ms', steps = [{ work = '500ms' }] }
        fault.crash = { at = '1200ms', kill = 'worker.db' }",
    );
    chain.gives("failed == 1; completed == 59; worker.api.errors.crash == 1");
    chain.set("queue.db.lease=10s").gives("failed == 1; latency.max == 500ms");
    chain.set("queue.db.max_deliveries=2").gives("completed == 60");
}

#[test]
fn an_estimate_of_traffic_waits_for_a_delay() {
    let spike = "fault.f = { at = '0s', delay = '990s', set.source.s.every = '10ms' }";
    let scenario = steady().and(spike).read().unwrap();
    assert_eq!(scenario.variants()[0].estimated_items().round(), 990.0 + 1000.0);
}

#[test]
fn a_run_records_the_values_in_force() {
    use incident_sim::units::{Span, Time, WorkerId};
    let scaler = "rule.r = { at = '10s', for = '5s', set.worker.w.replicas = '= offered / 2' }";
    let scenario = steady().and(scaler).read().unwrap();
    let plan = &scenario.variants()[0].plan;
    let history = incident_sim::engine::run(plan, 1, &Default::default()).history;
    let replicas =
        |at| history.plan_at(plan, Time::ZERO + Span::seconds(at)).workers[WorkerId(0)].replicas;
    assert_eq!([9, 10, 14, 15].map(replicas), [1, 5, 5, 1]);
}

//! What becomes of an item whose run fails, or whose replica dies.

use super::{line, one_job};
use crate::support::Case;
use crate::support::case;

/// Each run fails after a second, and there are three deliveries.
fn failing() -> Case {
    one_job()
        .set("worker.w.steps=[{ work = '1s' }, { name = 'end', fail = 'bad' }]")
        .set("queue.q.max_deliveries=3")
}

/// The replica is killed at 4 s, and is back at 5 s.
fn killed(case: Case) -> Case {
    case.and("fault.f = { at = '4s', kill = 'worker.w', replicas = 1 }")
}

#[test]
fn a_failed_item_is_redelivered_until_it_is_dead_lettered() {
    failing().gives(
        "dead_lettered == 1; dead_lettered[3s..3001ms] == 1; failed == 0; queue.q.acks == 0
         queue.q.deliveries == 3; queue.q.redeliveries == 2; queue.q.dead_lettered == 1
         worker.w.errors == 3; worker.w.errors.bad == 3; worker.w.finished == 0",
    );
}

#[test]
fn redelivery_waits_for_its_backoff() {
    // Runs at 0, 6 and 12 s; with the factor, at 0, 6 and 17 s.
    let waiting = failing().set("queue.q.redeliver=5s");
    waiting.gives("dead_lettered[13s..13001ms] == 1; queue.q.in_flight[..3s] == 1");
    waiting.set("queue.q.redeliver.factor=2").gives("dead_lettered[18s..18001ms] == 1");
    let listed = failing().set("queue.q.redeliver=['2s', '20s']");
    listed.gives("worker.w.runs[3s..4s] == 1; worker.w.runs[24s..25s] == 1");
}

#[test]
fn a_failed_item_can_wait_out_its_lease() {
    let leased = failing().set("queue.q.lease=10s");
    leased.gives("worker.w.runs[..3s] == 3");
    leased
        .set("queue.q.redeliver=lease")
        .gives("worker.w.runs[10s..11s] == 1; worker.w.runs[20s..21s] == 1; dead_lettered == 1");
}

#[test]
fn an_error_that_cannot_be_redelivered_fails_the_item() {
    let failed = "failed == 1; dead_lettered == 0; queue.q.deliveries == 1";
    failing().set("queue.q.ack=before").gives(failed);
    failing().set("worker.w.steps.end.final=true").gives(failed);
}

#[test]
fn a_step_can_tell_a_redelivery() {
    let once = failing().set("worker.w.steps.end.if=not redelivered");
    once.gives("completed == 1; duplicates == 0; latency.max == 2s");
}

#[test]
fn a_discarded_item_is_lost() {
    failing().set("queue.q.dead_letter=discard").gives("lost.discarded == 1; dead_lettered == 0");
}

#[test]
fn a_dead_letter_stays_parked_unless_its_queue_redrives() {
    let parked = failing().and("queue.dlq = {}").set("queue.q.dead_letter=dlq");
    parked.gives("dead_lettered == 1; pending == 0; queue.dlq.depth == 1");
    parked.set("queue.dlq.capacity=0").gives("lost.overflow == 1; dead_lettered == 0");
    let read = parked.and("worker.reader = { consume = 'dlq', steps = [{ work = '2s' }] }");
    read.gives("dead_lettered == 1; worker.reader.finished == 1");
    read.set("queue.dlq.redrive=true").gives("completed == 1; latency.max == 5s");
}

#[test]
fn a_dead_replicas_item_starts_again_after_the_restart() {
    killed(one_job()).gives("latency.max == 15s; worker.w.runs == 2; duplicates == 0");
}

#[test]
fn an_item_acknowledged_before_its_run_dies_with_the_replica() {
    killed(one_job()).set("queue.q.ack=before").gives("lost.crash == 1; worker.w.runs == 1");
}

#[test]
fn with_a_lease_a_dead_replicas_item_waits_for_it() {
    let leased = killed(one_job()).set("queue.q.lease=20s");
    leased.gives("latency.max == 30s; queue.q.leases_expired == 1");
    leased.set("queue.q.on_crash=requeue").gives("latency.max == 15s");
}

#[test]
fn same_replica_keeps_the_item_from_an_idle_neighbour() {
    let pair = killed(one_job()).set("worker.w.replicas=2");
    pair.gives("latency.max == 14s");
    pair.set("queue.q.on_crash=same-replica").gives("latency.max == 15s");
}

#[test]
fn a_crash_uses_up_a_delivery_unless_told_not_to() {
    let once = killed(one_job()).set("queue.q.max_deliveries=1");
    once.gives("dead_lettered[4s..4001ms] == 1");
    once.set("queue.q.count_crashes=false").gives("completed == 1");
}

#[test]
fn crashes_can_have_a_limit_of_their_own() {
    one_job()
        .set("worker.w.steps=[{ work = '1s' }, { crash = true }]; queue.q.max_deliveries=1")
        .set("queue.q.count_crashes=false; queue.q.max_crashes=3")
        .gives("worker.w.kills == 3; dead_lettered == 1");
}

#[test]
fn a_queue_can_lose_what_was_running_and_take_back_the_prefetch() {
    let losing = killed(line()).set("queue.q.on_crash=lose; worker.w.prefetch=3");
    losing.gives("lost.crash == 1; completed == 4; queue.q.redeliveries == 2");
}

#[test]
fn prefetched_items_return_to_the_front_in_order() {
    let ordered = "worker.w.steps=[{ work = '10s' }, { done = true, ordered = true }]";
    let prefetching = killed(line()).set(ordered).set("worker.w.prefetch=3");
    prefetching.gives("queue.q.redeliveries == 3; out_of_order == 0; latency.max == 51s");
    // A prefetch is a delivery, so the two that never ran are dead-lettered as well.
    prefetching.set("queue.q.max_deliveries=1").gives("dead_lettered == 3; completed == 2");
}

#[test]
fn a_returned_item_keeps_its_ttl_deadline() {
    killed(one_job()).set("queue.q.ttl=4500ms").gives("lost.expiry[4500ms..4501ms] == 1");
    killed(one_job()).set("queue.q.ttl=3s").gives("lost.expiry[4s..4001ms] == 1");
}

#[test]
fn an_item_delivered_seventy_thousand_times_is_always_a_redelivery() {
    let steps = "worker.w.steps=[{ name = 'new', work = '0s', if = 'not redelivered' }, \
                 { work = '1ms' }, { fail = 'bad' }]";
    one_job().set(steps).set("duration=70s").gives(
        "queue.q.deliveries == 70000; queue.q.redeliveries == 69999; worker.w.steps.new.runs == 1",
    );
}

#[test]
fn a_plain_wait_replaces_a_growing_backoff() {
    let failing = case(
        "duration = '100s'
        source.s = { every = '1h', send = 'q' }
        queue.q.redeliver = { backoff = '1s', factor = 2 }
        worker.q.steps = [{ fail = '500' }]",
    );
    failing.set("queue.q.redeliver=10s").gives("queue.q.deliveries == 10");
    // At 0, 10, 30 and 70 seconds.
    failing.set("queue.q.redeliver.backoff=10s").gives("queue.q.deliveries == 4");
    failing
        .and("rule.r = { at = '0s', set.queue.q.redeliver = '10s' }")
        .gives("queue.q.deliveries == 10");
}

#[test]
fn a_last_delivery_that_fails_after_the_ttl_is_dead_lettered() {
    let failing =
        one_job().set("queue.q.ttl=5s; worker.w.steps=[{ work = '10s' }, { fail = 'x' }]");
    failing.set("queue.q.max_deliveries=1").gives("dead_lettered == 1");
    failing.set("queue.q.max_deliveries=2").gives("lost.expiry == 1");
}

#[test]
fn a_dead_letter_passes_an_alarm_and_an_outage_that_its_queue_survives() {
    // Its one delivery fails at 10 s.
    let failing = one_job()
        .and("queue.dead.host = 'h'\nhost.h = { memory = '1MB', at_limit = 'block' }")
        .set("queue.q.max_deliveries=1; queue.q.dead_letter=dead")
        .set("worker.w.steps=[{ work = '10s' }, { fail = 'x' }]");
    failing.set("host.h.base_memory=1MB").gives("dead_lettered == 1; queue.dead.depth == 1");
    let down = failing.and("fault.f = { at = '5s', for = '10s', kill = 'host.h' }");
    down.gives("dead_lettered == 1; queue.dead.depth == 1");
    down.set("queue.dead.durable=false").gives("lost.refused == 1");
}

//! What a queue does with the items that wait in it.

use super::line;

#[test]
fn items_are_served_in_order() {
    // They wait 0, 9, 18, 27 and 36 s: 90 s in a run of 60.
    line().gives(
        "completed == 5; latency.mean == 28s; latency.p50 == 28s; latency.max == 46s
         queue.q.sends == 5; queue.q.deliveries == 5; queue.q.acks == 5
         queue.q.depth.max == 4; queue.q.depth.mean == 1.5; queue.q.age[..9s] == 8s",
    );
}

#[test]
fn lifo_serves_the_newest_first() {
    // Latencies of 10, 16, 27, 38 and 49 s.
    line().set("queue.q.order=lifo").gives("latency.p50 == 27s; latency.max == 49s");
}

#[test]
fn a_higher_priority_goes_first_and_interrupts_nothing() {
    let urgent = line().and("source.u = { every = '1h', start = '5s', priority = 1, send = 'q' }");
    urgent.set("duration=2m").gives("source.u.latency.max == 55s");
    urgent
        .set("duration=2m; queue.q.order=priority")
        .gives("source.u.latency.max == 15s; source.s.latency.max == 56s");
}

#[test]
fn a_full_queue_rejects_and_counts_only_what_waits() {
    line()
        .set("queue.q.capacity=2")
        .gives("completed == 3; failed == 2; lost == 0; queue.q.rejected == 2; latency.max == 28s");
}

#[test]
fn a_queue_with_no_room_still_hands_over_to_a_free_slot() {
    line().set("queue.q.capacity=0").gives("completed == 1; failed == 4; queue.q.depth.max == 0");
}

#[test]
fn drop_oldest_loses_what_it_had_accepted() {
    // The items of 3 and 4 s survive, and finish at 20 and 30 s.
    line().set("queue.q.capacity=2; queue.q.overflow=drop-oldest").gives(
        "completed == 3; failed == 0; lost.overflow == 2; latency.max == 26s
         queue.q.dropped == 2; queue.q.lost == 2; queue.q.depth.max == 2",
    );
}

#[test]
fn a_blocking_queue_holds_its_senders_in_order() {
    let blocking = line().set("queue.q.capacity=2; queue.q.overflow=block");
    blocking.gives(
        "completed == 5; latency.max == 46s; queue.q.depth.max == 2; queue.q.rejected == 0
         queue.q.sends[10s..11s] == 1; queue.q.sends[20s..21s] == 1",
    );
    blocking.set("source.s.timeout=5s").gives("completed == 3; failed[8s..10s] == 2");
}

#[test]
fn a_byte_cap_counts_the_sizes_of_what_waits() {
    let capped = line().set("source.s.size=1MB; queue.q.max_bytes=2.5MB");
    capped.gives("failed == 2; queue.q.bytes[..5s] == 2MB; queue.q.bytes == 0B");
    capped.set("queue.q.overflow=drop-oldest").gives("lost.overflow == 2");
}

#[test]
fn a_ttl_drops_each_waiting_item_at_its_own_time() {
    // The item of 1 s is taken at 10 s, and outlives its TTL in the slot.
    line().set("queue.q.ttl=15s").gives(
        "completed == 2; lost.expiry == 3; queue.q.expired == 3
         lost[..17s] == 0; lost[17s..18s] == 1; lost[19s..20s] == 1",
    );
}

#[test]
fn a_new_ttl_applies_to_what_already_waits() {
    let late = line().and("rule.r = { at = '8s', set.queue.q.ttl = '5500ms' }");
    late.gives("lost[8s..8001ms] == 2; lost == 4");
}

#[test]
fn shedding_drops_calls_that_cannot_be_answered_in_time() {
    // At 20 s the last three have 7, 8 and 9 s left.
    let calls = line().set("source.s.call=q; source.s.timeout=25s");
    calls.gives("failed == 3; worker.w.wasted == 3");
    let shedding = calls.set("queue.q.min_remaining=10s");
    shedding.gives("failed == 3; worker.w.wasted == 0; queue.q.expired[20s..21s] == 3");
}

#[test]
fn a_backlog_is_there_at_the_start() {
    let backlog = line().set("source.s.enabled=false; queue.q.backlog.count=3");
    backlog.gives("offered == 3; completed == 3; latency.max == 30s");
}

#[test]
fn an_idle_queue_is_deleted_however_much_is_sent_to_it() {
    let expiring = line().set("queue.q.idle_expiry=2500ms");
    expiring.gives("completed == 5");
    expiring.set("worker.w.replicas=0").gives("lost.expiry == 3; failed == 2; queue.q.depth == 0");
}

#[test]
fn a_disabled_queue_refuses_and_can_still_be_drained() {
    let closing = line().and("rule.r = { at = '2500ms', set.queue.q.enabled = false }");
    closing.gives("completed == 3; failed == 2");
}

#[test]
fn no_item_waits_for_an_optional_queue_or_is_lost_with_it() {
    line().set("queue.q.optional=true; queue.q.ttl=15s").gives(
        "completed == 5; lost == 0; latency.max == 0s; queue.q.expired == 3; worker.w.runs == 2",
    );
}

#[test]
fn a_growing_backlog_is_a_warning() {
    line().never_warns("still growing");
    line().set("source.s.count=unlimited").warns("queue.q was still growing");
}

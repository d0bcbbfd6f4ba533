//! A broker's limits, its dead letters, its memory and its bill.

use super::{line, one_job, service, steady};
use crate::support::case;

#[test]
fn a_queue_refuses_what_is_too_large_or_too_fast() {
    line()
        .set("source.s.size=2MB; queue.q.max_size=1MB")
        .gives("failed == 5; queue.q.rejected == 5");
    // The item at time zero is exempt.
    steady().set("queue.q.throttle={ count = 3, window = '10s' }").gives("completed == 301");
}

#[test]
fn a_queue_gives_nothing_out_past_its_limit_in_flight() {
    line()
        .set("worker.w.concurrency=9; queue.q.max_in_flight=2")
        .gives("completed == 5; latency.max == 26s");
}

#[test]
fn a_direct_call_neither_waits_nor_comes_again() {
    let direct = service().and("queue.w = { direct_calls = true, code = '429' }");
    direct.set("source.s.count=12").gives("completed == 2; failed == 10");
    direct
        .and("fault.f = { at = '1s', kill = 'worker.w' }")
        .gives("failed == 1; worker.w.runs == 1");
    direct.set("source.s.count=3; source.s.send=w").gives("completed == 3");
}

#[test]
fn what_is_dropped_can_be_dead_lettered() {
    let saving = line()
        .and("queue.dead = {}")
        .set("queue.q={ dead_letter = 'dead', on_drop = 'dead-letter' }");
    saving
        .set("queue.q.ttl=12s")
        .gives("completed == 2; dead_lettered == 3; queue.dead.depth == 3");
    let full = saving.set("queue.q={ capacity = 1, overflow = 'drop-oldest' }");
    full.gives("completed == 2; dead_lettered == 3");
    full.set("queue.q.dead_letter=none").gives("lost.overflow == 3");
    full.set("queue.dead={ capacity = 1, overflow = 'drop-oldest', dead_letter = 'q', on_drop = 'dead-letter' }")
        .gives("offered == 5; lost > 0");
}

#[test]
fn an_item_is_lost_with_its_dead_letter() {
    let expiring = one_job()
        .and("queue.dead.ttl = '30s'")
        .set("queue.q={ max_deliveries = 1, dead_letter = 'dead' }; worker.w.steps=[{ work = '10s' }, { fail = '500' }]");
    expiring.gives("dead_lettered[..39s] == 1; lost.expiry == 1; dead_lettered == 0");
    expiring.set("queue.dead.keeps_age=true").gives("lost[..29s] == 0; lost[..31s] == 1");
    expiring.set("queue.dead.optional=true").gives("dead_lettered == 1");
}

#[test]
fn only_resident_bodies_take_the_memory_of_their_host() {
    line()
        .and("host.h.memory = '1GB'")
        .set("source.s.size=1MB; queue.q={ host = 'h', resident = 2, overhead = '1KB' }")
        .gives("host.h.memory.max == 2005KB; host.h.memory == 0");
}

#[test]
fn the_lowest_priority_can_go_first() {
    line()
        .and("source.urgent = { every = '1m', start = '5s', send = 'q' }")
        .set("source.s.priority=7; queue.q={ order = 'priority', priority_first = 'lowest' }")
        .gives("source.urgent.latency.max == 15s");
}

#[test]
fn requests_count_by_size_and_are_shared_by_a_batch() {
    line().gives("queue.q.requests == 15");
    let sized = line().set("source.s.size=100KB; queue.q.request={ size = '64KB', items = 4 }");
    sized.gives("queue.q.requests == 5 * (2 + 2 + 1)");
    // Receives of 400 KB and 100 KB, and two deletes.
    sized
        .set("source.s.batch=5; worker.w.batch={ count = 5, mode = 'partial' }")
        .gives("queue.q.requests == 5 * 2 + 7 + 2 + 2");
}

#[test]
fn a_provider_caps_its_events_and_gives_up_on_an_endpoint() {
    let provider = case(
        r#"
        duration = "100s"
        source.s = { every = "1s", send = "p" }
        webhook.p = { subscribed = "unlimited", call = "api" }
        worker.api.steps = [{ name = "bug", fail = "500", enabled = false }]
        "#,
    );
    provider
        .set("webhook.p.throttle={ count = 10, window = '50s' }")
        .gives("completed == 20; lost.webhook == 80");
    let failing = provider.set("worker.api.steps.bug.enabled=true");
    failing.set("webhook.p.disable.failed=3").gives("webhook.p.deliveries == 3");
    let watched = failing.set("webhook.p.disable={ errors = '50%', window = '20s' }");
    watched.set("webhook.p.disable.min_events=15").gives("webhook.p.disabled == 1");
    watched.set("webhook.p.disable.min_events=25").gives("webhook.p.disabled == 0");
}

#[test]
fn priorities_within_one_step_go_by_age() {
    let steps = case(
        "duration = '1m'
        source.first = { every = '1h', send = 'q' }
        source.two = { every = '1h', start = '100ms', send = 'q', priority = 2 }
        source.three = { every = '1h', start = '100ms', send = 'q', priority = 3 }
        source.zero = { every = '1h', start = '200ms', send = 'q' }
        queue.q = { order = 'priority', priority_first = 'lowest', priority_step = 3 }
        worker.w = { consume = 'q', steps = [{ work = '1s' }] }",
    );
    steps.gives("source.two.latency.max == 1.9s; source.zero.latency.max == 2.8s; source.three.latency.max == 3.9s");
    steps.set("queue.q.priority_step=1").gives("source.zero.latency.max == 1.8s");
}

#[test]
fn a_queue_ignores_a_rerun_s_send_for_as_long_as_it_dedupes() {
    // The sender sends at 0, 2, 4, 6 and 8 s.
    let reruns = case(
        "duration = '1m'
        queue.jobs = { backlog = 1, redeliver = '2s', max_deliveries = 5 }
        worker.sender = { consume = 'jobs', steps = [{ send = 'q' }, { fail = 'error' }] }
        queue.q.dedupe = '5s'
        worker.w = { consume = 'q', steps = [{ work = '1s' }] }",
    );
    reruns.gives("worker.w.runs == 2; worker.w.runs[6s..7s] == 1; duplicates == 1");
    reruns.set("queue.q.dedupe=none").gives("worker.w.runs == 5");
}

#[test]
fn a_message_that_finds_every_consumer_busy_backs_off_and_is_passed() {
    // Its waits end by 1, 3 and 7 s, and no sooner than 0.5, 1.25, 2.4 and 4.1 s.
    let busy = case(
        "duration = '1m'
        source.burst = { every = '1h', batch = 2, send = 'q' }
        queue.q.busy = { backoff = '1s', cap = '1m' }
        worker.w = { consume = 'q', steps = [{ work = '400ms' }] }",
    );
    busy.gives("latency.max > 900ms; latency.max <= 1.4s; queue.q.depth[..450ms] == 1");
    busy.and("source.later = { every = '1h', start = '450ms', send = 'q' }")
        .gives("source.later.latency.max == 400ms");
    busy.set("queue.q.ttl=450ms").gives("lost.expiry == 1");
    busy.and("fault.f = { at = '450ms', purge = 'queue.q' }").gives("lost.purge == 1");
    // With waits of 0.5 to 1 s, one slot that is busy for 30 s is found free within a second.
    let capped = busy.set("queue.q.busy.cap=1s; worker.w.steps=[{work='20s'}]");
    capped.gives("latency.max > 40s; latency.max <= 41s");
}

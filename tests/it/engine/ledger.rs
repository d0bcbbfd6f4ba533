//! Each item ends in one state, however many stages and copies it has.

use super::line;
use crate::support::{Case, case};

/// One item, which `first` sends on to `a` and `b` before it works for 4 s.
fn forked() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1h", send = "first" }
        queue = { first = {}, a = {}, b = {} }
        worker.first.steps = [{ send = "a" }, { send = "b" }, { name = "job", work = "4s" }]
        worker.a.steps = [{ name = "job", work = "1s" }]
        worker.b.steps = [{ name = "job", work = "10s" }]
        "#,
    )
}

#[test]
fn what_is_left_at_the_end_is_pending() {
    line().set("duration=25s").gives(
        "completed == 2; pending == 3; pending.oldest == 23s; throughput == 2 / 25s
         queue.q.depth == 2; queue.q.in_flight == 1",
    );
    line().lacks("pending.oldest");
    line().set("duration=10s").gives("pending == 5").lacks("latency.mean; latency.p99");
}

#[test]
fn an_item_completes_when_its_last_stage_does() {
    forked().gives("offered == 1; completed == 1; latency.max == 10s");
    forked().set("duration=9s").gives("pending == 1");
}

#[test]
fn an_item_is_in_the_first_state_that_applies() {
    let fails = "steps=[{ work = '1s' }, { fail = 'bad', final = true }]";
    let parked = forked().set("queue.a.max_deliveries=1; worker.a.steps=[{ fail = 'bad' }]");
    parked.set("worker.b.replicas=0").gives("dead_lettered == 1; pending == 0");
    let lost = parked.set("worker.b.replicas=0; queue.b.ttl=20s");
    lost.gives("lost == 1; dead_lettered == 0");
    lost.set(&format!("worker.first.{fails}")).gives("failed == 1; lost == 0");
    let failed_late =
        parked.set("worker.b.steps=[{ work = '30s' }, { fail = 'bad', final = true }]");
    failed_late.gives("dead_lettered[..20s] == 1; dead_lettered == 0; failed == 1");
}

#[test]
fn work_that_finishes_after_its_item_has_failed_is_wasted() {
    let failing = forked().set("worker.a.steps=[{ work = '5s' }, { fail = 'bad', final = true }]");
    failing.gives("failed == 1; worker.first.wasted == 0; worker.b.wasted == 1");
}

#[test]
fn a_rerun_sends_duplicates_of_the_stages_that_it_made_before() {
    // Killed at 2 s, it runs again from 3 to 7 s.
    forked().and("fault.f = { at = '2s', kill = 'worker.first' }").gives(
        "completed == 1; latency.max == 10s; duplicates == 2
         worker.first.duplicates == 0; worker.a.duplicates == 1; worker.b.duplicates == 1",
    );
}

#[test]
fn a_rerun_makes_good_a_copy_that_was_destroyed() {
    let purged = forked()
        .and("fault.hold = { at = '0s', for = '2s', pause = 'worker.b' }")
        .and("fault.purge = { at = '1s', purge = 'queue.b' }");
    purged.gives("lost.purge == 1");
    let rerun = purged.and("fault.f = { at = '2s', kill = 'worker.first' }");
    rerun.gives("completed == 1; lost == 0; queue.b.lost == 1; latency.max == 13s");
}

#[test]
fn each_lap_of_a_cycle_is_a_new_stage() {
    forked()
        .set("worker.a.steps=[{ work = '1s' }, { send = 'a' }]")
        .gives("pending == 1; duplicates == 0; worker.a.finished == 59");
}

#[test]
fn nothing_that_comes_of_an_optional_copy_is_waited_for() {
    forked()
        .set("worker.first.steps=[{ send = 'a' }]; queue.a.optional=true")
        .set("worker.a.steps=[{ send = 'b' }]; worker.b.steps=[{ fail = 'bad', final = true }]")
        .gives("completed == 1; worker.b.errors == 1");
}

#[test]
fn outcomes_cover_the_items_born_in_the_measured_span_and_counters_the_whole_run() {
    // The items of 1 and 2 s, which finish at 20 and 30 s.
    line()
        .set("measure_from=1s; measure_until=3s")
        .and("meter.m = { usage = 'worker.w.runs', price = '$1' }")
        .gives(
            "offered == 2; completed == 2; latency.mean == 23.5s; throughput == 1/s
             queue.q.sends == 5; attempts == 5; cost == $5",
        );
}

/// Each call is answered after 10 ms, and its event then takes 200 ms more.
#[test]
fn response_ends_at_the_answer_and_latency_when_all_is_done() {
    let system = case(
        "duration = '100s'
        source.users = { every = '1s', call = 'api' }
        source.feed = { every = '4s', start = '500ms', send = 'events' }
        worker.api.steps = [{ work = '10ms' }, { name = 'emit', send = 'events' }]
        worker.events.steps = [{ work = '200ms' }]",
    );
    system.gives(
        "source.users.response.max == 10ms; source.users.latency.p50 == 210ms
        source.feed.response.max == 0s; source.feed.latency.max == 200ms
        response.mean == 8ms; response.p50 == 10ms; response.mean[..2s] == 20ms / 3
        source.feed.response.p99[50s..] == 0s",
    );
    // The two are alike for the first fifty calls.
    let late = system.set("worker.api.steps.emit.enabled=false; source.feed.enabled=false");
    late.gives("response.mean == 10ms; latency.mean == 10ms");
    late.and("fault.f = { at = '50s', set.worker.api.steps.emit.enabled = true }")
        .gives("response.mean == 10ms; latency.mean == 110ms");
    system.set("source.users.timeout=5ms").lacks("source.users.response.p50");
}

/// The second send waits a second for room, and the third two.
#[test]
fn a_blocked_send_is_answered_when_it_is_accepted() {
    case(
        "duration = '10s'
        source.s = { every = '1h', batch = 4, send = 'w' }
        queue.w = { capacity = 1, overflow = 'block' }
        worker.w.steps = [{ work = '1s' }]",
    )
    .gives("response.max == 2s; response.mean == 750ms; response.p50 == 0s; pending.max == 4");
}

/// `a` piles up 10 items from 10 s to 20 s, and `b` 20 from 40 s to 60 s.
#[test]
fn the_peak_of_pending_is_kept_for_each_source_and_window() {
    let system = case(
        "duration = '100s'
        source.a = { every = '1s', start = '500ms', send = 'a' }
        source.b = { every = '1s', start = '700ms', send = 'b' }
        worker.a.steps = [{ work = '1ms' }]
        worker.b.steps = [{ work = '1ms' }]
        fault.a = { at = '10s', for = '10s', pause = 'worker.a' }
        fault.b = { at = '40s', for = '20s', pause = 'worker.b' }",
    );
    system.gives(
        "source.a.pending.max == 10; source.b.pending.max == 20; pending.max == 20
        pending.max[..30s] == 11; pending.max[70s..] == 1; source.b.pending.max[..30s] == 1",
    );
    system.set("source.b.background=true").gives("pending.max == 10; source.b.pending.max == 20");
    let measured = system.and("measure_until = '45s'\nrule.r.when = 'pending.max > 19'");
    measured.gives("source.b.pending.max == 5; pending.max == 11; rule.r.first == 59.5s");
    // One item runs and two wait. Those that are refused are never pending.
    let full =
        system.and("queue.b.capacity = 2").set("worker.b.steps.1.work=1h; fault.b.enabled=false");
    full.gives("source.b.pending.max == 3");
}

/// Every item is stored twice. Its copies run together, so the spared one finishes first.
#[test]
fn a_repeat_that_a_table_spares_is_not_repeated_work() {
    let system = case(
        "duration = '10s'
        source.s = { every = '1s', send = 'w' }
        table.seen.by = 'item'
        fault.twice.duplicate = 'queue.w'
        queue.w = {}
        worker.w.concurrency = 2
        worker.w.steps = [{ name = 'seen', write = 'seen' }, { done = true, if = 'seen.hit' }, { work = '10ms' }]",
    );
    let spared = "duplicates == 0; duplicates.spared == 10; worker.w.duplicates == 10";
    system.gives(spared).set("worker.w.concurrency=1").gives(spared);
    system.set("table.seen.enabled=false").gives("duplicates == 10; duplicates.spared == 0");
}

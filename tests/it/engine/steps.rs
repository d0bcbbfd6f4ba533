//! Verbs, guards and what an error in a step does.

use crate::support::{Case, case};

/// One 2 MB item for `w`, and a second worker `next` that takes 5 s over each item.
fn program(steps: &str) -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1h", size = "2MB", send = "q" }
        queue.q = {}
        queue.next = {}
        worker.next = { concurrency = 10, steps = [{ name = "job", work = "5s" }] }
        "#,
    )
    .and(&format!("worker.w = {{ consume = 'q', concurrency = 'unlimited', steps = [{steps}] }}"))
}

#[test]
fn steps_run_in_order_and_a_disabled_one_is_skipped() {
    program("{ work = '1s' }, { name = 'off', work = '2s', enabled = false }, { work = '4s' }")
        .gives("latency.max == 5s; worker.w.steps.off.runs == 0");
}

#[test]
fn work_can_grow_with_size_or_with_concurrency() {
    program("{ work = '3s/MB' }").gives("latency.max == 6s");
    // Each of three items meets one more run than the one before.
    program("{ work = '10s', per = 'concurrency' }")
        .set("source.s.every=1s; source.s.count=3")
        .gives("latency.mean == 20s; latency.max == 30s");
}

#[test]
fn a_send_goes_straight_on_and_the_item_waits_for_both() {
    program("{ send = 'next' }, { work = '2s' }").gives("latency.max == 5s; completed == 1");
    program("{ send = 'next' }, { work = '7s' }").gives("latency.max == 7s");
    program("{ call = 'next' }, { work = '2s' }").gives("latency.max == 7s");
}

#[test]
fn each_of_a_fanout_is_a_stage_of_its_own() {
    let once = "worker.next.runs == 3; duplicates == 0; completed == 1";
    program("{ send = 'next', fanout = 3 }").gives(once).gives("latency.max == 5s");
    program("{ call = 'next', fanout = 3 }").gives(once).gives("latency.max == 15s");
}

#[test]
fn an_item_can_be_handed_on_with_a_new_size_and_key() {
    program("{ send = 'next', size = '7MB' }")
        .set("worker.next.steps.job.work=1s/MB")
        .gives("latency.max == 7s");
    program("{ send = 'next', fanout = 200, keys = 4 }")
        .and("table.keys = {}")
        .set("worker.next.steps=[{ write = 'keys' }]")
        .gives("table.keys.entries == 4");
}

#[test]
fn done_ends_the_run_well() {
    program("{ work = '1s' }, { done = true }, { fail = 'bad' }").gives("latency.max == 1s");
    program("{ done = false }, { work = '2s' }").gives("latency.max == 2s");
}

#[test]
fn guards_see_the_source_and_the_size() {
    let taken = |guard: &str, runs| {
        program(&format!("{{ name = 'g', work = '1s', if = '{guard}' }}"))
            .and("source.big = { like = 's', size = '3MB', batch = 2 }")
            .gives(&format!("worker.w.steps.g.runs == {runs}"));
    };
    taken("from.s", 1);
    taken("not from.s", 2);
    taken("size > 2MB", 2);
    taken("size >= 2MB", 3);
    taken("size < 2MB", 0);
    taken("size <= 2MB", 1);
    taken("not size > 2MB", 1);
}

#[test]
fn a_skipped_step_is_neither_ok_nor_an_error() {
    let branches = program(
        "{ name = 'try', call = 'next', timeout = '9s', on_error = 'continue' },
         { work = '10s', if = 'try.ok' }, { work = '20s', if = 'try.error' }",
    );
    branches.gives("latency.max == 15s");
    branches.set("worker.w.steps.try.timeout=1s").gives("latency.max == 21s");
    branches.set("worker.w.steps.try.enabled=false").gives("latency.max == 0s");
}

#[test]
fn each_step_draws_its_own_chance() {
    // Of 10,000: 5,000 ± 200, and of those 2,500 ± 174.
    program(
        "{ name = 'a', work = '0s', chance = '50%' },
         { name = 'b', work = '0s', chance = '50%', if = 'a.ok' }",
    )
    .set("source.s.every=6ms")
    .gives(
        "worker.w.steps.a.runs > 4800; worker.w.steps.a.runs < 5200
         worker.w.steps.b.runs > 2326; worker.w.steps.b.runs < 2674",
    );
}

#[test]
fn a_redelivery_draws_again() {
    // Geometric with a mean of two: 20,000 ± 566 runs for 10,000 items.
    program("{ fail = 'bad', chance = '50%' }")
        .set("source.s.every=6ms")
        .gives("completed == 10000; worker.w.runs > 19434; worker.w.runs < 20566");
}

#[test]
fn a_refused_send_fails_the_run_loses_the_item_or_crashes_the_replica() {
    let refused = program("{ name = 'on', send = 'next' }")
        .set("queue.next.enabled=false; queue.q.ack=before");
    refused.gives("failed == 1; worker.w.errors.down == 1");
    let ignored = refused.set("worker.w.steps.on.on_error=continue");
    ignored.gives("lost.refused == 1; worker.w.finished == 1; worker.w.steps.on.errors == 1");
    ignored.set("queue.next.optional=true").gives("completed == 1");
    refused.set("worker.w.steps.on.on_error=crash").gives("lost.crash == 1; worker.w.kills == 1");
}

#[test]
fn a_crash_takes_the_replicas_other_runs_with_it() {
    program("{ crash = true, if = 'from.poison' }, { work = '10s' }")
        .and("source.poison = { every = '1h', start = '4s', send = 'q' }")
        .set("queue.q.ack=before")
        .gives("lost.crash == 2; worker.w.kills == 1; worker.w.kills.memory == 0");
}

#[test]
fn a_rerun_rejoins_the_part_of_a_fanout_that_was_sent() {
    // Killed during the third of five calls, it makes all five from 13 s.
    program("{ call = 'next', fanout = 5 }")
        .and("fault.f = { at = '12s', kill = 'worker.w' }")
        .gives("worker.next.runs == 3 + 5; duplicates == 3; latency.max == 38s");
}

#[test]
fn a_step_that_fans_out_is_ok_only_if_all_its_requests_are() {
    let fanning = case(
        r#"
        duration = "1s"
        source.s = { every = "1m", send = "w" }
        queue.full.capacity = 0
        queue.open = {}
        worker.w.steps = [
          { name = "x", send = "open", fanout = 2, on_error = "continue" },
          { name = "good", work = "0s", if = "x.ok" },
          { name = "bad", work = "0s", if = "x.error" },
        ]
        "#,
    );
    fanning.gives("worker.w.steps.good.runs == 1; worker.w.steps.bad.runs == 0");
    for targets in ["['open', 'full']", "['full', 'open']"] {
        fanning
            .set(&format!("worker.w.steps.x.send={targets}"))
            .gives("worker.w.steps.good.runs == 0; worker.w.steps.bad.runs == 1");
    }
}

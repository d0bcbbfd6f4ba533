//! Errors, panics, kills and mistakes.

use std::future::pending;
use std::sync::{Arc, Mutex};

use incident_sim::live::{Context, Error, Handler};
use madsim::task::{spawn, yield_now};
use madsim::time::sleep;

use super::support::{ONE_ITEM, SECOND, run, run_handler, study};

#[test]
fn a_live_error_is_redelivered_unless_it_is_permanent() {
    let code = "worker.app.steps = [{ fail = '503', enabled = false }]";
    let ran = run(code, async |_, _| Err(std::io::Error::from(Error::new("503")).into()));
    ran.has(&[("worker.app.errors.503", 3.0), ("dead_lettered", 1.0)]);
    let ran = run(code, async |_, _| Err(Error::new("503").permanent()));
    ran.has(&[("worker.app.errors.503", 1.0), ("failed", 1.0)]);
}

#[test]
fn a_live_panic_is_a_crash() {
    let ran = run("", async |item, _| {
        assert!(item.deliveries == 3, "not yet");
        Ok(())
    });
    ran.has(&[("worker.app.kills", 2.0), ("latency.max", 2.0)]);
    ran.warns("worker.app panicked 2 times, first at 0s: not yet");
}

/// The last run outlasts the restart that madsim would make by itself, within ten seconds.
#[test]
fn a_panic_in_a_task_of_live_code_is_a_crash_too() {
    let ran = run("", async |item, cx| {
        spawn(async move { assert!(item.deliveries == 3) });
        cx.work(20 * SECOND).await;
        Ok(())
    });
    ran.has(&[("worker.app.kills", 2.0), ("latency.max", 22.0)]);
}

/// The whole seconds at which each start-up began, and each tick of the task that it leaves.
fn ticks(fault: &str) -> Vec<(u64, u64)> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let shared = log.clone();
    let start = move |cx: Context| {
        let (log, began) = (shared.clone(), cx.now().as_secs());
        spawn(async move {
            loop {
                sleep(20 * SECOND).await;
                log.lock().unwrap().push((began, cx.now().as_secs()));
            }
        });
        async { Ok(()) }
    };
    let handler = Handler::with_startup("app", start, async |_, _, _| Ok(()));
    run_handler(&format!("{ONE_ITEM}{fault}"), handler).has(&[("completed", 1.0)]);
    log.lock().unwrap().clone()
}

#[test]
fn a_kill_stops_the_live_tasks_and_the_restart_starts_up_again() {
    let kill = "fault.kill = { at = '50s', kill = 'worker.app' }";
    assert_eq!(ticks(kill), [(0, 20), (0, 40), (51, 71), (51, 91)]);
}

#[test]
fn a_freeze_holds_the_live_tasks_until_it_ends_or_they_are_killed() {
    let freeze = "fault.freeze = { at = '30s', for = '45s', freeze = 'worker.app' }\n";
    assert_eq!(ticks(freeze), [(0, 20), (0, 75), (0, 95)]);
    let kill = "fault.kill = { at = '50s', kill = 'worker.app' }";
    assert_eq!(ticks(&format!("{freeze}{kill}")), [(0, 20), (75, 95)]);
}

#[test]
fn a_live_start_up_that_fails_takes_no_item() {
    let start = async |cx: Context| {
        cx.work(SECOND).await;
        if cx.now() < 6 * SECOND { Err(Error::new("down")) } else { Ok(()) }
    };
    let ran = run_handler(ONE_ITEM, Handler::with_startup("app", start, async |_, _, _| Ok(())));
    ran.has(&[("worker.app.kills", 3.0), ("worker.app.runs", 1.0), ("latency.max", 7.0)]);
}

#[test]
fn nothing_live_runs_after_the_hold_that_was_too_much() {
    let ran = run("worker.app.memory = '1MB'\ntable.seen = {}", async |_, cx| {
        let _fits = cx.hold(1_000_000).await;
        cx.read("seen").await;
        let _does_not = cx.hold(1).await;
        cx.write("seen").await;
        Ok(())
    });
    ran.has(&[("table.seen.reads", 3.0), ("table.seen.writes", 0.0), ("worker.app.kills", 3.0)]);
}

#[test]
fn live_code_that_never_finishes_is_pending() {
    run("", async |_, _| pending().await).has(&[("pending", 1.0), ("worker.app.utilization", 1.0)]);
}

#[test]
fn the_workers_timeout_drops_the_live_handler_and_all_it_holds() {
    let ran = run("worker.app.timeout = '5s'\nresource.pool.capacity = 1", async |_, cx| {
        let _held = (cx.acquire("pool").await?, cx.hold(100).await);
        pending().await
    });
    ran.has(&[("worker.app.errors.timeout", 3.0), ("resource.pool.acquired", 3.0)]);
    ran.has(&[("worker.app.memory.max", 100.0), ("dead_lettered", 1.0)]);
}

#[test]
fn live_code_that_spins_stops_the_run() {
    let ran = run("", async |_, _| {
        loop {
            yield_now().await;
        }
    });
    ran.stopped("a loop that takes no time");
}

#[test]
fn a_live_mistake_stops_the_run_and_is_named() {
    run("", async |_, cx| cx.send("jbos").await)
        .stopped("`jbos`, which the scenario does not have");
    run("", async |_, cx| cx.upload("jobs").await).stopped("asked for the link `jobs`");
    run("", async |_, cx| cx.step("parse").await.map(drop)).stopped("the step `parse`");
    run("", async |_, _| Err(Error::new("418"))).stopped("{ fail = \"418\", enabled = false }");
    let endless = run("worker.next = {}", async |_, cx| {
        loop {
            cx.send("next").await?;
        }
    });
    endless.stopped("more than 1024 requests to `next`");
}

#[test]
fn a_live_variant_that_makes_no_sense_is_refused() {
    let idle = |worker| Handler::new(worker, async |_, _| Ok(()));
    let refusal = |handlers: Vec<_>| study(ONE_ITEM).live("x", handlers).err().unwrap().to_string();
    assert!(refusal(vec![idle("ap")]).contains("`app`"));
    assert!(refusal(vec![idle("app"), idle("app")]).contains("two handlers"));
    assert!(refusal(vec![]).contains("needs a handler"));
    let twice = study(ONE_ITEM).live("x", [idle("app")]).unwrap().live("x", [idle("app")]);
    assert!(twice.err().unwrap().to_string().contains("live already"));
}

#[test]
fn a_new_live_variant_has_only_the_expectations_of_all() {
    let text = format!("{ONE_ITEM}expect = {{ all = ['lost == 0'], baseline = ['failed == 0'] }}");
    let handler = Handler::new("app", async |_, _| Ok(()));
    let report = study(&text).live("ours", [handler]).unwrap().run().unwrap();
    let conditions = report.variants[1].expectations.iter().map(|check| &*check.condition);
    assert_eq!(Vec::from_iter(conditions), ["lost == 0"]);
}

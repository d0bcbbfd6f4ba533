//! Each fault, and its effect on work in flight. Without one, the jobs end at 10, 20, ... 50 s.

use super::{line, steady};
use crate::support::Case;

fn fault(keys: &str) -> Case {
    line().set("duration=2m").and(&format!("fault.f = {{ {keys} }}"))
}

#[test]
fn a_kill_throws_away_the_work_in_progress() {
    fault("at = '15s', kill = 'worker.w'").gives(
        "completed[26s..27s] == 1; latency.max == 52s; worker.w.busy_time == 55s
         worker.w.kills == 1; fault.f.hits == 1; fault.f.fired == 1; fault.f.first == 15s",
    );
}

#[test]
fn what_is_killed_stays_down_for_the_longer_of_the_fault_and_its_restart() {
    let down = fault("at = '15s', for = '5s', kill = 'worker.w'");
    down.gives("worker.w.runs[20s..20001ms] == 1");
    down.set("worker.w.restart=8s").gives("worker.w.runs[23s..23001ms] == 1");
}

#[test]
fn a_fault_can_take_only_some_replicas() {
    let five = fault("at = '5s', kill = 'worker.w'").set("worker.w.replicas=5");
    five.gives("worker.w.kills == 5; queue.q.redeliveries == 5");
    five.set("fault.f.replicas=2").gives("worker.w.kills == 2; queue.q.redeliveries == 2");
}

#[test]
fn a_killed_queue_loses_what_waits_unless_it_is_durable() {
    let killed = fault("at = '2500ms', for = '1s', kill = 'queue.q'");
    killed.gives("failed == 1; completed == 4");
    killed.set("queue.q.durable=false").gives("failed == 1; lost.crash == 2; completed == 2");
}

#[test]
fn a_pause_lets_the_work_in_progress_finish() {
    for target in ["worker.w", "queue.q"] {
        fault(&format!("at = '2500ms', for = '22500ms', pause = '{target}'")).gives(
            "completed[10s..10001ms] == 1; worker.w.runs[1s..25s] == 0; latency.max == 61s
             failed == 0",
        );
    }
}

#[test]
fn a_paused_replica_starts_nothing_from_its_prefetch() {
    let paused = fault("at = '5s', for = '20s', pause = 'worker.w'").set("worker.w.prefetch=5");
    paused.gives("worker.w.runs[..25s] == 1; latency.max == 61s");
}

#[test]
fn a_paused_source_never_makes_up_what_it_missed() {
    fault("at = '500ms', for = '2s', pause = 'source.s'")
        .gives("offered[..3s] == 1; offered[3s..4s] == 1; offered[6s..7s] == 1");
}

#[test]
fn a_freeze_halts_work_in_progress_while_timeouts_run_on() {
    let frozen = fault("at = '5s', for = '20s', freeze = 'worker.w'");
    frozen.gives("completed[30s..30001ms] == 1; latency.max == 66s; worker.w.runs == 5");
    frozen.set("source.s.count=1; source.s.call=q; source.s.timeout=15s").gives("failed == 1");
    let limited = frozen.set("source.s.count=1; worker.w.timeout=15s");
    limited.gives("worker.w.errors.timeout[15s..16s] == 1; latency.max == 35s");
}

#[test]
fn a_frozen_replicas_transfer_runs_on_and_its_next_step_waits() {
    fault("at = '5s', for = '20s', freeze = 'worker.w'")
        .and("link.l.bandwidth = '1MB/s'")
        .set("source.s.count=1; source.s.size=10MB")
        .set("worker.w.steps=[{ transfer = 'l', direction = 'in' }, { work = '1s' }]")
        .gives("link.l.bytes[..10s] == 10MB; latency.max == 26s");
}

#[test]
fn a_frozen_caller_hears_its_reply_when_it_thaws() {
    fault("at = '5s', for = '20s', freeze = 'worker.front'")
        .and("worker.front.steps = [{ call = 'q' }]")
        .set("source.s.count=1; source.s.send=front")
        .gives("worker.w.finished[..11s] == 1; latency.max == 25s");
}

#[test]
fn a_purge_spares_what_has_been_delivered() {
    for target in ["queue.q", "worker.w"] {
        let purged = fault(&format!("at = '5s', purge = '{target}'"));
        purged.gives("lost.purge == 4; completed == 1; fault.f.hits == 4");
        purged.set("worker.w.prefetch=3").gives("lost.purge == 2; completed == 3");
    }
}

#[test]
fn a_queue_that_is_cut_off_refuses_and_keeps_what_it_has() {
    fault("at = '2500ms', for = '22500ms', cut = 'queue.q'")
        .set("queue.q.durable=false")
        .gives("failed == 2; lost == 0; completed[10s..11s] == 1; latency.max == 43s");
}

#[test]
fn a_worker_that_is_cut_off_takes_nothing_and_its_mailbox_refuses() {
    let cut = fault("at = '2500ms', for = '22500ms', cut = 'worker.w'");
    cut.gives("failed == 0; latency.max == 61s");
    cut.set("worker.w.consume=none; source.s.send=w").gives("failed == 2; latency.max == 43s");
}

#[test]
fn a_slowdown_applies_to_work_that_begins_during_it() {
    // Only the job that begins at 10 s, which lasts until 40 s though the fault ends at 15 s.
    let slow = fault("at = '5s', for = '10s', slow = 'worker.w', factor = 3");
    slow.gives("completed[10s..11s] == 1; completed[40s..41s] == 1; latency.max == 66s");
    // Two of them multiply.
    slow.and("fault.g = { like = 'f', factor = 2 }").gives("completed[70s..71s] == 1");
}

#[test]
fn an_error_fault_fails_runs_after_the_time_of_their_work() {
    let failing = fault("at = '5s', error = 'worker.w', code = '503'").set("source.s.call=q");
    failing.gives(
        "completed == 1; failed[20s..20001ms] == 1; failed == 4; worker.w.busy_time == 50s
         worker.w.errors.503 == 4; fault.f.hits == 4
         worker.w.steps.job.runs == 1",
    );
    // A quarter of 10,000, ± 174.
    failing
        .set("fault.f.at=0s; fault.f.share=25%; worker.w.steps.job.work=1ms")
        .set("source.s.every=10ms; source.s.count=10000")
        .gives("failed > 2326; failed < 2674; fault.f.hits == failed");
}

#[test]
fn an_error_fault_does_not_spin_on_a_queue_that_redelivers_at_once() {
    // The runs begun at 10, 20 and 30 s fail, and the four jobs left end at 50 to 80 s.
    fault("at = '5s', for = '30s', error = 'worker.w'")
        .gives("worker.w.errors == 3; completed == 5; latency.max == 76s");
}

#[test]
fn a_duplicating_queue_stores_twice_what_it_accepts_meanwhile() {
    fault("at = '1s', for = '2s', duplicate = 'queue.q'")
        .gives("completed == 5; duplicates == 2; queue.q.sends == 7; fault.f.hits == 2");
}

#[test]
fn a_fault_on_a_host_reaches_what_is_on_it() {
    let on_host = |keys: &str| {
        fault(&format!("at = '5s', for = '20s', {keys} = 'host.h'"))
            .and("host.h = {}")
            .set("worker.w.host=h; source.s.count=2")
    };
    on_host("kill").gives("latency.max == 44s");
    on_host("freeze").gives("latency.max == 39s");
    on_host("pause").gives("latency.max == 34s");
    on_host("cut").gives("latency.max == 34s");
    on_host("factor = 2, slow").gives("latency.max == 29s");
    on_host("error").set("queue.q.ack=before").gives("failed == 1");
}

#[test]
fn a_fault_can_recur() {
    let recurring = fault("every = '25s', kill = 'worker.w'");
    recurring.gives("fault.f.fired == 4; fault.f.first == 25s");
    recurring.set("fault.f.at=0s").gives("fault.f.fired == 5");
    recurring.set("fault.f.count=2").gives("fault.f.fired == 2");
}

#[test]
fn a_fault_can_come_at_random() {
    let once = fault("at = { uniform = ['20s', '30s'] }, kill = 'worker.w'");
    once.gives("fault.f.fired == 1; fault.f.first > 20s; fault.f.first < 30s");
    // 2,500 ± 200.
    fault("every = { exponential = '48ms' }, purge = 'queue.q'")
        .gives("fault.f.fired > 2300; fault.f.fired < 2700");
}

#[test]
fn overlapping_faults_each_last_their_own_time() {
    fault("at = '5s', for = '20s', pause = 'worker.w'")
        .and("fault.g = { at = '6s', for = '6s', pause = 'worker.w' }")
        .gives("worker.w.runs[1s..25s] == 0; latency.max == 61s");
}

#[test]
fn a_fault_that_never_bites_is_a_warning() {
    let actions = [
        "pause = 'worker.w'",
        "pause = 'queue.q'",
        "freeze = 'worker.w'",
        "purge = 'queue.q'",
        "cut = 'queue.q'",
        "slow = 'worker.w'",
        "error = 'worker.w'",
        "duplicate = 'queue.q'",
        "set.queue.q.capacity = 1",
        "set.worker.w.steps.job.work = '1s'",
    ];
    for action in actions {
        let biting = fault(&format!("at = '2500ms', for = '10s', {action}"));
        let biting = biting.set("queue.q.max_deliveries=2");
        biting.gives("fault.f.hits > 0").never_warns("no effect");
        biting.set("fault.f.at=100s").gives("fault.f.hits == 0").warns("fault.f had no effect");
        biting.set("fault.f.at=1h").warns("fault.f");
    }
}

#[test]
fn a_kill_that_keeps_a_dead_worker_down_has_an_effect() {
    steady()
        .and("fault.first = { at = '100s', for = '100s', kill = 'worker.w' }")
        .and("fault.second = { like = 'first', at = '150s' }")
        // Fifty items wait already, and a hundred more come while it lasts.
        .gives("worker.w.kills == 1; fault.second.hits == 150");
}

#[test]
fn a_fault_under_way_takes_up_a_new_share_or_factor() {
    let later = |change: &str| steady().and(&format!("rule.r = {{ at = '500s', set.{change} }}"));
    later("fault.f.share = '0%'")
        .and("fault.f = { error = 'worker.w' }")
        .set("queue.q.max_deliveries=1")
        .gives("dead_lettered == 500");
    later("fault.f.factor = 2")
        .and("fault.f = { slow = 'worker.w', factor = 5 }")
        .gives("worker.w.busy_time == 500 * 500ms + 500 * 200ms");
}

#[test]
fn a_run_that_will_fail_is_slowed_and_frozen_like_any_other() {
    let failing = line()
        .set("source.s.count=1; queue.q.max_deliveries=1")
        .and("fault.errors.error = 'worker.w'");
    failing.and("fault.f = { slow = 'worker.w', factor = 3 }").gives("worker.w.busy_time == 30s");
    failing
        .and("fault.f = { at = '1s', for = '5s', freeze = 'worker.w' }")
        .gives("worker.w.busy_time == 15s; dead_lettered == 1");
}

//! Metrics over windows of time, percentiles, and the times to detect and to recover.

use super::{line, steady};
use crate::support::case;

#[test]
fn a_window_includes_its_start_and_leaves_out_its_end() {
    line().gives("completed[10s..30s] == 2; completed[..10s] == 0; completed[50s..] == 1");
}

#[test]
fn a_window_gives_a_levels_last_value_a_peaks_highest_and_a_means_own_mean() {
    line().gives(
        "queue.q.depth[..25s] == 2; pending[..25s] == 3
         queue.q.depth.max[..2500ms] == 2; queue.q.depth.max[15s..] == 3
         queue.q.depth.max[25s..35s] == 2; queue.q.depth.max == 4
         queue.q.depth.mean[15s..25s] == 2.5; worker.w.utilization[40s..] == 50%
         throughput[5s..25s] == 0.1/s",
    );
}

#[test]
fn a_window_of_latency_covers_the_items_completed_in_it() {
    line().gives("latency.mean[15s..35s] == 23.5s; source.s.latency.max[..35s] == 28s");
}

#[test]
fn a_peak_is_the_highest_rate_over_windows_aligned_to_zero() {
    // Births at 0 to 4 s, and at 8 to 12 s when they start later.
    line().gives("peak(offered, 10s) == 0.5/s; peak(completed, 1s) == 1/s");
    line().set("source.s.start=8s").gives("peak(offered, 10s) == 0.3/s");
}

#[test]
fn a_peak_finds_a_burst_after_a_long_silence() {
    line()
        .and("source.late = { every = '400ms', start = '20d', count = 12, send = 'q' }")
        .set("duration=30d")
        .gives("peak(offered, 2s) == 2.5/s");
}

#[test]
fn percentiles_are_by_nearest_rank() {
    // The nth item has a latency of n ms.
    let batch =
        line().set("worker.w.steps.job.work=1ms; source.s.count=unlimited; source.s.every=1h");
    batch.set("source.s.batch=1000").gives(
        "latency.p50 == 500ms; latency.p90 == 900ms; latency.p95 == 950ms; latency.p99 == 990ms
         latency.p999 == 999ms; latency.max == 1s; latency.mean == 500.5ms",
    );
    // In a larger run they are high by at most 1/256, and the mean and the maximum stay exact.
    batch.set("source.s.batch=20000").gives(
        "latency.p50 >= 10s; latency.p50 <= 10s * 257 / 256; latency.p99 >= 19.8s
         latency.p99 <= 19.8s * 257 / 256; latency.max == 20s; latency.mean == 10000.5ms",
    );
}

#[test]
fn a_metric_of_ones_own_is_a_formula() {
    line()
        .and("metric = { waiting = 'latency.mean - 10s', share = 'waiting / latency.mean' }")
        .gives("waiting == 18s; share == 18 / 28");
}

#[test]
fn detection_runs_from_the_fault_and_recovery_from_its_end() {
    // Ten items wait out the pause. From 20.25 s one is served each 500 ms and one comes each
    // second, so the queue is empty and the slot free at 29.75 s.
    let paused = case(
        r#"
        duration = "1m"
        source.s = { every = "1s", send = "w" }
        worker.w.steps = [{ name = "job", work = "500ms" }]
        fault.f = { at = "10750ms", for = "9500ms", pause = "worker.w" }
        rule.page = { when = "queue.w.depth >= 5", delay = "2s" }
        "#,
    );
    paused.gives("time_to_detect == 17s - 10.75s; time_to_recover == 29.75s - 20.25s");
    paused.set("fault.f.for=1h").lacks("time_to_recover");
    paused.set("rule.page.enabled=false").lacks("time_to_detect");
}

#[test]
fn a_window_of_throughput_divides_by_the_part_that_is_measured() {
    steady().set("measure_from=500s").gives("throughput[..600s] == 1/s; throughput[0s..] == 1/s");
}

#[test]
fn recovery_waits_for_a_backlog_that_builds_after_the_fault() {
    // From 100.5 s, ten misses of 5 s each: the first ends at 106 s and the tenth at 151 s. The 41
    // that wait by then, and the four that come meanwhile, take 100 ms each.
    case(
        r#"
        duration = "300s"
        source.s = { every = "10s", keys = 10, each_key = true, send = "w" }
        table.cache.warm = true
        worker.w.steps = [
          { name = "look", write = "cache" },
          { work = "5s", if = "look.miss" },
          { work = "100ms", if = "look.hit" },
        ]
        fault.f = { at = "100.5s", purge = "table.cache" }
        "#,
    )
    .gives("time_to_recover == 155.5s - 100.5s");
}

#[test]
fn recovery_is_not_put_off_by_dead_letters_or_by_a_fault_at_the_start() {
    // Two items are always under way.
    let busy = steady().set("worker.w.concurrency=100; worker.w.steps.job.work=2s");
    let paused = busy.and("fault.f = { at = '100.5s', for = '10s', pause = 'worker.w' }");
    paused.gives("time_to_recover == 2s");
    paused.and("fault.a = { slow = 'worker.w', factor = 1.1 }").gives("time_to_recover == 2.2s");
    paused.and("fault.a = { for = '1s', slow = 'worker.w' }").gives("time_to_recover == 2s");
    // The last of the failing runs ends at 112 s.
    busy.and("fault.f = { at = '100.5s', for = '10s', error = 'worker.w' }")
        .and("queue.dead = {}")
        .set("queue.q.max_deliveries=1; queue.q.dead_letter=dead")
        .gives("time_to_recover == 112s - 110.5s");
}

#[test]
fn recovery_follows_the_items_in_the_totals_and_waits_for_every_fault() {
    // At 110.5 s ten wait. They and the one that comes at 111 s take 100 ms each.
    let paused = steady().and("fault.f = { at = '100.5s', for = '10s', pause = 'worker.w' }");
    paused.gives("time_to_recover == 1.1s");
    paused.and("queue.other.dead_letter = 'q'").gives("time_to_recover == 1.1s");
    paused
        .and("source.noise = { every = '1s', send = 'unread', background = true }\nqueue.unread = {}")
        .gives("time_to_recover == 1.1s");
    paused
        .and("fault.g = { at = '50s', for = '1h', slow = 'worker.w', factor = 2 }")
        .lacks("time_to_recover");
}

#[test]
fn a_closed_population_has_not_recovered_while_nothing_ends() {
    // The run that begins at 100 s takes 50 s.
    steady()
        .set("source.s.clients=1; source.s.call=q; worker.w.steps.job.work=1s")
        .and("fault.f = { at = '99.5s', for = '1s', slow = 'worker.w', factor = 50 }")
        .gives("time_to_recover == 150s - 100.5s")
        // One more run ends, and then the client waits for good.
        .and("rule.r = { at = '150.5s', pause = 'worker.w' }")
        .lacks("time_to_recover");
}

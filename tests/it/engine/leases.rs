//! Leases that run out under a live holder.

use super::one_job;
use crate::support::Case;

/// A 50 s job under a 20 s lease, with slots to spare.
fn outlasting() -> Case {
    one_job().set(
        "duration=200s; queue.q.lease=20s; worker.w.concurrency=10; worker.w.steps.job.work=50s",
    )
}

#[test]
fn a_fifty_second_job_under_a_twenty_second_lease_is_delivered_three_times() {
    // At 0, 20 and 40 s. The acknowledgement at 50 s deletes it.
    outlasting().gives(
        "queue.q.deliveries == 3; queue.q.deliveries[40s..41s] == 1; queue.q.in_flight == 0
         completed == 1; duplicates == 2; worker.w.duplicates == 2; latency.max == 50s",
    );
}

#[test]
fn a_late_acknowledgement_deletes_the_copy_that_waits() {
    outlasting().set("worker.w.concurrency=1").gives(
        "queue.q.depth[..30s] == 1; queue.q.depth == 0; queue.q.deliveries == 1; duplicates == 0",
    );
}

#[test]
fn a_run_whose_acknowledgement_is_refused_completes_nothing() {
    // Deliveries at 0, 20, ... 180 s, of which those up to 140 s have ended.
    let strict = outlasting().set("queue.q.late_ack=refuse");
    strict.gives("queue.q.deliveries == 10; worker.w.wasted == 8; pending == 1; queue.q.acks == 0");
    strict.set("queue.q.max_deliveries=2").gives("dead_lettered == 1; worker.w.wasted == 2");
}

#[test]
fn a_late_finish_completes_an_item_that_had_used_up_its_deliveries() {
    let spent = outlasting().set("queue.q.max_deliveries=2");
    spent.gives("queue.q.dead_lettered[40s..41s] == 1; completed == 1; dead_lettered == 0");
}

#[test]
fn a_lease_that_ends_with_the_job_has_run_out() {
    outlasting().set("worker.w.steps.job.work=20s").gives("queue.q.deliveries == 2");
    outlasting().set("worker.w.steps.job.work=19999ms").gives("queue.q.deliveries == 1");
}

#[test]
fn a_live_holder_renews_its_lease() {
    outlasting().set("queue.q.renew=5s").gives("queue.q.deliveries == 1; duplicates == 0");
    outlasting().set("queue.q.renew=30s").gives("queue.q.deliveries == 3");
}

#[test]
fn a_dead_or_frozen_holder_stops_renewing() {
    // The last renewal is at 10 s, so the item moves on at 30 s.
    for fault in ["kill", "freeze"] {
        outlasting()
            .and(&format!(
                "fault.f = {{ at = '12s', for = '1h', {fault} = 'worker.w', replicas = 1 }}"
            ))
            .set("queue.q.renew=5s; worker.w.replicas=2")
            .gives("queue.q.deliveries == 2; latency.max == 80s");
    }
}

#[test]
fn a_lease_that_runs_out_frees_its_partition() {
    outlasting().set("queue.q.partitions=1").gives("worker.w.busy[..45s] == 3; duplicates == 2");
}

#[test]
fn a_lease_runs_while_its_item_waits_in_the_prefetch() {
    // The second of two 15 s jobs runs from 15 to 30 s, and its lease ends at 20 s.
    outlasting()
        .set("source.s.count=2; source.s.batch=2; worker.w.steps.job.work=15s")
        .set("worker.w.concurrency=1; worker.w.prefetch=3")
        .gives("queue.q.redeliveries[20s..21s] == 1; duplicates == 1");
}

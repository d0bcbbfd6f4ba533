//! A replica's memory limit.

use crate::support::{Case, case};

/// A 1 GB item that comes in at 50 MB/s, for a replica of 500 MB that restarts in 5 s.
fn oversized() -> Case {
    case(
        r#"
        duration = "90s"
        source.s = { every = "1h", size = "1GB", send = "q" }
        queue.q = {}
        link.l.bandwidth = "50MB/s"
        [worker.w]
        consume = "q"
        memory = "500MB"
        restart = "5s"
        steps = [
          { name = "get", transfer = "l", direction = "in", buffer = "all" },
          { name = "use", work = "10s" },
        ]
        "#,
    )
}

#[test]
fn an_oversized_item_kills_every_fifteen_seconds_and_each_try_is_billed() {
    oversized().gives(
        "worker.w.kills == 6; worker.w.kills.memory == 6; worker.w.memory.max == 500MB
         worker.w.kills[10s..10001ms] == 1; worker.w.kills[85s..85001ms] == 1
         link.l.bytes_in == 6 * 500MB; link.l.bytes_in[15s..30s] == 500MB
         pending == 1; worker.w.errors == 0",
    );
}

#[test]
fn with_four_deliveries_it_is_dead_lettered_after_four_kills() {
    let limited = oversized().set("queue.q.max_deliveries=4");
    limited.gives("worker.w.kills == 4; link.l.bytes == 2GB; dead_lettered[55s..55001ms] == 1");
    limited.set("queue.q.count_crashes=false").gives("worker.w.kills == 6; pending == 1");
}

#[test]
fn an_item_that_fills_the_memory_exactly_fits() {
    oversized().set("source.s.size=500MB").gives("worker.w.kills == 0; latency.max == 20s");
    oversized().set("source.s.size=500000001B").gives("worker.w.kills == 6");
}

#[test]
fn a_bounded_buffer_stops_growing() {
    let streaming = oversized().set("worker.w.steps.get.buffer=8MB");
    streaming.gives("worker.w.memory.max == 8MB; latency.max == 30s");
}

#[test]
fn base_memory_brings_the_kill_forward() {
    let heavy = oversized().set("worker.w.base_memory=100MB");
    heavy.gives("worker.w.kills[8s..8001ms] == 1; link.l.bytes[..13s] == 400MB");
}

#[test]
fn a_buffer_is_held_to_the_last_step_and_the_kill_takes_every_slot() {
    // The first 300 MB are in by 6 s. The second item starts at 7 s and has 200 MB by 11 s.
    let pair = oversized().set("source.s.size=300MB; source.s.every=7s; source.s.count=2");
    pair.gives("worker.w.kills == 0; completed == 2");
    pair.set("worker.w.concurrency=2; queue.q.max_deliveries=1")
        .gives("worker.w.kills[11s..11001ms] == 1; dead_lettered == 2");
}

#[test]
fn each_replica_has_memory_of_its_own() {
    let two = oversized().set("source.s.size=300MB; source.s.batch=2; worker.w.replicas=2");
    two.gives("worker.w.kills == 0; worker.w.memory.max == 300MB; latency.max == 22s");
}

#[test]
fn a_slower_link_puts_the_kill_off() {
    // 250 MB by 5 s, and the other 250 MB at half the speed.
    let slowed = oversized().and("fault.f = { at = '5s', set.link.l.bandwidth = '25MB/s' }");
    slowed.gives("worker.w.kills[..15s] == 0; worker.w.kills[15s..15001ms] == 1");
}

#[test]
fn holds_add_up_across_slots() {
    let holding = oversized()
        .set("worker.w.steps=[{ hold = '200MB' }, { work = '10s' }]; queue.q.ack=before")
        .set("source.s.every=1s; source.s.count=3");
    holding.set("worker.w.concurrency=2").gives("completed == 3; worker.w.memory.max == 400MB");
    holding.set("worker.w.concurrency=3").gives("lost.crash[2s..2001ms] == 3");
}

#[test]
fn a_lowered_limit_kills_what_is_over_it() {
    oversized()
        .set("source.s.size=300MB")
        .and("fault.f = { at = '8s', set.worker.w.memory = '200MB' }")
        .gives("worker.w.kills[8s..8001ms] == 1; worker.w.memory == 200MB");
}

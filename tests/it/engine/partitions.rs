//! Partitions, prefetch and the order of a key's items.

use crate::support::{Case, case};

/// Three items of one key, and behind them one of another, for two slots and a second each.
fn two_keys() -> Case {
    case(
        r#"
        duration = "1m"
        source.busy = { every = "1h", batch = 3, send = "q" }
        source.other = { every = "1h", keys.from = 1, send = "q" }
        queue.q.partitions = "unlimited"
        worker.w = { consume = "q", concurrency = 2, steps = [{ work = "1s" }] }
        "#,
    )
}

#[test]
fn a_free_slot_takes_the_oldest_item_of_a_free_partition() {
    two_keys().gives("source.busy.latency.max == 3s; source.other.latency.max == 1s");
}

#[test]
fn keys_that_share_a_partition_wait_for_each_other() {
    two_keys().set("queue.q.partitions=1").gives("source.other.latency.max == 4s");
}

#[test]
fn with_a_prefetch_items_are_taken_strictly_in_order() {
    // The other key's item enters a prefetch of n once 4 - n items have left it.
    for (prefetch, latency) in [(1, 4), (2, 3), (3, 2), (4, 1)] {
        two_keys().set(&format!("worker.w.prefetch={prefetch}")).gives(&format!(
            "source.other.latency.max == {latency}s; queue.q.deliveries[..1ms] == {prefetch}"
        ));
    }
}

#[test]
fn a_prefetch_is_per_replica_and_includes_what_runs() {
    two_keys()
        .set("queue.q.partitions=none; source.busy.batch=9")
        .set("worker.w.replicas=2; worker.w.prefetch=3")
        .gives(
            "queue.q.in_flight[..1ms] == 6; queue.q.depth[..1ms] == 4; worker.w.busy[..1ms] == 4",
        );
}

#[test]
fn a_prefetch_can_be_given_per_slot() {
    two_keys()
        .set("queue.q.partitions=none; source.busy.batch=9; worker.w.prefetch_per_slot=3")
        .gives("queue.q.in_flight[..1ms] == 6; worker.w.busy[..1ms] == 2");
}

#[test]
fn a_partition_stays_closed_while_its_item_backs_off() {
    // Each item fails at once, waits 5 s and then takes a second.
    two_keys()
        .set("worker.w.steps=[{ fail = 'bad', if = 'not redelivered' }, { work = '1s' }]")
        .set("queue.q.redeliver=5s")
        .gives("source.busy.latency.max == 18s; source.other.latency.max == 6s");
}

#[test]
fn new_partitions_apply_to_what_waits() {
    two_keys()
        .set("queue.q.partitions=1")
        .and("rule.r = { at = '500ms', set.queue.q.partitions = 'unlimited' }")
        .gives("source.other.latency.max == 1500ms; source.busy.latency.max == 3s");
}

#[test]
fn an_item_is_out_of_order_behind_a_younger_one_of_its_key() {
    let overtaken = case(
        r#"
        duration = "1m"
        source.large = { every = "1h", size = "3MB", send = "q" }
        source.small = { every = "1h", start = "1s", size = "1MB", send = "q" }
        queue.q = {}
        [worker.w]
        consume = "q"
        concurrency = 2
        steps = [{ work = "1s/MB" }, { done = true, ordered = true }]
        "#,
    );
    overtaken.gives("out_of_order == 1; source.large.out_of_order == 1");
    overtaken.set("source.small.keys.from=1").gives("out_of_order == 0");
    overtaken.set("queue.q.partitions=8").gives("out_of_order == 0");
}

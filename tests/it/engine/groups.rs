//! Consumer groups.

use crate::support::{Case, case};

/// A record each second, for two partitions in turn, and a member for each. Each takes 100 ms.
fn group() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1s", send = "t" }
        queue.t = { partitions = 2, group = "cooperative", lease = "10s", renew = "3s" }
        worker.w = { consume = "t", replicas = 2, steps = [{ name = "job", work = "100ms" }] }
        "#,
    )
}

/// The first member dies for good at 19.5 s. Its last heartbeat was at 18 s.
fn bereaved() -> Case {
    group().and("fault.f = { at = '19.5s', for = '1h', kill = 'worker.w', replicas = 1 }")
}

/// Forty records wait in one partition, for one member that polls ten and takes 1 s over each.
fn backlog() -> Case {
    group()
        .set("source.s.count=40; source.s.batch=40; queue.t.partitions=1; worker.w.replicas=1")
        .set("worker.w.steps.job.work=1s; worker.w.batch={ count = 10, mode = 'partial' }")
}

#[test]
fn idle_members_cannot_help_one_that_owns_too_much() {
    // The first of two members owns two of three partitions: 4 records a second, with room for 2.5.
    group()
        .set("source.s.every=none; source.s.rate=6/s; source.s.even=true; queue.t.partitions=3")
        .set("worker.w.steps.job.work=400ms")
        .gives("pending >= 90; pending <= 92; queue.t.rebalances == 0");
    group().set("worker.w.replicas=5; worker.w.steps.job.work=4s").gives("worker.w.busy == 2");
}

#[test]
fn records_with_one_key_share_a_partition() {
    group().set("source.s.keys=1; worker.w.steps.job.work=4s").gives("worker.w.busy == 1");
    group()
        .and("worker.first.steps = [{ send = 't', keys = 1 }]")
        .set("source.s.send=first; worker.w.steps.job.work=4s")
        .gives("worker.w.busy == 1");
}

#[test]
fn a_dead_member_keeps_its_partitions_until_its_session_ends() {
    // The record of 20 s waits until 28 s.
    bereaved()
        .gives("latency.max == 8.1s; queue.t.rebalances == 1; duplicates == 0; completed == 60");
    bereaved().set("queue.t.renew=none; queue.t.lease=none").gives("latency.max == 100ms");
    group()
        .and("fault.f = { at = '19.5s', for = '20s', freeze = 'worker.w', replicas = 1 }")
        .gives("latency.max == 8.1s; queue.t.rebalances == 2; completed == 60");
}

#[test]
fn an_eager_rebalance_waits_even_for_a_dead_member() {
    // It restarts at 20.5 s as a new member. The survivor stops from then until 28 s, or goes on.
    let restarted = bereaved().set("fault.f.for=none");
    restarted.set("queue.t.group=eager").gives("completed[21s..28s] == 0");
    restarted.gives("completed[21s..28s] == 4");
}

#[test]
fn the_next_owner_starts_from_the_last_commit() {
    // It had finished the records of 16 and 18 s since its commit at 15 s.
    bereaved()
        .set("queue.t.group.commit=5s")
        .gives("duplicates == 2; completed == 60; latency.max == 8.3s");
}

#[test]
fn a_member_that_stops_commits_and_leaves_at_once() {
    group()
        .and("rule.r = { at = '19.05s', set.worker.w.replicas = 1 }")
        .set("queue.t.group.commit=1h")
        .gives("duplicates == 0; latency.max == 100ms; queue.t.rebalances == 1");
}

#[test]
fn a_rebalance_waits_for_the_batches_of_the_members_concerned() {
    // Two members read three partitions: the first in batches of 10 s from 0 s, the second from 5 s.
    let joined = group()
        .and("rule.r = { at = '7s', set.worker.w.replicas = 3 }")
        .set("source.s.every=2.5s; queue.t.partitions=3; worker.w.steps.job.work=10s");
    joined.gives("worker.w.busy[..9s] == 2; worker.w.busy[..11s] == 3");
    joined.set("queue.t.group=eager").gives("worker.w.busy[..14s] == 1; worker.w.busy[..16s] == 3");
}

#[test]
fn a_batch_longer_than_max_poll_is_never_committed() {
    backlog().set("queue.t.group.max_poll=10s").gives("completed == 40; queue.t.rebalances == 0");
    backlog().set("queue.t.group.max_poll=9s; duration=59.5s").gives(
        "completed == 0; worker.w.runs == 6; duplicates == 49; worker.w.wasted == 5; queue.t.rebalances == 5",
    );
}

#[test]
fn a_partition_keeps_its_order_through_errors_and_rebalances() {
    backlog()
        .and("fault.f = { every = '70s', kill = 'worker.w', replicas = 1 }")
        .set("duration=2h; source.s.count=2000; source.s.batch=2000; source.s.keys=50; worker.w.replicas=3")
        .set("queue.t.partitions=5; queue.t.redeliver=2s; fault.f.kill=none; fault.f.deploy=worker.w")
        .set("worker.w.steps=[{ work = '1s' }, { fail = '500', chance = '20%' }, { work = '1ms', ordered = true }]")
        .gives("completed == 2000; out_of_order == 0; duplicates == 0");
}

#[test]
fn a_group_can_come_and_go() {
    group()
        .and("rule.r = { at = '20.05s', for = '20s', set.queue.t.group = 'none' }")
        .gives("completed == 60; latency.max == 150ms");
}

#[test]
fn members_read_on_once_their_queue_gives_again() {
    let two = group().set("source.s.count=2; source.s.batch=2; source.s.start=1s");
    two.and("fault.f = { at = '0.5s', for = '2s', pause = 'queue.t' }")
        .gives("completed == 2; latency.max == 1.6s");
    two.set("queue.t.max_in_flight=1").gives("completed == 2; latency.max == 200ms");
}

#[test]
fn a_record_that_is_read_again_can_reopen_its_item() {
    // It completes at 100 ms. The next owner reads it again at 10 s, and sends it on to wait.
    group()
        .and("queue.out = {}\nfault.f = { at = '1s', for = '1h', kill = 'worker.w', replicas = 1 }")
        .set("source.s.count=1; queue.t.group.commit=5s")
        .set("worker.w.steps=[{ work = '100ms' }, { send = 'out', if = 'redelivered' }]")
        .gives("completed[..1s] == 1; completed == 0; pending == 1; duplicates == 1")
        .lacks("latency.max");
}

#[test]
fn a_poller_that_one_member_frees_serves_another() {
    // Each member has a record at the start, and the second waits 100 ms for the only poller.
    group()
        .set("source.s.count=2; source.s.batch=2; worker.w.pollers={ start = 1 }")
        .gives("completed == 2; latency.max == 200ms");
}

#[test]
fn a_batch_empties_one_partition_before_the_next() {
    // Records 0 to 9 wait. The first batch has the even ones, and the second the odd ones from 20 s.
    // The oldest odd one is done at 21 s, where in order of age it would be done at 17 s.
    backlog()
        .and("fault.hold = { at = '0s', for = '15s', pause = 'worker.w' }")
        .set("source.s.count=10; source.s.batch=1; queue.t.partitions=2; worker.w.batch.count=5")
        .gives("latency.max == 20s");
}

#[test]
fn an_empty_group_waits_for_more_members_and_again_if_any_come() {
    let late = case(
        "duration = '1m'
        queue.q = { backlog = 2, partitions = 2, group = { protocol = 'eager', delay = '3s' } }
        worker.w = { consume = 'q', replicas = 0, steps = [{ work = '1s' }] }
        fault.first = { at = '10s', set.worker.w.replicas = 1 }",
    );
    late.gives("latency.max == 15s");
    let second = "fault.second = { at = '12s', set.worker.w.replicas = 2 }";
    late.and(second).gives("latency.mean == 17s; queue.q.rebalances == 0");
    late.set("worker.w.replicas=1").gives("latency.max == 2s");
}

#[test]
fn a_member_keeps_in_memory_what_it_has_fetched_ahead() {
    let fetching = case(
        "duration = '1s'
        worker.w = { consume = 'q', steps = [{ work = '1m' }] }
        [queue.q]
        backlog = { count = 101, size = '1MB' }
        partitions = 10
        group = { protocol = 'eager', buffer = '50MB' }",
    );
    fetching.gives("worker.w.memory.max == 50MB");
    fetching.set("queue.q.group.fetch=2MB").gives("worker.w.memory.max == 20MB");
    fetching.set("queue.q.backlog.count=8").gives("worker.w.memory.max == 7MB");
}

#[test]
fn a_queue_that_has_died_replays_nothing_unless_it_is_durable() {
    let dying = case(
        "duration = '1m'
        queue.q = { backlog = 3, partitions = 1, durable = false, group = { protocol = 'eager', commit = '30s' } }
        worker.w = { consume = 'q', restart = '1s', steps = [{ work = '1s' }] }
        fault.broker = { at = '5s', kill = 'queue.q' }
        fault.consumer = { at = '10s', kill = 'worker.w' }",
    );
    dying.gives("completed == 3; duplicates == 0");
    dying.set("queue.q.durable=true").gives("completed == 3; duplicates == 3");
}

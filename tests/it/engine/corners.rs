//! Where two mechanisms meet.

use crate::support::case;

#[test]
fn a_parked_copy_outweighs_a_later_one_that_is_lost() {
    let text = "duration = '5s'
        source.s = { every = '1h', send = 'q' }
        queue.q = { max_deliveries = 1, ttl = '3s' }
        worker.w = { consume = 'q', restart = '1h', steps = [{ work = '1s' }, { crash = true }] }
        fault.f.duplicate = 'queue.q'";
    case(text).gives("queue.q.expired == 1; dead_lettered == 1");
}

#[test]
fn a_partition_opens_as_soon_as_its_item_is_dead_lettered() {
    let text = "duration = '20s'
        source.s = { every = '1h', batch = 2, send = 'q' }
        queue.q = { partitions = 1, lease = '1s', max_deliveries = 1 }
        worker.w = { consume = 'q', concurrency = 2, steps = [{ work = '5s' }] }";
    case(text).gives("latency.max == 6s");
}

#[test]
fn an_item_expires_on_time_while_it_backs_off() {
    let text = "duration = '5s'
        source.s = { every = '1h', send = 'q' }
        queue.q = { ttl = '3s', redeliver = '10s' }
        worker.w = { consume = 'q', steps = [{ fail = 'error' }] }";
    case(text).gives("lost.expiry[3s..4s] == 1");
}

#[test]
fn a_run_makes_its_sends_one_after_another_whatever_the_queue_checks() {
    // The first copy takes the consumer's slot, which does not run until the sender has finished.
    let sends = case(
        "duration = '1s'
        source.s = { every = '1h', send = 'w' }
        worker.w.steps = [{ send = 'q', fanout = 3 }]
        queue.q = {}
        worker.quick.consume = 'q'",
    );
    sends.gives("queue.q.depth.max == 2");
    sends.set("queue.q.max_bytes=1GB").gives("queue.q.depth.max == 2");
}

#[test]
fn a_queue_that_dies_forgets_a_delayed_item_that_a_consumer_holds() {
    let held = case(
        "duration = '1m'
        source.s = { every = '1h', send = 'q', delay = '30s' }
        queue.q = { durable = false, delayed = 'consumer' }
        worker.w = { consume = 'q', restart = '1s', steps = [{ work = '1s' }] }
        fault.broker = { at = '5s', kill = 'queue.q' }
        fault.consumer = { at = '10s', kill = 'worker.w' }",
    );
    held.gives("lost.crash == 1");
    held.set("queue.q.durable=true").gives("completed == 1; latency.max == 31s");
}

#[test]
fn a_new_item_does_not_inherit_the_delay_of_one_that_was_purged() {
    let text = "duration = '1m'
        source.first = { every = '1h', batch = 2, send = 'q' }
        source.delayed = { every = '1h', start = '1s', send = 'q', delay = '30m' }
        source.late = { every = '1h', start = '3s', batch = 2, send = 'q' }
        queue.q.delayed = 'consumer'
        worker.w = { consume = 'q', steps = [{ work = '10s' }] }
        fault.f = { at = '2s', purge = 'queue.q' }";
    case(text).gives("lost.purge == 2; source.late.completed == 2; latency.max == 27s");
}

#[test]
fn an_item_that_swaps_its_batchs_unit_for_its_own_gives_that_back_after_its_turn() {
    let text = "duration = '1m'
        resource.pool.capacity = 1
        source.rows = { every = '1h', send = 'loader' }
        source.other = { every = '1h', start = '500ms', send = 'reader' }
        worker.reader.steps = [{ acquire = 'pool' }]
        [worker.loader]
        batch = { count = 1, mode = 'partial' }
        steps = [
          { name = 'all', acquire = 'pool', once = true },
          { release = 'pool' },
          { name = 'own', acquire = 'pool' },
          { name = 'parse', work = '1s' },
          { name = 'insert', work = '5s', once = true },
        ]";
    case(text).gives("source.other.latency.max == 500ms; source.rows.latency.max == 6s");
}

#[test]
fn a_delayed_item_keeps_its_time_when_a_balancer_moves_it() {
    let text = "duration = '1m'
        queue.q = { delayed = 'consumer', backlog = 1 }
        source.s = { every = '1h', send = 'q', delay = '30s' }
        mitigation.late = { at = '1s', add.worker.w = { consume = 'q', balance = 'key' } }
        expect.late = ['source.s.latency.max == 30s']";
    case(text).run().assert_held();
}

#[test]
fn a_dead_letter_whose_work_was_done_after_all_is_no_loss() {
    // `slow` is dead-lettered at 1 s and finishes at 3 s, and its letter expires at 6 s. `other` parks the item.
    let text = "duration = '1m'
        source.s = { every = '1h', send = 't' }
        topic.t.queues = ['slow', 'other']
        queue.slow = { lease = '1s', max_deliveries = 1, dead_letter = 'dead' }
        queue.dead.ttl = '5s'
        queue.other.max_deliveries = 1
        worker.slow.steps = [{ work = '3s' }]
        worker.other.steps = [{ fail = 'error' }]";
    case(text).gives("queue.dead.expired == 1; dead_lettered == 1; lost == 0");
}

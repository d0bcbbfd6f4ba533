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

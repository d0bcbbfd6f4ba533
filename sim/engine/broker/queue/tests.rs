use super::*;
use crate::engine::fixture::*;
use crate::engine::protocol::Acked;
use crate::metric::QueueStat;
use crate::model::ledger::Fate;
use crate::plan::{Backoff, LateAck, Plan};

const HOLDER: ReplicaId = ReplicaId(0);

/// A queue in which copies with the salts `0..waiting` wait.
fn queue(spec: plan::Queue, waiting: u32) -> (Context<'static>, Queue) {
    let mut plan = Plan::default();
    let id = plan.queues.push(spec);
    let mut cx = context(plan);
    let mut queue = Queue::new(&Setup::new(&cx.plan, cx.seed), id);
    assert_eq!(queue.reconfigure(&mut cx, Demand::default()), Layout::Same);
    for salt in 0..waiting {
        let message = Message::new(cx.now, stage(&mut cx), salt);
        queue.push(&cx, message);
        queue.note_waiting(&mut cx, message.since);
    }
    (cx, queue)
}

fn deliver(cx: &mut Context, queue: &mut Queue) -> Delivery {
    let message = queue.pop(cx).unwrap();
    queue.deliver(cx, HOLDER, message)
}

/// Waits for a lease to run out, and puts its copy back.
fn expire_lease(cx: &mut Context, queue: &mut Queue) {
    assert!(matches!(next_event(cx), Event::Lease(_)));
    let (message, _) = queue.on_lease(cx, |_| Time::NEVER).unwrap();
    assert_eq!(queue.give_back(cx, message, Span::ZERO), Return::Requeue);
    queue.requeue(cx, message);
}

#[test]
fn a_full_queue_refuses_blocks_or_drops_its_oldest() {
    let wait = Refusal::Wait(Blocker::Queue(QueueId(0)));
    for (overflow, answer) in [
        (Overflow::Reject, Err(Refusal::Full)),
        (Overflow::Block, Err(wait)),
        (Overflow::DropOldest, Ok(())),
    ] {
        let (mut cx, mut queue) =
            queue(plan::Queue { capacity: 2, overflow, ..Default::default() }, 2);
        let new = stage(&mut cx);
        assert_eq!(queue.admit(&cx.ledger[new], None, |_| true, |_| false, || false), answer);
        if answer.is_ok() {
            queue.push(&cx, Message::new(cx.now, new, 2));
            assert_eq!(queue.pop_overflow(&mut cx).map(|it| it.salt), Some(0));
        }
        assert!(queue.pop_overflow(&mut cx).is_none());
        assert_eq!(queue.depth(), 2);
    }
}

#[test]
fn a_failed_copy_backs_off_until_its_deliveries_are_used_up() {
    let redeliver = Backoff { first: fixed(5), ..Backoff::default() };
    let (mut cx, mut queue) =
        queue(plan::Queue { max_deliveries: 2, redeliver, ..Default::default() }, 1);
    let first = deliver(&mut cx, &mut queue);
    let wait = Span::seconds(5);
    assert_eq!(queue.nack(&cx, &first, Time::NEVER), Nack::GiveBack(wait));
    assert_eq!(queue.give_back(&mut cx, first.message, wait), Return::BackingOff);

    assert!(matches!(next_event(&mut cx), Event::Redeliver(_)));
    let (message, left) = queue.on_redeliver(&mut cx).unwrap();
    assert_eq!((cx.now, queue.give_back(&mut cx, message, left)), (at(5), Return::Requeue));
    queue.requeue(&mut cx, message);
    let second = deliver(&mut cx, &mut queue);
    assert_eq!(queue.give_back(&mut cx, second.message, wait), Return::DeadLetter);
    assert_eq!(queue.read(cx.now, QueueStat::Redeliveries, || 0), Some(1.0));
}

#[test]
fn a_late_acknowledgement_deletes_the_waiting_copy_unless_it_is_refused() {
    for (late_ack, answer, depth) in
        [(LateAck::Accept, Acked::Accepted, 0), (LateAck::Refuse, Acked::Refused, 1)]
    {
        let (mut cx, mut queue) =
            queue(plan::Queue { lease: Span::MINUTE, late_ack, ..Default::default() }, 1);
        let delivery = deliver(&mut cx, &mut queue);
        expire_lease(&mut cx, &mut queue);
        assert_eq!((cx.now, queue.depth(), queue.is_stale(&delivery)), (at(60), 1, true));
        assert_eq!((queue.acknowledge(&mut cx, &delivery).0, queue.depth()), (answer, depth));
    }
}

#[test]
fn a_copy_that_comes_back_after_its_ttl_is_lost() {
    let (mut cx, mut queue) = queue(plan::Queue { ttl: Span::MINUTE, ..Default::default() }, 1);
    let delivery = deliver(&mut cx, &mut queue);
    cx.now = at(60);
    let outcome = queue.give_back(&mut cx, delivery.message, Span::ZERO);
    assert_eq!(outcome, Return::Lost(Fate::LostExpiry));
}

#[test]
fn a_key_that_is_taken_back_leaves_the_queue_fast_once_its_leases_have_ended() {
    let (mut cx, mut queue) = queue(plan::Queue { lease: Span::MINUTE, ..Default::default() }, 1);
    let delivery = deliver(&mut cx, &mut queue);
    queue.spec.lease = Span::FOREVER;
    assert_eq!(queue.reconfigure(&mut cx, Demand::default()), Layout::Same);
    assert!(!queue.is_fast);
    assert_eq!(queue.acknowledge(&mut cx, &delivery), (Acked::Accepted, Release::default()));
    assert!(queue.is_fast);
}

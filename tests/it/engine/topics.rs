//! Fan-out to several queues.

use crate::support::{Case, case};

/// Three items, ten seconds apart, for queues whose workers take 1 and 3 s.
fn fan() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "10s", count = 3, send = "t" }
        topic.t.queues = ["a", "b"]
        queue = { a = {}, b = {} }
        worker.a.steps = [{ work = "1s" }]
        worker.b.steps = [{ work = "3s" }]
        "#,
    )
}

/// `b` has no consumer and room for one.
fn clogged() -> Case {
    fan().set("worker.b.replicas=0; queue.b.capacity=1; queue.b.optional=true")
}

#[test]
fn every_queue_gets_a_copy_and_the_item_needs_them_all() {
    fan().gives("completed == 3; latency.mean == 3s; duplicates == 0; topic.t.sends == 3");
    fan().set("queue.b.optional=true").gives("latency.mean == 1s; worker.b.runs == 3");
}

#[test]
fn the_others_get_their_copies_when_one_queue_refuses() {
    clogged().gives("failed == 2; completed == 1; worker.a.finished == 3; worker.a.wasted == 2");
    let retried = clogged().set("source.s.retry.attempts=3");
    retried.gives("queue.a.sends == 1 + 2 * 3; worker.a.duplicates == 4; topic.t.sends == 7");
}

#[test]
fn an_atomic_topic_delivers_to_all_or_to_none() {
    clogged().set("topic.t.atomic=true").gives("failed == 2; queue.a.sends == 1");
}

#[test]
fn a_blocking_queue_holds_up_the_whole_publish() {
    clogged().set("queue.b.overflow=block").gives("pending == 2; queue.a.sends == 1");
}

#[test]
fn an_ignored_refusal_loses_the_item_only_if_that_queue_was_required() {
    let ignoring = clogged()
        .and("worker.p.steps = [{ send = 't', on_error = 'continue' }]")
        .set("source.s.send=p");
    ignoring.gives("completed == 3");
    ignoring.set("queue.b.optional=false").gives("lost.refused == 2; pending == 1");
}

#[test]
fn bindings_can_change() {
    let rebound = fan().and("rule.r = { at = '5s', set.topic.t.queues = ['a'] }");
    rebound.gives("completed == 3; queue.a.sends == 3; queue.b.sends == 1");
    fan().set("queue.b.enabled=false").gives("completed == 3; queue.b.rejected == 0");
}

#[test]
fn a_topic_with_no_queue_accepts_and_loses_and_a_disabled_one_refuses() {
    fan().set("queue.a.enabled=false; queue.b.enabled=false").gives("lost.refused == 3");
    fan().set("topic.t.enabled=false").gives("failed == 3; queue.a.sends == 0");
}

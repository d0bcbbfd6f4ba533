//! A provider that calls once for each live subscription.

use crate::support::{Case, case};

/// One event at 10 s, for a key with four subscriptions. The receiver takes a second.
fn provider() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1h", start = "10s", send = "p" }
        webhook.p = { call = "w", subscribed = { count = 1, each = 4 } }
        worker.w = { concurrency = "unlimited", steps = [{ name = "job", work = "1s" }] }
        "#,
    )
}

#[test]
fn each_subscription_gets_a_delivery_and_the_event_needs_one() {
    provider().gives(
        "webhook.p.events == 1; webhook.p.deliveries == 4; webhook.p.redundant == 3
         webhook.p.attempts == 4; offered == 1; completed == 1; duplicates == 3",
    );
    provider()
        .set("worker.w.concurrency=1; queue.w.capacity=0")
        .gives("completed == 1; lost == 0; webhook.p.failed == 3; duplicates == 0");
}

#[test]
fn restarts_that_each_subscribe_give_one_more_delivery_each() {
    for restarts in [0, 1, 3] {
        provider()
            .and(&format!("fault.f = {{ every = '2s', count = {restarts}, kill = 'worker.w' }}"))
            .set("webhook.p.subscribed=none; worker.w.startup=[{ subscribe = 'p' }]")
            .gives(&format!(
                "webhook.p.deliveries == 1 + {restarts}; webhook.p.subscribes == 1 + {restarts}"
            ));
    }
}

#[test]
fn dedupe_delivers_once() {
    provider().set("webhook.p.dedupe=true").gives("webhook.p.deliveries == 1; duplicates == 0");
}

#[test]
fn deliveries_leave_evenly_over_the_spread() {
    // At 10, 12, 14 and 16 s.
    provider().set("webhook.p.spread=8s").gives(
        "webhook.p.attempts[..12s] == 1; webhook.p.attempts[16s..16001ms] == 1; latency.max == 1s",
    );
}

#[test]
fn an_event_that_no_delivery_brings_through_is_lost() {
    let lost = "lost.webhook == 1; failed == 0";
    provider().set("worker.w.steps.job.fail=500").gives(lost).gives("webhook.p.failed == 4");
    provider().set("source.s.keys.from=1").gives(lost).gives("webhook.p.deliveries == 0");
    provider().set("webhook.p.enabled=false").gives(lost);
    provider().and("fault.f = { at = '5s', purge = 'webhook.p' }").gives(lost);
}

#[test]
fn a_delivery_that_is_handled_after_its_timeout_still_counts() {
    provider().set("webhook.p.timeout=500ms").gives("completed == 1; webhook.p.failed == 4");
}

#[test]
fn the_provider_retries_by_response_code() {
    let retrying = provider().set("webhook.p.retry={ attempts = 3, backoff = '5s', on = ['503'] }");
    retrying.set("worker.w.steps.job.fail=429").gives("webhook.p.attempts == 4");
    let unavailable = retrying.set("worker.w.steps.job.fail=503");
    unavailable.gives("webhook.p.attempts == 12; webhook.p.deliveries == 4; lost[20s..21s] == 1");
}

/// Adds a subscription every 4 s from the start, to a key that begins with none.
fn leaking() -> Case {
    provider()
        .and("source.refresh = { every = '4s', send = 'refresher', background = true }")
        .and("worker.refresher.steps = [{ name = 'watch', subscribe = 'p' }]")
        .set("webhook.p.subscribed=none")
}

#[test]
fn subscriptions_pile_up_unless_they_expire() {
    leaking().gives("webhook.p.deliveries == 3; webhook.p.subscriptions == 15");
    // At 10 s only those of 4 and 8 s are alive.
    let expiring = leaking().set("webhook.p.expiry=8s");
    expiring.gives("webhook.p.deliveries == 2; webhook.p.subscriptions.max == 2");
    provider().set("webhook.p.expiry=10s").gives("lost == 1; webhook.p.subscriptions == 0");
}

#[test]
fn unsubscribing_what_is_stale_leaves_the_newest() {
    provider()
        .set("source.s.every=10s; worker.w.steps=[{ unsubscribe = 'p', if = 'stale' }]")
        .gives(
            "webhook.p.deliveries == 4 + 4 * 1; webhook.p.unsubscribes == 3
             webhook.p.subscriptions == 1; completed == 5",
        );
}

#[test]
fn outside_a_delivery_unsubscribe_ends_the_oldest() {
    leaking()
        .set("worker.refresher.steps=[{ unsubscribe = 'p' }, { subscribe = 'p' }]")
        .gives("webhook.p.subscriptions.max == 1; webhook.p.unsubscribes == 14");
}

#[test]
fn a_provider_switches_off_an_endpoint_that_keeps_failing() {
    // Failures from 10 s fill the window at 20 s. It is off until 35 s, and again from 45 s.
    provider()
        .set("source.s.every=1s; webhook.p.dedupe=true; worker.w.steps.job.fail=500")
        .set("webhook.p.disable={ errors = '90%', window = '10s', min_calls = 5, for = '15s' }")
        .gives(
            "webhook.p.disabled == 2; webhook.p.attempts == 11 + 11
             webhook.p.attempts[21s..35s] == 0; lost.webhook == 50",
        );
}

#[test]
fn a_subscription_belongs_to_its_key() {
    // One event for each of the keys 0 to 4, of which 2 and 3 are subscribed.
    provider()
        .set("source.s.every=50s; source.s.keys=5; source.s.each_key=true")
        .set("webhook.p.subscribed.from=2; webhook.p.subscribed.count=2")
        .gives("webhook.p.deliveries == 8; completed == 2; lost[..30s] == 2; lost == 3");
}

#[test]
fn a_provider_that_is_off_makes_no_retry() {
    // The attempts are due at 0, 10, 20, 30 and 40 s.
    let off = case(
        r#"
        duration = "1m"
        source.s = { every = "1h", send = "p" }
        webhook.p = { call = "w", subscribed.count = 1, retry = { attempts = 5, backoff = "10s" } }
        worker.w.steps = [{ fail = "503" }]
        fault.f = { at = "5s", set.webhook.p.enabled = false }
        "#,
    );
    off.gives("worker.w.runs == 1; lost == 1");
    off.set("fault.f.for=20s").gives("worker.w.runs == 3; webhook.p.attempts == 3");
}

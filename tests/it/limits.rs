//! A run that would never end, or never fit, stops and names its culprit.

use incident_sim::engine::Limits;
use incident_sim::{Scenario, Study, Verdict};

/// One item passes through `w`. The mitigation `runaway` makes these changes.
fn stops_with(changes: &str, limits: Limits, words: &[&str]) {
    let text = format!(
        "duration = '1h'
        source.s = {{ every = '1d', send = 'q' }}
        queue.q = {{}}
        worker.w = {{ consume = 'q', steps = [{{ name = 'job', work = '1s' }}] }}
        [mitigation.runaway]
        {changes}
        [mitigation.slower]
        set.worker.w.steps.job.work = '2s'"
    );
    let scenario = Scenario::from_toml("runaway", &text).unwrap_or_else(|error| panic!("{error}"));
    let report = Study::new(scenario).limits(limits).run().expect("it can start");
    let runaway = report.variant("runaway").expect("it is reported");
    assert_eq!(runaway.verdict, Verdict::Stopped, "{changes}");
    let reason = &runaway.stopped.as_ref().expect("it says why").reason;
    assert!(words.iter().all(|word| reason.contains(word)), "{reason}");
    assert_eq!(report.metric("baseline", "latency.max"), Some(1.0));
    assert_eq!(report.metric("slower", "latency.max"), Some(2.0));
}

const TIGHT: Limits = Limits { max_events: 100_000, max_live: 10_000, max_hops: 1000 };

#[test]
fn every_kind_of_loop_that_takes_no_time_is_named() {
    let loops = [
        ("set.worker.w.steps.job.send = 'q'", "worker.w.steps.job"),
        ("set.worker.w.steps.job.fail = 'error'", "queue.q"),
        ("set.worker.w = { restart = '0s', steps.job.crash = true }", "queue.q, worker.w"),
        ("set.worker.w = { restart = '0s', memory = '1MB', base_memory = '2MB' }", "worker.w"),
        ("set.queue.q.enabled = false\nset.source.s.retry.attempts = 'unlimited'", "source.s"),
        ("set.source.s.clients = 1\nset.worker.w.steps.job.work = '0s'", "source.s"),
        (
            "add.host.h = { memory = '1MB', restart = '0s' }
            set.worker.w = { host = 'h', restart = '0s', base_memory = '2MB' }",
            "host.h",
        ),
        (
            "add.webhook.k = { call = 'q', subscribed = 1 }\nset.worker.w.steps.job.send = 'k'",
            "worker.w.steps.job",
        ),
    ];
    for (changes, cycle) in loops {
        stops_with(changes, TIGHT, &["takes no time", cycle]);
    }
}

#[test]
fn rules_that_undo_each_other_at_once_are_named() {
    let rules = "add.rule.up = { when = 'worker.w.replicas == 1', set.worker.w.replicas = 2 }
        add.rule.down = { when = 'worker.w.replicas == 2', set.worker.w.replicas = 1 }";
    stops_with(rules, TIGHT, &["takes no time", "rule.down, rule.up"]);
}

#[test]
fn a_fan_out_that_doubles_names_where_the_copies_are() {
    let doubles = "add.worker.w.steps.split = { send = 'q', fanout = 2, after = 'job' }
        set.worker.w.steps.job.work = '1ms'";
    stops_with(doubles, TIGHT, &["--max-live", "queue.q"]);
}

#[test]
fn a_loop_that_takes_little_time_names_the_busiest_part() {
    let spins = "add.worker.w.steps.again = { send = 'q', after = 'job' }
        set.worker.w.steps.job.work = '1us'";
    stops_with(spins, TIGHT, &["--max-events", ".w"]);
}

#[test]
fn many_items_at_one_instant_are_no_loop() {
    let text = "duration = '1s'
        source.s = { every = '1d', batch = 5000, send = 'a' }
        worker.a.steps = [{ send = 'b' }]
        worker.b.steps = [{ work = '0s' }]";
    let scenario = Scenario::from_toml("crowd", text).expect("it is valid");
    let report = Study::new(scenario).limits(TIGHT).run().expect("it can start");
    assert_eq!(report.metric("baseline", "completed"), Some(5000.0));
}

#[test]
fn a_call_that_recurses_without_end_stops_at_the_live_limit() {
    let changes = "set.worker.w = { concurrency = 'unlimited', steps.job.call = 'q' }";
    // Long enough that a search for deadlocks which went link by link would never finish.
    let limits = Limits { max_live: 100_000, ..Limits::default() };
    stops_with(changes, limits, &["--max-live", "queue.q"]);
}

#[test]
fn replicas_that_would_not_fit_in_memory_are_never_started() {
    let changes = "set.worker.w.replicas = 10_000_000";
    stops_with(changes, Limits::default(), &["2GB of memory", "worker.w"]);
}

#[test]
fn a_link_that_moves_more_than_can_be_counted_stops_the_run() {
    // The nineteenth transfer passes 2^64 bytes.
    let changes = "add.link.wire = {}
        add.worker.w.steps.ship = { transfer = 'wire', size = '1000PB', after = 'job' }
        set.source.s.every = '1m'";
    stops_with(changes, Limits::default(), &["at 18min", "link.wire"]);
}

use incident_sim::engine::Limits;
use incident_sim::{Report, Verdict};

use super::{STEADY, assert_says, run, study};
use crate::support::case;

fn mitigated(overlay: &str) -> Report {
    run(&[STEADY, "[mitigation.m]", overlay])
}

fn verdict(overlay: &str) -> Verdict {
    mitigated(overlay).variants[1].verdict
}

#[test]
fn cost_counts_above_one_percent_and_latency_above_ten() {
    assert_eq!(verdict("set.meter.runs.price = '$0.0101'"), Verdict::NoEffect);
    assert_eq!(verdict("set.meter.runs.price = '$0.0102'"), Verdict::Worse);
    assert_eq!(verdict("set.meter.runs.price = '$0.0098'"), Verdict::Better);
    assert_eq!(verdict("set.worker.w.steps.job.work = '92ms'"), Verdict::NoEffect);
    assert_eq!(verdict("set.worker.w.steps.job.work = '88ms'"), Verdict::Better);
}

#[test]
fn an_item_counts_as_unfinished_once_it_is_plainly_overdue() {
    let paused_at = |at| verdict(&format!("add.fault.f = {{ at = '{at}', pause = 'worker.w' }}"));
    assert_eq!(paused_at("998.5s"), Verdict::NoEffect);
    assert_eq!(paused_at("997.5s"), Verdict::Worse);
}

#[test]
fn saving_money_by_doing_no_work_never_wins() {
    let report = mitigated("set.worker.w.replicas = 0");
    let outcome = &report.variants[1];
    assert_eq!((outcome.verdict, outcome.improved.len()), (Verdict::Worse, 0));
    assert_says(&report, "completed 1,000 → 0");
    // A fifth of the work is still done.
    assert_eq!(verdict("set.worker.w.steps.job.work = '5s'"), Verdict::TradeOff);
}

#[test]
fn a_what_if_is_not_ranked() {
    let report = mitigated("what_if = true\nset.meter.runs.price = '$0'");
    assert_eq!(report.variants[1].verdict, Verdict::WhatIf);
    assert_eq!(report.variants[1].improved, ["cost"]);
}

#[test]
fn doubts_are_said() {
    let warnings = |overlay| mitigated(overlay).warnings.join("\n");
    assert_says(warnings("set.queue.jobs.capacity = 50"), "m: changed nothing");
    assert_says(
        warnings("set.source.jobs.every = '2s'"),
        "m: offered is 500 against the baseline's 1,000",
    );
    assert_says(warnings("set.worker.w.replicas = 2"), "extra replicas of worker.w");
    let priced = "set.worker.w.replicas = 2
        add.meter.hours = { usage = 'worker.w.replica_time', price = '$1/h' }";
    assert_eq!(warnings(priced), "");
    assert_says(
        run(&[super::RANDOM, "[mitigation.m]\nset.queue.jobs.order = 'lifo'"]).warnings.join(""),
        "unpriced",
    );
}

#[test]
fn padding_a_short_run_decides_no_verdict() {
    // A day is less than the 36 free hours, so both bills are padded to nothing.
    let report = run(&[r#"
        duration = "1d"
        source.files = { every = "1min", size = "60MB", send = "w" }
        worker.w.steps = [{ name = "get", transfer = "l", direction = "in" }]
        link.l.bandwidth = "1Gbps"
        meter.m = { usage = "link.l.bytes", percentile = 95, price = "$1/Mbps" }
        mitigation.twice.add.worker.w.steps.again = { after = "get", transfer = "l", direction = "in" }
    "#]);
    assert_eq!(report.metric("twice", "cost"), Some(0.0));
    assert!(report.variants[1].worsened.contains(&"cost".to_owned()));
    assert_says(&report, "projected cost $8.00 → $16.00");
    assert_says(report.warnings.join("\n"), "the verdicts compare projected bills");
}

#[test]
fn a_stopped_variant_meets_no_expectation_and_the_others_still_run() {
    let text = "[mitigation.m]\nset.worker.w.replicas = 0\n[expect]\nall = ['lost == 0']";
    let limits = Limits { max_live: 100, ..Limits::default() };
    let report = study(&[STEADY, text]).limits(limits).seeds(2).run().unwrap();
    let misses: Vec<_> = report.misses().map(|(outcome, _)| outcome.name.as_str()).collect();
    assert_eq!(misses, ["m"]);
    assert_eq!(report.variants[1].verdict, Verdict::Stopped);
    assert_eq!(report.metric("baseline", "completed"), Some(1000.0));
}

#[test]
fn an_expectation_may_read_a_variant_that_is_not_shown() {
    let text = "[mitigation]
        half.set.meter.runs.price = '$0.005'
        free.set.meter.runs.price = '$0'
        [expect]
        free = ['cost < half.cost']
        half = ['cost > $100']";
    let report = study(&[STEADY, text]).only(["free"]).unwrap().run().unwrap();
    let names: Vec<_> = report.assert_held().variants.iter().map(|it| it.name.as_str()).collect();
    assert_eq!(names, ["baseline", "free"]);
    assert_eq!(report.variants[1].expectations[0].right, Some(5.0));
}

#[test]
fn a_report_with_only_the_first_keys_still_opens() {
    let saved = r#"{ "format": 1, "scenario": "s", "seed": 7, "warnings": [], "from_the_future": 1,
        "variants": [{ "name": "stream", "verdict": "trade-off", "fingerprint": "9f2c",
                       "metrics": { "cost": null, "lost": 0, "latency.p99": 41.2 } }] }"#;
    let report: Report = serde_json::from_str(saved).unwrap();
    assert_eq!((report.seeds, report.variants[0].verdict), (1, Verdict::TradeOff));
    let again = serde_json::to_string(&report).unwrap();
    assert_says(again, r#"{"cost":null,"lost":0,"latency.p99":41.2}"#);
}

#[test]
fn a_metric_of_ones_own_may_read_another_variant() {
    let text = "duration = '100s'
        source.s = { every = '1s', send = 'w' }
        worker.w = {}
        meter.m = { usage = 'completed', price = '$1' }
        mitigation.cheap.set.meter.m.price = '$0.25'
        metric = { saving = 'baseline.cost - cost', each = 'saving / completed' }
        expect.baseline = ['saving == $0', 'cheap.each == $0.75', 'cheap.saving[..20s] == $15']";
    let report = case(text).run();
    assert!(report.held(), "{report}");
    assert_eq!(report.metric("cheap", "saving"), Some(75.0));
    assert_eq!(report.metric("cheap", "each"), Some(0.75));
    assert!(report.to_string().contains("$75.00"));

    let refusal = |more| case(text).and(more).read().unwrap_err();
    assert!(refusal("rule.r.when = 'each > $1'").contains("`each` reads another variant"));
    let mistyped = case(&text.replace("baseline.cost", "baseline.costs")).read().unwrap_err();
    assert!(mistyped.contains("unknown metric `costs`"), "{mistyped}");
}

#[test]
fn sparing_a_host_or_moving_a_metric_of_ones_own_is_not_called_nothing() {
    let filling = case(
        "duration = '10s'
        source.s = { every = '1s', size = '1MB', send = 't' }
        topic.t.queues = ['w', 'unread']
        worker.w = {}
        queue.unread = { host = 'h', optional = true, durable = false }
        host.h = { memory = '5MB', restart = '1ms' }
        mitigation.unbind.set.topic.t.queues = ['w']",
    );
    filling.never_warns("changed nothing");
    let roomy = filling.set("host.h.memory=1GB");
    roomy.warns("changed nothing");
    roomy.and("metric.held = 'host.h.memory.max'").never_warns("changed nothing");
}

use incident_sim::engine::Limits;
use incident_sim::report::{Format, Screen};
use incident_sim::study::BisectReport;

use super::{STEADY, assert_says, study};

fn bisect(vary: &str, until: &str) -> BisectReport {
    study(&[STEADY]).bisect(vary, until).unwrap().run().unwrap()
}

/// Bronson et al., "Metastable Failures in Distributed Systems" (HotOS 2021), section 2.1: a
/// database good for 300 queries a second, with one retry, is stable below 150.
#[test]
fn it_finds_the_published_threshold_of_metastability() {
    let system = study(&[r#"
        duration = "10min"
        source.web = { rate = "280/s", even = true, call = "db", timeout = "1s", retry.attempts = 2 }
        worker.db.steps = [{ work = "3.333333ms" }]
        fault.outage = { at = "1min", for = "10s", pause = "worker.db" }
    "#]);
    let bisection = system.bisect("source.web.rate=50/s..280/s", "failed[9m..] > 0").unwrap();
    let report = bisection.probes(5).run().unwrap();
    let (good, bad) = (report.good.unwrap(), report.bad.unwrap());
    assert!(140.0 < good && good < bad && bad < 160.0 && bad <= 1.01 * good, "{good} to {bad}");
}

#[test]
fn good_may_be_the_higher_value_and_counts_stay_whole() {
    let slow = study(&[STEADY]).set("worker.w.steps.job.work=36.5s").unwrap();
    let bisection = slow.bisect("worker.w.replicas=1..1000", "queue.jobs.depth > 0").unwrap();
    let report = bisection.run().unwrap();
    assert_eq!((report.good, report.bad), (Some(37.0), Some(36.0)));
}

#[test]
fn every_flip_is_reported() {
    // Within 10% of $50 is from 4.5 to 5.5 cents a run.
    let report = bisect("meter.runs.price=$0..$0.10", "cost ~ $50");
    let [up, down] = &report.flips[..] else { panic!("{:?}", report.flips) };
    assert!(up.good < 0.045 && 0.045 <= up.bad && up.bad <= 1.01 * up.good, "{up:?}");
    assert!(down.bad <= 0.055 && 0.055 < down.good && down.good <= 1.01 * down.bad, "{down:?}");
    assert_eq!(report.good, Some(up.good));
}

#[test]
fn no_flip_is_said_plainly() {
    let report = bisect("worker.w.steps.job.work=1ms..500ms", "lost > 0");
    assert_eq!((report.good, report.bad), (None, None));
    assert_says(report.render(Format::Text, Screen::PLAIN), "lost > 0 is false throughout");
}

#[test]
fn a_stopped_run_is_unknown() {
    // The backlog passes 100 long before it reaches the 500 that is asked about.
    let limited = study(&[STEADY]).limits(Limits { max_live: 100, ..Limits::default() });
    let bisection = limited.bisect("worker.w.steps.job.work=100ms..5s", "pending > 500").unwrap();
    let report = bisection.run().unwrap();
    assert!(report.stopped() && report.flips.is_empty());
    assert_says(report.label.warnings.join("\n"), "the answer is unknown");
}

#[test]
fn it_asks_about_the_chosen_mitigation() {
    let pair = study(&[STEADY, "[mitigation.pair]\nset.worker.w.replicas = 2"]).only(["pair"]);
    let bisection =
        pair.unwrap().bisect("worker.w.steps.job.work=1s..9s", "queue.jobs.depth.max > 1");
    let report = bisection.unwrap().run().unwrap();
    assert!((1.98..2.03).contains(&report.bad.unwrap()), "{:?}", report.flips);
}

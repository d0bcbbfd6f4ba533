use std::sync::Arc;

use incident_sim::engine::Progress;
use incident_sim::study::Status;
use incident_sim::{Error, Verdict};

use super::{RANDOM, assert_says, study};

fn each_seed(metric: &str, seeds: std::ops::Range<u64>) -> Vec<f64> {
    let alone = |seed| study(&[RANDOM]).seed(seed).run().unwrap().metric("baseline", metric);
    seeds.map(|seed| alone(seed).unwrap()).collect()
}

#[test]
fn the_interval_covers_the_true_mean_95_times_in_100() {
    // The first and last items are left out, so that the queue is in its steady state.
    let queue = study(&["measure_from = '100s'\nmeasure_until = '1900s'", RANDOM]).seeds(5);
    let covers = |index: &u64| {
        let report = queue.clone().seed(1 + 5 * index).run().unwrap();
        let [low, high] = report.variants[0].intervals["latency.mean"].unwrap();
        // 1 / (service rate - arrival rate)
        (low..=high).contains(&2.0)
    };
    let covered = (0..200).filter(covers).count();
    assert!((180..=198).contains(&covered), "{covered} of 200");
}

#[test]
fn a_mitigation_that_changes_nothing_differs_by_exactly_zero() {
    let text = "[mitigation.m]\nset.queue.jobs.capacity = 1000";
    let report = study(&[RANDOM, text]).seeds(20).run().unwrap();
    let outcome = &report.variants[1];
    assert_eq!(outcome.deltas["latency.mean"], Some([0.0, 0.0]));
    assert!(outcome.deltas.values().flatten().all(|&delta| delta == [0.0, 0.0]));
    assert_eq!(outcome.verdict, Verdict::NoEffect);
}

#[test]
fn figures_are_the_means_of_consecutive_seeds() {
    let offered = each_seed("offered", 7..10);
    let mean = offered.iter().sum::<f64>() / 3.0;
    let variance = offered.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / 2.0;
    let report = study(&[RANDOM]).seed(7).seeds(3).run().unwrap();
    assert_eq!(report.metric("baseline", "offered"), Some(mean));
    let [_, high] = report.variants[0].intervals["offered"].unwrap();
    assert!((high - mean - 4.302_652_73 * (variance / 3.0).sqrt()).abs() < 1e-6);
}

#[test]
fn a_difference_within_the_noise_decides_nothing() {
    // One seed in a few loses an item, so the paired interval includes zero.
    let text = "[mitigation.m]\nadd.worker.w.steps.f = { after = 'job', fail = 'x', final = true, chance = '0.02%' }";
    let report = study(&[RANDOM, text]).seeds(10).run().unwrap();
    let [low, high] = report.variants[1].deltas["failed"].unwrap();
    assert!(low < 0.0 && 0.0 < high, "the premise: {low} to {high}");
    assert_eq!(report.variants[1].verdict, Verdict::NoEffect);
    assert_says(report.warnings.join("\n"), "more seeds may make the verdict `worse`");
}

#[test]
fn a_condition_must_hold_on_each_seed_unless_it_is_a_mean() {
    let text =
        "[expect]\nall = ['offered > 1000', 'mean(offered) ~ 1000', 'offered > mean(offered)']";
    let offered = each_seed("offered", 1..21);
    let above = |limit: f64| offered.iter().filter(|&&it| it > limit).count() as u64;
    let first_miss = offered.iter().position(|&it| it <= 1000.0).unwrap();

    let report = study(&[RANDOM, text]).seeds(20).run().unwrap();
    let [each, mean, mixed] = &report.variants[0].expectations[..] else { panic!() };
    assert_eq!((each.status, each.held), (Status::Missed, above(1000.0)));
    assert_eq!(
        (each.missed_on, each.left),
        (Some(first_miss as u64 + 1), Some(offered[first_miss]))
    );
    assert_eq!(mean.status, Status::Held);
    assert_eq!(mixed.held, above(offered.iter().sum::<f64>() / 20.0));

    let alone = study(&[RANDOM, text]).run().unwrap();
    assert_eq!(alone.variants[0].expectations[1].status, Status::NotJudged);
}

#[test]
fn a_mean_over_a_null_fails() {
    // About a third of these runs complete nothing.
    let text = "[expect]\nall = ['mean(latency.p99) < 1h']";
    let report = study(&[RANDOM, text]).set("duration=3s").unwrap().seeds(30).run().unwrap();
    assert!(report.metric("baseline", "latency.p99").is_some() && !report.held());
    assert_says(report.warnings.join("\n"), "latency.p99 is null on");
}

#[test]
fn a_failed_test_names_the_seed_and_how_to_replay_it() {
    let slowest = each_seed("latency.p99", 1..11);
    let top = slowest.iter().copied().fold(0.0, f64::max);
    let seed = slowest.iter().position(|&it| it == top).unwrap() + 1;
    let text = format!("[expect]\nall = ['latency.p99 < {}s']", top - 1e-6);
    let report = study(&[RANDOM, &text]).seeds(10).run().unwrap();
    let check = std::panic::AssertUnwindSafe(|| report.assert_held().held());
    let message = std::panic::catch_unwind(check).unwrap_err().downcast::<String>().unwrap();
    assert_says(&message, &format!("failed on seed {seed}:"));
    assert_says(&message, &format!("sim run test --seed {seed} --mitigation baseline\n"));
}

#[test]
fn a_cancelled_study_gives_no_report() {
    let progress = Arc::new(Progress { cancelled: true.into(), ..Progress::default() });
    let result = study(&[RANDOM]).seeds(1_000_000).progress(progress).run();
    assert!(matches!(result, Err(Error::Cancelled)));
}

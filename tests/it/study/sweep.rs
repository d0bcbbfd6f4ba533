use incident_sim::report::{Format, Screen};

use super::{RANDOM, STEADY, assert_says, study};

#[test]
fn a_grid_has_every_combination_with_the_last_axis_fastest() {
    let vary = ["source.jobs.every=1s, 2s", "meter.runs.price=$1,$2,$3"];
    let sweep = study(&[STEADY]).sweep(vary).unwrap().metrics(["cost", "completed[..100s]"]);
    let report = sweep.unwrap().run().unwrap();
    let expected = "\
source.jobs.every,meter.runs.price,variant,verdict,cost,completed[..100s]
1,1,baseline,baseline,1000,100
1,2,baseline,baseline,2000,100
1,3,baseline,baseline,3000,100
2,1,baseline,baseline,500,50
2,2,baseline,baseline,1000,50
2,3,baseline,baseline,1500,50
";
    assert_eq!(report.render(Format::Csv, Screen::PLAIN), expected);
    assert_says(report.render(Format::Html, Screen::PLAIN), "meter.runs.price across");
}

#[test]
fn values_may_be_words_distributions_or_a_range() {
    let values =
        |vary| study(&[STEADY]).sweep([vary]).unwrap().run().unwrap().axes.remove(0).values;
    assert_eq!(values("queue.jobs.order=fifo,lifo"), ["fifo", "lifo"]);
    assert_eq!(values("worker.w.replicas=1..4"), ["1", "2", "3", "4"]);
    assert_eq!(values("queue.jobs.ttl=1h..6h")[..3], ["1h", "1h30m", "2h"]);
    assert_eq!(values("worker.w.steps.job.work=1ms,{ uniform = ['1ms', '2ms'] }").len(), 2);
}

#[test]
fn bad_grids_are_refused_before_anything_runs() {
    let error = |vary: &[&str]| study(&[STEADY]).sweep(vary).err().unwrap();
    assert_says(error(&["worker.w.replica=1,2"]), "replicas");
    assert_says(error(&["worker.w.replicas=1,lots"]), "lots");
    assert_says(error(&["queue.jobs.capacity=1,000"]), "write 1000");
    assert_says(error(&["queue.jobs.capacity="]), "missing");
    assert_says(error(&["queue.jobs.capacity=1", "queue.jobs.capacity=2"]), "twice");
}

#[test]
fn a_swept_path_that_a_mitigation_sets_is_said_and_can_be_swept_for_it_alone() {
    let system = study(&[STEADY, "[mitigation.m]\nset.worker.w.replicas = 4"]);
    let last_point = |vary| {
        let report = system.sweep([vary]).unwrap().run().unwrap();
        let replicas = report.points[1].variants.iter().map(|it| it.metric("worker.w.replicas"));
        (replicas.flatten().collect::<Vec<_>>(), report.label.warnings.join("\n"))
    };
    let (replicas, warnings) = last_point("worker.w.replicas=2,3");
    assert_eq!(replicas, [3.0, 3.0]);
    assert_says(warnings, "m: it sets worker.w.replicas too, and your value overrides its own");
    assert_eq!(last_point("mitigation.m.set.worker.w.replicas=2,3").0, [1.0, 3.0]);
}

#[test]
fn sensitivity_ranks_numbers_by_how_far_they_move_the_result() {
    let fee = "[meter.rent]\nfee = '$50'";
    let ranking = study(&[STEADY, fee]).sensitivity().unwrap().run().unwrap().sensitivity.unwrap();
    assert_eq!((ranking.metric.as_str(), ranking.result), ("cost", Some(60.0)));
    let cents = |it: &incident_sim::study::Influence| (it.swing.unwrap() * 100.0).round();
    let swings: Vec<_> = ranking.numbers.iter().map(|it| (it.path.as_str(), cents(it))).collect();
    // An item every 0.9 s makes 1,112 runs, and one every 1.1 s makes 910.
    let expected = [
        ("meter.rent.fee", 1000.0),
        ("source.jobs.every", 202.0),
        ("meter.runs.price", 200.0),
        ("worker.w.steps.job.work", 0.0),
    ];
    assert_eq!(swings, expected);
}

#[test]
fn sensitivity_reaches_inside_a_distribution() {
    let sweep = study(&[RANDOM]).seeds(20).sensitivity().unwrap().metrics(["latency.mean"]);
    let first = sweep.unwrap().run().unwrap().sensitivity.unwrap().numbers.remove(0);
    assert_eq!(first.path, "worker.w.steps.job.work.exponential");
    // 1.1 / (1 - 0.55) - 0.9 / (1 - 0.45)
    assert!((first.swing.unwrap() - 0.808).abs() < 0.08, "{first:?}");
}

#[test]
fn every_variant_measures_a_window() {
    let slower = "[mitigation.m]\nset.source.jobs.every = '2s'";
    for expected in ["", "[expect]\nbaseline = ['completed[900s..] > 0']"] {
        let study = study(&[STEADY, slower, expected]);
        let window = ["completed[900s..]"];
        let sweep = study.sweep(["worker.w.replicas=1,2"]).unwrap().metrics(window).unwrap();
        let point = sweep.run().unwrap().points.remove(1);
        let figures: Vec<_> = point.variants.iter().map(|it| it.metric(window[0])).collect();
        assert_eq!(figures, [Some(100.0), Some(50.0)]);
        let ranking = study.only(["m"]).unwrap().sensitivity().unwrap().metrics(window).unwrap();
        assert_eq!(ranking.run().unwrap().sensitivity.unwrap().result, Some(50.0));
    }
}

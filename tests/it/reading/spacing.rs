//! When the items of a replayed bucket arrive.

use incident_sim::scenario::Scenario;
use incident_sim::study::{Report, Study};

use super::assert_has;
use crate::folder::Folder;

/// A server that takes 80 ms, called by a replay of minutes with these counts.
fn server(counts: &[u64], more: &str) -> Folder {
    let folder = Folder::with(&[
        &format!("duration = '{}min'", counts.len()),
        "worker.w.steps = [{ name = 'serve', work = '80ms' }]",
        "source.s = { replay = { file = 't.csv', rows = 'counts', bucket = '1min' }, call = 'w' }",
        more,
    ]);
    let rows = counts.iter().zip(0..).map(|(count, minute)| format!("{},{count}\n", minute * 60));
    folder.write("t.csv", &format!("time,n\n{}", rows.collect::<String>()));
    folder
}

fn run(folder: &Folder, seed: u64) -> Report {
    let scenario = Scenario::load(folder.path("s.toml")).unwrap();
    Study::new(scenario).seed(seed).run().unwrap()
}

#[test]
fn a_replayed_rate_queues_as_poisson_traffic_does() {
    // M/D/1 at half load: 80 ms of service, and a wait of 0.5 * 80 / (2 * (1 - 0.5)) = 40 ms.
    // Fixing the count in each minute takes about 1% off the wait.
    let report = run(&server(&[375; 400], "mitigation.even.set.source.s.even = true"), 1);
    let mean = report.metric("baseline", "latency.mean").unwrap();
    assert!((mean / 0.120 - 1.0).abs() < 0.015, "{mean}");
    assert_eq!(report.metric("even", "latency.max"), Some(0.080));
}

#[test]
fn each_bucket_keeps_its_count() {
    let expected = "expect.baseline = ['offered[..1m] == 7', 'offered[1m..2m] == 0', \
                    'offered[2m..3m] == 500', 'offered[3m..] == 1']";
    let folder = server(&[7, 0, 500, 1], expected);
    (0..20).for_each(|seed| assert!(run(&folder, seed).held()));
}

#[test]
fn times_are_uniform_over_a_bucket() {
    // Of 60,000 uniform times, a third has 20,000 with a standard deviation of 115.
    let thirds = ["..20s", "20s..40s", "40s.."]
        .map(|third| format!("'offered[{third}] > 19550', 'offered[{third}] < 20450'"));
    let report = run(&server(&[60_000], &format!("expect.baseline = [{}]", thirds.join(","))), 1);
    assert!(report.held(), "{report}");

    // A lone item is as likely to come late as early: 100 of 200, give or take 7.
    let folder = server(&[1], "expect.baseline = ['offered[..30s] == 1']");
    let early = (0..200).filter(|&seed| run(&folder, seed).held()).count();
    assert!((75..=125).contains(&early), "{early}");
}

#[test]
fn variants_meet_the_same_traffic_and_seeds_do_not() {
    let folder = server(
        &[600; 3],
        "mitigation.other.add.source.a = { rate = '5/s', send = 'q' }\nqueue.q = {}",
    );
    let mean = |seed, variant| run(&folder, seed).metric(variant, "source.s.latency.mean");
    assert_eq!(mean(1, "baseline"), mean(1, "other"));
    assert_ne!(mean(1, "baseline"), mean(2, "baseline"));
}

#[test]
fn events_have_no_spacing_to_choose() {
    let ran = server(&[1], "")
        .sim("check s.toml --set source.s.replay.rows=events --set source.s.even=true");
    assert_has(&ran.err, "`even` means nothing without `rate`, or a `replay` of buckets");
}

#[test]
fn the_load_has_the_replayed_sizes_and_the_busiest_bucket() {
    let folder = Folder::with(&[
        "duration = '20s'\nworker.w.steps = [{ work = '1ms/B' }]\n[source.s]\nsend = 'w'\nsize = '100B'",
        "replay = { file = 't.csv', rows = 'counts', size = 'size', key = 'key' }",
    ]);
    folder.write("t.csv", "time,key,n,size\n0,a,10,700\n10,a,20,\n10,b,10,100\n");
    let scenario = Scenario::load(folder.path("s.toml")).unwrap();
    let load = &scenario.variants()[0].loads()[0];
    // The mean size is (10 * 700 + 30 * 100) / 40 = 250 B, which takes 250 ms.
    assert_eq!((load.mean, load.peak, load.capacity), (2.0, 3.0, 4.0));
}

//! The same seed gives the same report, and a failure says how to get it again.

use std::process::Command;
use std::time::Duration;

use incident_sim::live::{self, Context, Error, Handler, Item};
use incident_sim::study::{Merged, Shard, merge};
use incident_sim::{Report, Scenario, Study};
use madsim::task::spawn;
use tokio::sync::mpsc;

use super::support::study;

/// Its outcome depends on the order in which tasks run, and on that of a hash set.
#[expect(clippy::disallowed_types, reason = "a handler may well use one")]
async fn race(_: Item, cx: Context) -> live::Result {
    let (finish, mut finishers) = mpsc::unbounded_channel();
    for runner in std::collections::HashSet::from([1_u64, 2, 3, 4]) {
        let finish = finish.clone();
        spawn(async move { finish.send(runner) });
    }
    let winner = finishers.recv().await.unwrap_or_default();
    tokio::select! {
        biased;
        () = cx.work(Duration::from_millis(2 * winner)) => Ok(()),
        () = madsim::time::sleep(Duration::from_millis(5)) => Err(Error::new("timeout")),
    }
}

fn racing() -> Study {
    let text = "
        duration = '10s'
        source.clock = { every = '10ms', send = 'app' }
        worker.app = {}
        expect.all = ['failed < 510']
    ";
    study(text).live("baseline", [Handler::new("app", race)]).unwrap()
}

fn json(report: &Report) -> String {
    serde_json::to_string(report).unwrap()
}

/// Runs the test below in a new process, and returns all that it printed.
fn in_new_process(seed: Option<&str>) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_live_race_that_fails", "--ignored", "--nocapture"]).env_remove("SIM_SEED");
    let output = command.envs(seed.map(|seed| ("SIM_SEED", seed))).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Half of 1,000 items fail, give or take 16, so about a quarter of the seeds miss.
#[test]
#[ignore = "it fails on purpose, for the tests beside it"]
fn a_live_race_that_fails() {
    let report = racing().seeds(20).run().unwrap();
    println!("{}", json(&report));
    report.assert_held();
}

#[test]
fn a_live_race_gives_the_same_report_in_another_process() {
    assert!(in_new_process(None).contains(&json(&racing().seeds(20).run().unwrap())));
    // Nothing in the scenario is random, so this difference is the race's alone.
    let fingerprint = |seed| racing().seed(seed).run().unwrap().variants[0].fingerprint.clone();
    assert_ne!(fingerprint(1), fingerprint(2));
}

#[test]
fn a_live_failure_prints_a_seed_that_replays_it() {
    let failure = in_new_process(None);
    let (_, command) = failure.split_once("replay it with: SIM_SEED=").expect(&failure);
    let (seed, rest) = command.split_once(' ').unwrap();
    assert!(rest.starts_with("cargo test live::replay::a_live_race_that_fails\n"), "{rest}");

    let replayed = in_new_process(Some(seed));
    assert!(replayed.contains(&format!("failed on seed {seed}:")), "{replayed}");
    assert!(replayed.contains(&json(&racing().seed(seed.parse().unwrap()).run().unwrap())));
    assert!(in_new_process(Some("seven")).contains("SIM_SEED must be a whole number"));
}

#[test]
fn shards_of_live_studies_merge_only_if_the_studies_are_the_same() {
    let text = "duration = '10s'\nsource.s = { every = '1s', send = 'w' }\nworker.w = {}";
    let study = Study::new(Scenario::from_toml("s", text).unwrap());
    let handler = Handler::new("w", |_, _| async { Ok(()) });
    let study = study.live("baseline", [handler]).unwrap().seeds(2);
    let folder = tempfile::tempdir().unwrap();
    let merged = |other: Study| {
        merge([(&study, 0), (&other, 1)].map(|(study, index)| {
            let piece = study.run_shard(Shard::new(index, 2).unwrap()).unwrap();
            let path = folder.path().join(index.to_string());
            std::fs::write(&path, serde_json::to_vec(&piece).unwrap()).unwrap();
            path
        }))
    };
    let Ok(Merged::Run(reports)) = merged(study.clone()) else { panic!("they are the same") };
    assert_eq!(reports[0].metric("baseline", "completed"), Some(10.0));
    for other in [study.clone().seed(9), study.clone().set("source.s.every=2s").unwrap()] {
        assert!(merged(other).unwrap_err().to_string().contains("does not match"));
    }
}

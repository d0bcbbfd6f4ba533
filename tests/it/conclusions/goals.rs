//! `[goal]`: what the owner wants, and which variants give it.

use super::*;

/// Fifteen calls a second need one and a half replicas.
const SYSTEM: &str = "duration = '10m'
    source.users = { rate = '15/s', even = true, call = 'api', timeout = '2s' }
    worker.api.steps = [{ work = '100ms' }]
    meter.pods = { usage = 'worker.api.replica_time', price = '$6/h' }
    mitigation.four.set.worker.api.replicas = 4
    mitigation.two.set.worker.api.replicas = 2
    mitigation.slower = { with = ['four'], set.source.users.timeout = '5s', set.worker.api = { replicas = 20, steps.1.work = '900ms' } }";

const GOAL: &str =
    "goal = { require = ['response.p99 < 800ms', 'failed < 0.1% * offered'], minimize = 'cost' }";

#[test]
fn the_report_leads_with_what_meets_the_goal_and_explains_what_the_baseline_misses() {
    let report = run(&[SYSTEM, GOAL]);
    let told = text(&report);
    let mut rest = told.as_str();
    for words in [
        "simulated What meets the goal two cost $2.00",
        "four cost $4.00",
        "What misses the goal slower misses response.p99 < 800ms: 900ms against 800ms; cost $20.00",
        "baseline misses response.p99 < 800ms",
        "What went wrong - It misses the goal response.p99 < 800ms",
        "Why:",
        "worker.api had its 1 slot busy",
    ] {
        assert_says(rest, words);
        rest = rest.split_once(words).unwrap().1;
    }
    let met = ["baseline", "four", "two", "slower"].map(|it| report.metric(it, "goal.met"));
    assert_eq!(met, [0.0, 1.0, 1.0, 0.0].map(Some));
    assert_says(
        text(&run(&[SYSTEM, &GOAL.replace("minimize", "maximize")])),
        "meets the goal four",
    );
    assert_says(run(&[SYSTEM, &GOAL.replace("800ms", "1ms")]), "Nothing meets the goal");
}

#[test]
fn a_goal_changes_no_exit_code_but_its_metric_can() {
    let folder = Folder::with(&[SYSTEM, GOAL]);
    assert_eq!(folder.sim("run s.toml").code, 0);
    let found = folder
        .sim("bisect s.toml --vary worker.api.replicas=1..8 --until goal.met==1 --format json")
        .json();
    assert_eq!([&found["good"], &found["bad"]], [1, 2]);
    assert_eq!(
        Folder::with(&[SYSTEM, GOAL, "expect.all = ['goal.met == 1']"]).sim("run s.toml").code,
        1
    );
    let own = run(&[SYSTEM, GOAL, "metric.score = '10 * goal.met'"]);
    assert_eq!(own.metric("two", "score"), Some(10.0));
}

#[test]
fn work_that_no_meter_prices_does_not_win_the_goal() {
    let moved = "mitigation.moved.set.worker.api.replicas = 0
        mitigation.moved.add.worker.free = { like = 'api', consume = 'api', replicas = 2 }";
    let ample = "set = ['source.users.rate=5/s']\nmitigation.two.set.meter.pods.price = '$1/h'";
    let system = SYSTEM.replace("mitigation.two.set.worker.api.replicas = 2", "");
    assert_says(text(&run(&[ample, &system, moved, GOAL])), "What meets the goal two cost $0.17");
}

#[test]
fn with_several_seeds_a_goal_must_be_met_on_each() {
    let chancy = "duration = '100s'
        source.s = { every = '1s', call = 'w' }
        worker.w.steps = [{ fail = 'x', chance = '0.7%' }]
        goal.require = 'failed == 0'";
    let report = study(&[chancy]).seeds(20).run().unwrap();
    let share = report.metric("baseline", "goal.met").unwrap();
    assert!(0.2 < share && share < 0.8 && !report.variants[0].goal.as_ref().unwrap().met);
    assert_says(
        text(&report),
        &format!("misses failed == 0 on {} of 20 seeds", (20.0 * (1.0 - share)).round()),
    );
}

#[test]
fn a_latency_of_nothing_is_the_worst_there_is() {
    let system = "measure_from = '5m'\nmetric.tail = 'latency.p99'";
    let study = study(&[system, SYSTEM]).set("source.users.even=false").unwrap();
    for until in ["latency.p99 > 800ms", "tail > 800ms", "response.p99[6m..] > 800ms"] {
        let found = study.bisect("source.users.rate=1/s..20/s", until).unwrap().run().unwrap();
        assert_eq!(found.flips.len(), 1, "{until}");
        assert_eq!(found.probes.last().map(|it| (it.holds, it.left)), Some((Some(true), None)));
    }
    assert_says(
        text(&run(&[system, SYSTEM, GOAL])),
        "baseline misses response.p99 < 800ms: null against 800ms",
    );
}

#[test]
fn a_figure_can_be_told_from_its_target() {
    // 12 of 10,000 fail, and 5 with the fix.
    let system = "duration = '10000s'
        source.s = { every = '1s', call = 'w' }
        worker.w = {}
        fault.f = { at = '100s', for = '12s', error = 'worker.w' }
        mitigation.fix.set.fault.f.for = '5s'
        metric.success = 'completed / offered'
        expect.all = ['success >= 99.9%']";
    let told = text(&run(&[system]));
    assert_says(&told, "baseline missed success >= 99.9%: 99.88% against 99.9%");
    assert_says(&told, "99.95%");
}

#[test]
fn a_goal_that_makes_no_sense_is_refused_with_its_line() {
    let refusals = [
        ("goal.minimise = 'cost'", "minimize"),
        ("goal = { minimize = 'cost', maximize = 'throughput' }", "not both"),
        ("goal.minimize = 'cost < $5'", "belongs in `require`"),
        ("goal.require = ['cost']", "must compare"),
        ("goal.require = ['mean(cost) < $5']", "each seed"),
        ("goal.require = ['goal.met == 1']", "cannot depend"),
        ("goal.minimize = 'cost'\nrule.r.when = 'goal.met == 0'", "until the run is over"),
        ("goal.minimize = 'cost'\nexpect.all = ['goal.met[..1m] == 1']", "takes no window"),
    ];
    for (goal, words) in refusals {
        let error =
            Scenario::from_toml("test", &[SYSTEM, goal].join("\n")).unwrap_err().to_string();
        assert_says(&error, words);
        assert!(error.contains("test:8") || error.contains("test:9"), "{error}");
    }
    // A file's own names win.
    let named = "mitigation.goal.set.worker.api.replicas = 2\nmetric.met = 'failed'\nexpect.all = ['goal.met == 0']";
    assert!(run(&[SYSTEM, named]).held());
}

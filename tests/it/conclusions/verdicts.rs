//! A verdict is a difference that neither chance, nor survivors, nor a gap in the prices explains.
//!
//! `VERDICT_SEEDS=400 cargo test --test it chance -- --nocapture` tries more seeds.

use incident_sim::Verdict::{self, *};
use rayon::prelude::*;

use super::*;

#[track_caller]
fn verdict(system: &str, mitigation: &str) -> (Verdict, String) {
    let report = run(&[system, "[mitigation.m]", mitigation]);
    (report.variants[1].verdict, text(&report))
}

/// 20 of 2,020 items are poison.
const POISON: &str = "duration = '2000s'
    source.jobs = { every = '1s', send = 'w' }
    source.poison = { every = '100s', send = 'w' }
    queue.w = { max_deliveries = 3, redeliver = '1s' }
    worker.w = { concurrency = 20, steps = [{ work = '100ms' }, { name = 'bug', fail = '500', if = 'from.poison' }] }";

/// It does five of the ten items that arrive each second.
const OVERLOAD: &str = "duration = '1000s'
    source.s = { every = '100ms', send = 'w' }
    queue.w = {}
    worker.w.steps = [{ work = '200ms' }]";

#[test]
fn moving_items_among_the_unfinished_is_no_fix() {
    let moves = [
        "set.queue.w.max_deliveries = 'unlimited'",
        "set.queue.w = { max_deliveries = 'unlimited', redeliver = '0s' }",
        "set.queue.w.redeliver = '1y'",
    ];
    // After an outage, items that did complete have taken longer than most of the poison has.
    let outage = format!("{POISON}\nfault.f = {{ at = '10s', for = '800s', pause = 'worker.w' }}")
        .replace("from.poison", "size > 1B")
        .replace("'100s',", "'100s', size = '1kB',");
    for (system, mitigation) in
        [POISON, &outage].into_iter().flat_map(|it| moves.map(|to| (it, to)))
    {
        let (verdict, told) = verdict(system, mitigation);
        assert!(matches!(verdict, NoEffect | Worse), "{told}");
    }
    assert_says(
        verdict(POISON, moves[2]).1,
        "no more items complete (dead-lettered 20 → 0, pending 0 → 20)",
    );
    assert_eq!(verdict(POISON, "set.worker.w.steps.bug.enabled = false").0, Better);
}

#[test]
fn a_dead_letter_is_better_than_a_loss() {
    let discards = POISON.replace("redeliver =", "dead_letter = 'discard', redeliver =");
    assert_eq!(verdict(&discards, "set.queue.w.dead_letter = 'none'").0, Better);
    assert_eq!(verdict(POISON, "set.queue.w.dead_letter = 'discard'").0, Worse);
}

#[test]
fn what_is_merely_in_progress_does_not_count() {
    // 500 are in progress at the end, or 480 if the work is 4% quicker.
    let long = OVERLOAD.replace(
        "worker.w.steps = [{ work = '200ms' }]",
        "worker.w = { concurrency = 999, steps = [{ work = '50s' }] }",
    );
    assert_eq!(verdict(&long, "set.worker.w.steps.1.work = '48s'").0, NoEffect);
}

#[test]
fn doing_next_to_nothing_is_worse_unless_another_source_gains() {
    let priced = format!("{OVERLOAD}\nmeter.m = {{ usage = 'worker.w.runs', price = '$1' }}");
    assert_eq!(verdict(&priced, "set.worker.w.replicas = 0").0, Worse);
    let flooded = "duration = '100s'
        source.flood = { every = '1ms', call = 'w' }
        source.users = { rate = '10/s', call = 'w' }
        queue.w.capacity = 10
        worker.w.steps = [{ name = 'shed', fail = '429', if = 'from.flood', enabled = false }, { work = '5ms' }]";
    let (verdict, told) = verdict(flooded, "set.worker.w.steps.shed.enabled = true");
    assert_eq!(verdict, TradeOff, "{told}");
}

#[test]
fn a_small_source_that_gets_clearly_worse_is_named() {
    let system = "duration = '1000s'
        source.users = { every = '10ms', call = 'w' }
        source.payments = { every = '50s', call = 'w' }
        worker.w.steps = [{ name = 'flaky', fail = '500', chance = '10%', if = 'from.users' }, { name = 'guard', fail = '403', if = 'from.payments', enabled = false }]";
    let fix = "set.worker.w.steps.flaky.chance = '8%'";
    assert_eq!(verdict(system, fix).0, Better);
    for system in [system.to_owned(), system.replace("'50s',", "'50s', background = true,")] {
        let (verdict, told) =
            verdict(&system, &format!("{fix}\nset.worker.w.steps.guard.enabled = true"));
        assert_eq!(verdict, TradeOff);
        assert_says(told, "but source.payments.failed 0 → 20");
    }
}

#[test]
fn survivors_do_not_flatter() {
    assert_eq!(verdict(OVERLOAD, "set.queue.w.order = 'lifo'").0, Worse);
    // The rescued items take 100 s, and the rest as long as before.
    let outage = "duration = '1000s'
        source.s = { every = '1s', call = 'w' }
        worker.w = { concurrency = 999, steps = [{ work = '10ms' }] }
        fault.f = { at = '100s', for = '100s', error = 'worker.w' }";
    assert_eq!(
        verdict(outage, "set.source.s.retry = { attempts = 2, backoff = '100s' }").0,
        Better
    );
}

#[test]
fn order_and_mean_latency_count() {
    let racing = "duration = '1000s'
        source.s = { rate = '10/s', keys = 10, send = 'w' }
        queue.w = {}
        table.t = {}
        worker.w = { concurrency = 20, steps = [{ work = { uniform = ['1ms', '20ms'] } }, { write = 't', ordered = true }] }";
    let (found, told) = verdict(racing, "set.queue.w.partitions = 'unlimited'");
    assert_eq!(found, Better);
    assert_says(&told, "Why: queue.w has no partitions");
    assert_says(&told, "What works m out of order");
    // Every tenth item takes a second either way.
    let mixed = "duration = '1000s'
        source.quick = { every = '100ms', send = 'w' }
        source.slow = { every = '1s', send = 'w' }
        worker.w = { concurrency = 20, steps = [{ name = 'a', work = '500ms', if = 'from.quick' }, { work = '1s', if = 'from.slow' }] }";
    let (found, told) = verdict(mixed, "set.worker.w.steps.a.work = '300ms'");
    assert_eq!(found, Better);
    assert_says(told, "What helps m mean latency");
}

/// An hour's 3,600 runs are well within the allowance, and a month's 2,592,000 are not.
#[test]
fn bills_with_an_allowance_are_compared_as_projected() {
    let system = "duration = '1h'
        source.s = { every = '1s', send = 'w' }
        worker.w.steps = [{ work = '100ms' }]
        meter.m = { usage = 'worker.w.runs', price = '$1/1k', free = '1M' }";
    let (verdict, told) =
        verdict(system, "set.worker.w.steps.1.work = '50ms'\nset.meter.m.price = '$2/1k'");
    assert_eq!(verdict, TradeOff);
    assert_says(&told, "but projected cost $1,592.00 → $3,184.00");
}

#[test]
fn moving_work_to_where_no_meter_prices_it_saves_nothing() {
    let system = "duration = '1h'
        source.s = { every = '1s', send = 'w' }
        worker.w = { replicas = 4, steps = [{ work = '100ms' }] }
        meter.m = { usage = 'worker.w.replica_time', price = '$1/h' }";
    let split = |replicas: u32, more: &str| {
        verdict(
            system,
            &format!(
                "set.worker.w.replicas = 1\nadd.worker.x = {{ like = 'w', consume = 'w', replicas = {replicas} }}\n{more}"
            ),
        )
    };
    let (found, told) = split(3, "");
    assert_eq!(found, NoEffect);
    assert_says(told, "no meter prices worker.x, so moving work there counts as no saving");
    assert_eq!(split(1, "").0, NoEffect);
    assert_says(
        split(3, "add.meter.own = { usage = 'worker.x.replica_time', price = '$0/h' }").1,
        "cost $4.00 → $1.00",
    );
}

#[test]
fn what_works_removes_nearly_all_of_the_leading_harm() {
    assert_says(
        verdict(OVERLOAD, "set.worker.w.concurrency = 3").1,
        "What works m pending 5,000 → 0",
    );
    let priced = format!("{OVERLOAD}\nmeter.m = {{ usage = 'worker.w.runs', price = '$1' }}");
    let told = verdict(&priced, "set.meter.m.price = '$0'").1;
    assert_says(told, "What helps m cost $5,000.00 → $0.00; still 5,000 unfinished");
}

/// On how many seeds in a hundred a mitigation gets one of these verdicts.
fn how_often(system: &str, mitigation: &str, verdicts: &[Verdict]) -> f64 {
    let seeds: u64 = std::env::var("VERDICT_SEEDS").map_or(40, |it| it.parse().unwrap());
    let study = study(&[system, "[mitigation.m]", mitigation]);
    let gets = |&seed: &u64| {
        verdicts.contains(&study.clone().seed(seed).run().unwrap().variants[1].verdict)
    };
    // Far enough apart that no two share the seeds that confirm them.
    let share = 100.0 * (0..seeds).into_par_iter().map(|it| it * 100).filter(gets).count() as f64
        / seeds as f64;
    println!("{verdicts:?} on {share}% of {seeds} seeds: {mitigation}");
    share
}

/// Runs the same steps under another name, which redraws them and changes nothing else.
fn redrawn(step: &str) -> String {
    format!(
        "set.worker.w.steps.old.enabled = false\nadd.worker.w.steps.new = {{ after = 'old', {step} }}"
    )
}

#[test]
fn chance_is_not_a_fix() {
    let cases = [
        ("rate = '5/s', call = 'w'", "concurrency = 9", "fail = '500', chance = '2%'"),
        ("rate = '5/s', call = 'w'", "concurrency = 9", "fail = '500', chance = '0.05%'"),
        ("rate = '4/s', send = 'w'", "concurrency = 1", "work = { exponential = '230ms' }"),
        ("clients = 5, call = 'w'", "concurrency = 1", "work = { exponential = '200ms' }"),
        // One rare crash fails hundreds of calls, and one slow call can set off a storm.
        ("rate = '5/s', call = 'w'", "restart = '1m'", "crash = true, chance = '0.03%'"),
        (
            "rate = '4/s', call = 'w', timeout = '3s', retry.attempts = 3",
            "concurrency = 1",
            "work = { exponential = '170ms' }",
        ),
    ];
    for (source, worker, step) in cases {
        let system = format!(
            "duration = '10m'\nsource.s = {{ {source} }}\nworker.w = {{ {worker}, steps = [{{ name = 'old', {step} }}] }}"
        );
        assert!(how_often(&system, &redrawn(step), &[Better, Worse, TradeOff]) <= 5.0);
    }
}

#[test]
fn a_real_fix_stands_out_from_chance() {
    let system = "duration = '1000s'
        source.s = { rate = '5/s', call = 'w' }
        worker.w.steps = [{ name = 'old', fail = '500', chance = '10%' }]";
    assert!(how_often(system, "set.worker.w.steps.old.chance = '8%'", &[Better]) >= 90.0);
    assert!(how_often(system, &redrawn("fail = '500', chance = '8%'"), &[Better]) >= 90.0);
}

#[test]
fn every_format_and_a_shard_give_the_same_verdict() {
    let system = "duration = '10m'
        source.s = { rate = '5/s', call = 'w' }
        worker.w.steps = [{ name = 'old', fail = '500', chance = '2%' }]
        mitigation.real.set.worker.w.steps.old.chance = '1%'
        [mitigation.luck]";
    let folder = Folder::with(&[system, &redrawn("fail = '500', chance = '2%'")]);
    let json = folder.sim("run s.toml --format json").json();
    assert_eq!([1, 2].map(|it| json["variants"][it]["verdict"].clone()), ["better", "no-effect"]);
    assert_eq!(json["variants"][2]["unconfirmed"], serde_json::json!(["failed"]));
    assert_says(folder.sim("run s.toml --format csv").out, ",luck,no-effect,");
    folder.sim("run s.toml --shard 0/2 --out a");
    folder.sim("run s.toml --shard 1/2 --out b");
    assert_eq!(folder.sim("merge a b").out, folder.sim("run s.toml").out);
}

#[test]
fn turning_the_traffic_away_is_no_fix() {
    let system = "duration = '100s'
        source.s = { every = '100ms', call = 'w' }
        worker.w = {}
        fault.f = { at = '50s', error = 'worker.w' }";
    assert_eq!(verdict(system, "at = '50s'\nset.source.s.enabled = false").0, NoEffect);
}

/// The one item is born at time zero.
#[test]
fn a_variant_that_changes_a_figure_is_not_said_to_change_nothing() {
    let system = "duration = '10s'\nsource.s = { every = '1h', send = 'w' }\nworker.w.steps = [{ work = '2s' }]";
    assert!(!verdict(system, "set.worker.w.steps.1.work = '1s'").1.contains("changed nothing"));
}

#[test]
fn a_diff_does_not_let_survivors_or_totals_hide_a_loss() {
    let cron = "source.cron = { every = '1s', send = 'c', background = true }\nworker.c.steps = [{ work = '500ms' }]";
    let folder = Folder::with(&[OVERLOAD, cron]);
    let diff = |from: &str, to: &str| {
        folder.write("new.toml", &folder.read("s.toml").replace(from, to));
        folder.sim("diff s.toml new.toml").out.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_says(
        diff("queue.w = {}", "queue.w.order = 'lifo'"),
        "But pending.oldest rises from 8.34min to 16.7min.",
    );
    assert_says(diff("'500ms'", "'2s'"), "source.cron.pending rises from 0 to 501");
}

#[test]
fn a_diff_does_not_compare_the_totals_of_runs_that_cover_different_times() {
    let folder = Folder::with(&[OVERLOAD]);
    folder.write("new.toml", &OVERLOAD.replace("1000s", "2000s"));
    assert_says(folder.sim("diff s.toml new.toml").out, "The runs differ in length");
    folder.write("new.toml", &OVERLOAD.replace("100ms", "50ms"));
    let stopped = folder.sim("diff s.toml new.toml --max-events 22000");
    assert_says(stopped.out, "The new run was stopped early");
}

/// The old goal is met on about half of the seeds, and the new one on none.
#[test]
fn a_diff_never_calls_a_lost_goal_noise() {
    let system = "duration = '10m'
        source.web = { rate = '10/s', call = 'api' }
        worker.api = { concurrency = 10, steps = [{ work = '50ms' }, { fail = '500', chance = '0.1%' }] }
        goal.require = 'failed < 6'";
    let folder = Folder::with(&[system]);
    folder.write("new.toml", &system.replace("0.1%", "1%"));
    let json = folder.sim("diff s.toml new.toml --format json").json();
    let changes = json["scenarios"][0]["changes"].as_array().unwrap();
    let goal = changes.iter().find(|it| it["metric"] == "goal.met").unwrap();
    assert_eq!(goal["within_noise"], false);
}

//! What must hold of every scenario, tried on generated ones.
//!
//! `PROPTEST_CASES=100000 cargo test --test it properties::every` tries more of them.

mod cost;
mod found;
mod generate;
mod grammar;
mod readers;
mod recount;
mod reports;
mod sketch;

use std::collections::BTreeSet;
use std::sync::Arc;

use incident_sim::engine::{self, Engine, Limits, Options};
use incident_sim::metric::{Metric, Run};
use incident_sim::plan::{self, Keyed, Plan};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sketch::{Case, Cases, Sketch, Table};

const SEED: u64 = 1;

/// Tight, since many generated scenarios never settle.
fn options() -> Options {
    let limits = Limits { max_events: 3000, max_live: 300, max_hops: 300 };
    Options { limits, ..Options::default() }
}

fn run(plan: &Arc<Plan>) -> Run {
    engine::run(plan, SEED, &options())
}

/// Takes one instant at a time with the engine's state checked after each, and recounts the trace.
fn run_with_checks(plan: &Arc<Plan>) -> Run {
    let mut traces = Vec::new();
    let mut tracer = |trace| traces.push(trace);
    let mut engine = Engine::new(plan, SEED, &options(), Some(&mut tracer));
    while !engine.is_over() {
        let next = engine.next_time();
        engine.run_until(next);
        engine.check();
    }
    let is_drained = engine.is_drained();
    let run = engine.finish();
    if run.stopped.is_none() {
        recount::check(plan, &traces, &run, is_drained);
    }
    run
}

/// Every metric of the first run, but those `excused`, is the same in the second. A run that stops
/// does so at a count of events, which is no outcome.
fn assert_same(first: &Run, second: &Run, excused: &[&str]) {
    if first.stopped.is_some() || second.stopped.is_some() {
        return;
    }
    for (name, value) in first.metrics.iter().filter(|(name, _)| !excused.contains(name)) {
        assert_eq!(value, second.metrics.get(name), "{name} differs");
    }
}

fn assert_edit_changes_nothing(case: &Case, excused: &[&str], edit: impl Fn(&mut Vec<Table>)) {
    let mut edited = case.sketch.clone();
    edit(&mut edited.0);
    if let Some(plan) = Sketch::plan(&edited) {
        assert_same(&run(&case.plan), &run(&plan), excused);
    }
}

/// These are about the whole system and all its faults.
const TIMINGS: &[&str] = &["time_to_detect", "time_to_recover"];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_item_is_accounted_for_and_nothing_stalls(case in Cases) {
        let (checked, plain) = (run_with_checks(&case.plan), run(&case.plan));
        assert_same(&plain, &checked, &[]);
        let has_stopped = plain.stopped.or(checked.stopped).is_some();
        assert!(has_stopped || plain.fingerprint == checked.fingerprint);
    }

    #[test]
    fn following_metrics_over_time_changes_nothing(case in Cases) {
        let is_plain = |metric: &Metric| metric.stat().is_some();
        let series = case.plan.catalog.values().copied().filter(is_plain).collect();
        let watched = engine::run(&case.plan, SEED, &Options { series, buckets: 7, ..options() });
        assert_same(&run(&case.plan), &watched, &[]);
    }

    #[test]
    fn the_order_of_tables_and_keys_changes_nothing(case in Cases) {
        let mut reordered = case.sketch.clone();
        reordered.0[1..].sort_by_key(|table| std::cmp::Reverse(table.component()));
        reordered.0.iter_mut().for_each(|table| table.keys.reverse());
        let reordered = reordered.plan().expect("it says the same");
        let (first, second) = (run(&case.plan), run(&reordered));
        assert_same(&first, &second, &[]);
        assert_eq!((first.fingerprint, first.stopped), (second.fingerprint, second.stopped));
    }

    #[test]
    fn unrelated_components_change_nothing(case in Cases) {
        // Named to come first, so that every index moves.
        let others = [
            ("source.a", "every = '500ms'\ncount = 9\nsend = 'a'\nbackground = true"),
            ("queue.a", "lease = '1s'"),
            ("worker.a", "replicas = 2\nsteps = [{ work = '1s' }, { send = 'b' }]"),
            ("queue.b", "ttl = '1s'"),
        ];
        assert_edit_changes_nothing(&case, TIMINGS, |tables| {
            tables.extend(others.map(|(path, keys)| Table::new(path, vec![keys.into()])));
        });
    }

    #[test]
    fn a_fault_undone_at_once_changes_nothing(case in Cases) {
        assert_edit_changes_nothing(&case, TIMINGS, |tables| {
            tables.push(case.fleeting_fault.clone());
        });
    }

    /// Such limits take the engine off its fast paths, so this compares those with the general ones.
    #[test]
    fn a_limit_never_reached_changes_nothing(case in Cases) {
        // A run that will time out is not deadlocked.
        assert_edit_changes_nothing(&case, &["deadlocked"], |tables| {
            for table in tables {
                let limit = match table.header.split('.').next() {
                    Some("[queue") => "max_bytes = '1000GB'",
                    Some("[worker") => "timeout = '1000d'",
                    _ => continue,
                };
                if table.keys.iter().all(|key| key.split(' ').next() != limit.split(' ').next()) {
                    table.keys.push(limit.into());
                }
            }
        });
    }
}

/// Seeded, unless `PROPTEST_RNG_SEED` says otherwise.
pub fn config() -> Config {
    let asked = Config::default();
    let rng_seed =
        if asked.rng_seed == RngSeed::Random { RngSeed::Fixed(SEED) } else { asked.rng_seed };
    Config {
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 10_000,
        max_global_rejects: u32::MAX,
        ..asked
    }
}

/// A new key needs a line in `grammar.rs`.
#[test]
fn the_generator_writes_every_key() {
    let sketches = (0..400).map(|seed| generate::Generator::new(seed).sketch());
    let text: String = sketches.map(|sketch| format!("{sketch:?}")).collect();
    let words: BTreeSet<&str> =
        text.split(" =").filter_map(|before| before.rsplit([' ', '\n', '.']).next()).collect();
    let parts: [&mut dyn Keyed; 14] = [
        &mut plan::Source::default(),
        &mut plan::Route::default(),
        &mut plan::Queue::default(),
        &mut plan::Topic::default(),
        &mut plan::Worker::default(),
        &mut plan::Step::default(),
        &mut plan::Supervisor::default(),
        &mut plan::Host::default(),
        &mut plan::Link::default(),
        &mut plan::Resource::default(),
        &mut plan::Table::default(),
        &mut plan::Webhook::default(),
        &mut plan::Meter::default(),
        &mut plan::Trigger::default(),
    ];
    let names = parts.into_iter().flat_map(|part| part.keys()).flat_map(|key| key.names);
    let is_written = |name: &&&str| name.rsplit('.').next().is_some_and(|it| words.contains(it));
    let missing: Vec<_> = names.filter(|name| !is_written(name)).collect();
    assert!(missing.is_empty(), "the grammar lacks {missing:?}");
}

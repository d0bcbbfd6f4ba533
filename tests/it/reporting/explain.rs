//! `sim explain` must find each cause from the run, whatever the components are called.

use std::collections::BTreeMap;

use incident_sim::report::{Format, Screen};
use incident_sim::study::explain::{Explanation, Mechanism};
use incident_sim::{Scenario, Study};
use toml::{Table, Value};

use super::*;

fn explain(parts: &[&str]) -> Explanation {
    Study::new(Scenario::from_toml("test", &parts.join("\n")).unwrap()).explain().unwrap()
}

fn text(explanation: &Explanation) -> String {
    explanation.render(Format::Text, Screen::PLAIN)
}

#[track_caller]
fn assert_cause(explanation: &Explanation, mechanism: Mechanism, component: &str, words: &[&str]) {
    let cause = explanation.cause.as_ref().map(|it| (it.mechanism, it.component.as_str()));
    assert_eq!(cause, Some((mechanism, component)), "{}", text(explanation));
    words.iter().for_each(|words| assert_says(flat(&text(explanation)), words));
}

/// A new name for each component and step, in the opposite alphabetical order.
struct Disguise(BTreeMap<String, String>);

impl Disguise {
    const SECTIONS: &str =
        "source queue topic worker supervisor host link resource table webhook meter fault rule";

    fn new(file: &Table) -> Disguise {
        let components = || file.values().filter_map(Value::as_table).flatten();
        let steps = components().filter_map(|(_, it)| it.get("steps")?.as_array()).flatten();
        let steps = steps.filter_map(|step| step.get("name")?.as_str());
        let mut names: Vec<&str> =
            components().map(|(name, _)| name.as_str()).chain(steps).collect();
        names.sort_unstable();
        let renamed =
            |(index, name): (usize, &&str)| (name.to_string(), format!("x{}", 900 - index));
        Disguise(names.iter().enumerate().map(renamed).collect())
    }

    fn text(&self, text: &str) -> String {
        let word = |word| self.0.get(word).map_or(word, String::as_str);
        let dotted = |path| str::split(path, '.').map(word).collect::<Vec<_>>().join(".");
        text.split(' ').map(dotted).collect::<Vec<_>>().join(" ")
    }

    fn value(&self, parent: &str, value: &Value) -> Value {
        let names = parent == "steps" || Disguise::SECTIONS.split(' ').any(|it| it == parent);
        let entry = |(key, inner): (&String, &Value)| {
            (if names { self.text(key) } else { key.clone() }, self.value(key, inner))
        };
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => {
                Value::Array(items.iter().map(|it| self.value("", it)).collect())
            }
            Value::Table(table) => Value::Table(table.iter().map(entry).collect()),
            other => other.clone(),
        }
    }
}

/// Explains a copy of an incident with every name changed and all of its prose taken out.
#[track_caller]
fn assert_incident(name: &str, mechanism: Mechanism, component: &str, words: &[&str]) {
    let mut file: Table = Scenario::load(name).unwrap().text().parse().unwrap();
    file.retain(|key, _| {
        !["title", "about", "mitigation", "expect", "metric", "search"].contains(&key)
    });
    let disguise = Disguise::new(&file);
    let copy = toml::to_string(&disguise.value("", &Value::Table(file))).unwrap();
    assert!(!copy.contains(component), "{copy}");

    let explanation = explain(&[&copy]);
    // What stands between braces is a name.
    let renamed = |words: &&str| -> String {
        let pieces = words.split(['{', '}']).enumerate();
        pieces
            .map(|(at, piece)| if at % 2 == 1 { disguise.text(piece) } else { piece.to_owned() })
            .collect()
    };
    let words: Vec<String> = words.iter().map(renamed).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    assert_cause(&explanation, mechanism, &disguise.text(component), &words);
    assert!(text(&explanation).lines().count() <= 55, "{}", text(&explanation));
}

#[test]
fn the_oom_loop_is_a_few_items_that_kill_their_worker() {
    let words = [
        "step {download} buffers the whole item",
        "{queue.jobs} then redelivers",
        "Kills do not count",
        "TB moved: {large-videos}:",
    ];
    assert_incident(
        "oom-retry-loop",
        Mechanism::CrashLoop,
        "worker.uploader.steps.download",
        &words,
    );
}

#[test]
fn the_storm_is_subscriptions_whose_expiry_is_never_stored() {
    let words = [
        "{worker.refresher.steps.watch} subscribes again whenever {table.expiry} misses, and nothing ever writes",
        "{fault.safeguard-dropped} it mattered",
    ];
    assert_incident("webhook-storm", Mechanism::FanOut, "worker.refresher.steps.watch", &words);
}

#[test]
fn the_lost_orders_are_an_unread_queue_that_fills_its_host() {
    let words =
        ["of {host.rmq1} at", "blocked {worker.publisher1}", "{queue.buffer1} is not durable"];
    assert_incident("unbound-queue", Mechanism::UnreadQueue, "queue.orphan", &words);
}

#[test]
fn the_restarts_are_a_blocking_call_to_one_slow_process() {
    let words = [
        "a blocking call to {queue.schema}",
        "one at a time",
        "{supervisor.pipeline} allows no restarts",
        "{queue.buffer} is not durable",
    ];
    assert_incident(
        "blocking-schema-call",
        Mechanism::Crashes,
        "worker.processor.steps.check",
        &words,
    );
}

#[test]
fn the_backlog_is_a_prefetch_of_one() {
    let words = ["prefetch = 1 lets it use only 1", "{queue.logs} had caught up"];
    assert_incident("log-backlog", Mechanism::Bottleneck, "worker.processor", &words);
}

#[test]
fn a_healthy_system_is_called_so_however_busy() {
    for (rate, seed) in [(0.5, 1), (0.8, 2), (0.9, 3), (0.9, 4)] {
        let explanation = explain(&[&format!(
            "duration = '1d'\nseed = {seed}\nsource.s = {{ rate = '{rate}/s', send = 'w' }}\n\
             worker.w.steps = [{{ work = {{ exponential = '1s' }} }}]"
        )]);
        assert!(explanation.healthy, "{}", text(&explanation));
        assert_says(text(&explanation), "Nothing went wrong");
    }
}

#[test]
fn a_loop_has_its_amplification_and_its_dearest_item() {
    // 8 + 10 deliveries of 9 items. The large one moves 10 x 500 MB of 5.4 GB.
    let explanation = explain(&[POISON]);
    let words = [
        "a loop of 10 kills",
        "1 of 9 items made 92.6% of the 5.4GB moved: large:0",
        "charged $5.40",
    ];
    assert_cause(&explanation, Mechanism::CrashLoop, "worker.w.steps.fetch", &words);
    assert_eq!(explanation.cause.unwrap().amplification, Some(2.0));
}

#[test]
fn only_the_faults_that_did_harm_mattered() {
    let faults = r#"
        fault.between-calls = { at = "10.5s", for = "100ms", pause = "worker.api" }
        fault.outage = { at = "20s", for = "10s", error = "worker.api" }
    "#;
    let explanation = explain(&[faults, CALLS]);
    let faults: Vec<_> =
        explanation.faults.iter().map(|it| (it.fault.as_str(), it.mattered)).collect();
    assert_eq!(faults, [("fault.between-calls", false), ("fault.outage", true)]);
    assert_cause(&explanation, Mechanism::Fault, "fault.outage", &["without it, failed 10 → 0"]);
    assert_eq!(explanation.stays_down, None);
}

/// Three tries at 80/s are more than the 100/s that the server can do, and one try is less.
#[test]
fn a_retry_storm_stays_down_and_a_plain_backlog_does_not() {
    let storm = |attempts: u32| {
        explain(&[&format!(
            r#"duration = "5m"
            source.s = {{ rate = "80/s", call = "api", timeout = "1s", retry.attempts = {attempts} }}
            worker.api.steps = [{{ work = "10ms" }}]
            fault.blip = {{ at = "1m", for = "10s", pause = "worker.api" }}"#
        )])
    };
    let words =
        ["feedback loop", "stays down after its trigger has gone: fault.blip ended at 1m10s"];
    assert_cause(&storm(3), Mechanism::Fault, "fault.blip", &words);
    assert!(storm(3).findings.iter().any(|it| it.mechanism == Mechanism::RetryLoop));
    assert_cause(&storm(1), Mechanism::Fault, "fault.blip", &["paused worker.api"]);
    assert_eq!(storm(1).stays_down, None);
}

#[test]
fn other_mechanisms_are_told_apart() {
    use Mechanism::*;
    let cases = [
        (
            Bottleneck,
            "worker.w",
            "received 1/s and only 0.",
            "worker.w = { concurrency = 2, steps = [{ work = '4s' }] }",
        ),
        (
            Bottleneck,
            "resource.pool",
            "which has a capacity of only 2",
            "resource.pool.capacity = 2\nworker.w = { concurrency = 9, steps = [{ acquire = 'pool' }, { work = '4s' }] }",
        ),
        (
            Bottleneck,
            "link.net",
            "full at 8Mbps",
            "link.net.bandwidth = '8Mbps'\nworker.w = { concurrency = 9, steps = [{ transfer = 'net', size = '2MB' }] }",
        ),
        (
            Bottleneck,
            "worker.db",
            "was waiting on queue.db",
            "worker.db.steps = [{ work = '2s' }]\nworker.w = { concurrency = 9, steps = [{ call = 'db' }] }",
        ),
        (
            RedeliveryLoop,
            "queue.w",
            "its 20s lease runs out",
            "queue.w.lease = '20s'\nworker.w = { concurrency = 500, steps = [{ work = '50s' }] }",
        ),
        (
            Cycle,
            "worker.w.steps.2",
            "round a loop",
            "meter.m = { usage = 'worker.w.runs', price = '$1' }\nworker.w = { concurrency = 500, steps = [{ work = '1s' }, { send = 'w', chance = '90%' }] }",
        ),
        (
            FullHost,
            "host.h",
            "then blocked worker.w for",
            "host.h = { memory = '9MB', at_limit = 'block' }\ntopic.t.queues = ['q']\nqueue.q = { host = 'h', overhead = '100kB', optional = true }\nworker.q = { concurrency = 999, steps = [{ work = '500s' }] }\nworker.w.steps = [{ send = 't' }]",
        ),
        (
            Fault,
            "fault.f",
            "paused worker.w at 2m",
            "fault.f = { at = '2m', pause = 'worker.w' }\nworker.w.steps = []",
        ),
        (
            Deadlock,
            "worker.w.steps.2",
            "takes a second while it holds one",
            "resource.pool.capacity = 1\nworker.w.steps = [{ acquire = 'pool' }, { acquire = 'pool' }]",
        ),
        (
            Errors,
            "worker.w.steps.check",
            "code 500",
            "worker.w.steps = [{ name = 'check', fail = '500', chance = '10%' }]",
        ),
        (
            Crashes,
            "worker.w.steps.die",
            "at step die",
            "queue.w = {}\nworker.w.steps = [{ name = 'die', crash = true, chance = '2%' }]",
        ),
    ];
    for (mechanism, component, words, system) in cases {
        let explanation =
            explain(&["duration = '10m'\nsource.s = { every = '1s', send = 'w' }", system]);
        assert_cause(&explanation, mechanism, component, &[words]);
    }
}

#[test]
fn a_bottleneck_is_found_among_too_many_components_for_series() {
    let idle: String = (0..600).map(|n| format!("worker.idle{n}.steps = []\n")).collect();
    let busy = "duration = '10m'\nsource.s = { every = '1s', send = 'w' }\nworker.w.steps = [{ work = '2s' }]";
    assert_cause(
        &explain(&[busy, &idle]),
        Mechanism::Bottleneck,
        "worker.w",
        &["received 1/s and only 0.5/s"],
    );
}

#[test]
fn the_command_explains_one_variant_on_one_seed() {
    let folder =
        Folder::with(&[POISON, "[mitigation.stream]\nset.worker.w.steps.fetch.buffer = '1MB'"]);
    assert_eq!(
        folder.sim("explain s.toml --format json").json()["cause"]["mechanism"],
        "crash-loop"
    );
    assert_says(folder.sim("explain s.toml --mitigation stream").out, "Nothing went wrong");
    folder.refuses("explain s.toml --seeds 3", "one run");
    let stopped = folder.sim("explain s.toml --max-events 12");
    assert_says(&stopped.out, "stopped early");
    assert_eq!(stopped.code, 3);
}

#[test]
fn a_fault_is_told_with_its_value_and_with_how_it_did_harm() {
    let pooled = "duration = '100s'
        source.s = { every = '1s', call = 'api' }
        resource.db.capacity = 1
        worker.api.concurrency = 9
        worker.api.steps = [{ name = 'connect', acquire = 'db', timeout = '0s' }, { work = '1ms' }]
        fault.f = { at = '10s', for = '20s', set.worker.api.steps.2.work = '1.5s' }";
    let words = [
        "work to 1.5s at 10s, for 20s. Without it, failed 10 → 0.",
        "resource.db has a capacity of only 1",
    ];
    let explanation = explain(&[pooled]);
    assert_cause(&explanation, Mechanism::Fault, "fault.f", &words);
    assert!(!text(&explanation).contains("timed out"), "a refusal is no timeout");
}

#[test]
fn a_host_that_dies_with_no_worker_on_it_is_harm() {
    let hosted = "duration = '10s'
        source.s = { every = '1h', send = 'w' }
        worker.w = {}
        host.h = { memory = '1GB', restart = '1m' }
        fault.f = { at = '1s', set.host.h.base_memory = '2GB' }";
    assert_eq!(explain(&[hosted]).harm, ["host.h died once."]);
}

#[test]
fn leases_that_run_out_on_the_dead_are_not_the_cause() {
    let killed = "duration = '10m'
        source.s = { every = '1s', send = 'w' }
        queue.w.lease = '30s'
        worker.w = { concurrency = 10, steps = [{ work = '5s' }] }
        fault.f = { every = '30s', kill = 'worker.w' }";
    assert_cause(&explain(&[killed]), Mechanism::Fault, "fault.f", &["killed worker.w 19 times"]);
}

#[test]
fn a_backlog_at_the_start_is_explained_by_what_slowed_its_draining() {
    let backlog = "duration = '1000s'\nqueue.w.backlog = 100";
    let slow = "worker.w = { poll = '1s', steps = [{ work = '10s' }] }";
    let words = ["a sudden backlog of 100 items", "at 10s a run"];
    assert_cause(&explain(&[backlog, slow]), Mechanism::Bottleneck, "worker.w", &words);
    let paused = "worker.w.steps = [{ work = '1s' }]
        fault.blip = { at = '20s', kill = 'worker.w' }
        fault.stall = { at = '10s', for = '500s', pause = 'worker.w' }";
    assert_cause(&explain(&[backlog, paused]), Mechanism::Fault, "fault.stall", &["paused"]);
}

#[test]
fn a_worker_that_a_formula_scales_is_not_said_to_have_the_slots_in_the_file() {
    let scaled = |to: u32| {
        explain(&[&format!(
            "duration = '1000s'
            source.s = {{ every = '1s', send = 'w' }}
            worker.w = {{ replicas = 9, steps = [{{ work = '4s' }}] }}
            rule.r = {{ at = '10s', set.worker.w.replicas = '= {to}' }}"
        )])
    };
    assert_cause(&scaled(0), Mechanism::Fault, "rule.r", &["set worker.w.replicas"]);
    assert_cause(&scaled(2), Mechanism::Fault, "rule.r", &["rule.r scaled it, averaged 2 runs"]);
}

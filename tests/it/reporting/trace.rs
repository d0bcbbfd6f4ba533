//! `sim trace`

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use incident_sim::Scenario;
use incident_sim::engine::{self, Engine, Options};
use serde_json::Value;

use super::*;

/// It would take hours to trace.
const ENDLESS: &str = "duration = '30d'\nsource.s = { rate = '1000/s', send = 'w' }\nworker.w.steps = [{ work = '0.1ms' }]";

fn events(folder: &Folder, flags: &str) -> Vec<Value> {
    let out = folder.sim(&format!("trace s.toml --format jsonl {flags}")).out;
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn times(events: &[Value], event: &str) -> Vec<f64> {
    events.iter().filter(|it| it["event"] == event).map(|it| it["time"].as_f64().unwrap()).collect()
}

#[test]
fn tracing_changes_no_result() {
    for name in ["oom-retry-loop", "unbound-queue"] {
        let plan = Scenario::load(name).unwrap().variants()[0].plan.clone();
        let mut told = 0;
        let traced = Engine::new(&plan, 3, &Options::default(), Some(&mut |_| told += 1)).finish();
        let plain = engine::run(&plan, 3, &Options::default());
        assert!(told > plain.events / 2);
        assert_eq!(
            (traced.fingerprint, traced.metrics.values),
            (plain.fingerprint, plain.metrics.values)
        );
    }
}

#[test]
fn the_worst_item_is_followed_through_each_death() {
    let folder = Folder::with(&[POISON]);
    let worst = events(&folder, "--worst");
    let deaths: Vec<f64> = times(&worst, "died").iter().map(|time| time.round()).collect();
    assert_eq!(deaths, Vec::from_iter((0..10).map(|lap| 280.0 + 15.0 * f64::from(lap))));
    assert_eq!(worst.last().unwrap()["fate"], "dead_lettered");
    assert_eq!(events(&folder, "--item large:0"), worst);
    assert_eq!(events(&folder, "--item 5"), worst);

    // The first lap is shown, and so is the last, which ends otherwise.
    let text = folder.sim("trace s.toml").out;
    assert_says(&text, "another 8 times");
    assert_eq!(text.matches("ran out of memory").count(), 2);
}

#[test]
fn a_span_has_everything_in_it_and_nothing_else() {
    let folder = Folder::with(&[CALLS]);
    let span = events(&folder, "--from 10s --until 13s");
    assert_eq!(times(&span, "born"), [10.0, 11.0, 12.0]);
    assert_eq!(times(&span, "decided"), [10.3, 11.3, 12.3]);
    folder.refuses("trace s.toml --from 5m", "outside a run of");
    folder.refuses("trace s.toml --item users:100", "no item");
    folder.refuses("trace s.toml --item user:1", "the sources are users");
}

/// The rules of the Trace Event Format: each event has a phase, a time, a process and a thread;
/// `B` and `E` nest on a thread in order of time; `b` and `e` pair up by category and id.
#[test]
fn perfetto_slices_nest_and_pair_even_when_the_span_cuts_them() {
    let folder = Folder::with(&["fault.f = { at = '5m', for = '1h', slow = 'worker.w' }", POISON]);
    for (span, runs) in [("--from 0s", 18), ("--from 275s --until 320s", 3)] {
        let trace = folder.sim(&format!("trace s.toml --format perfetto {span}")).json();
        let mut open: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        let (mut outermost, mut deepest) = (0, 0);
        for event in trace["traceEvents"].as_array().unwrap() {
            let (phase, time) = (event["ph"].as_str().unwrap(), event["ts"].as_f64().unwrap());
            let thread =
                format!("{} {}", event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap());
            let track = if matches!(phase, "b" | "e") {
                format!("{thread} {} {}", event["cat"], event["id2"])
            } else {
                thread
            };
            let stack = open.entry(track).or_default();
            assert!(phase == "E" || event["name"].is_string(), "{event}");
            match phase {
                "B" | "b" => {
                    outermost += i32::from(phase == "B" && stack.is_empty());
                    stack.push(time);
                }
                "E" | "e" => assert!(stack.pop().unwrap() <= time),
                "C" => deepest = deepest.max(event["args"]["depth"].as_u64().unwrap()),
                _ => assert!(matches!(phase, "i" | "M"), "{event}"),
            }
        }
        assert!(open.values().all(Vec::is_empty), "{open:?}");
        // The item born at 5m waits behind the large one while the replica restarts.
        assert_eq!((outermost, deepest >= 2), (runs, true));
    }
}

#[test]
fn a_trace_streams_and_ends_when_its_reader_does() {
    let folder = Folder::with(&[ENDLESS]);
    let mut child =
        folder.command("trace s.toml --from 0s").stdout(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_says(first, "00:00:00");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_trace_that_fails_or_is_killed_leaves_the_old_file() {
    let folder = Folder::with(&[ENDLESS]);
    folder.write("out.txt", "old");
    folder.refuses("trace s.toml --item s:5000 --until 1s --out out.txt", "no item");
    let mut child = folder.command("trace s.toml --from 0s --out out.txt").spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(folder.read("out.txt"), "old");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);
}

/// One call at 0 s, which makes two of 3 s at once. Its replica is stopped at 1 s, with 1 s of grace.
const PARALLEL: &str = "duration = '10s'
    source.u = { every = '1s', count = 1, call = 'front' }
    worker.back = { concurrency = 2, on_abandon = 'cancel', steps = [{ work = '3s' }] }
    fault.release = { at = '1s', deploy = 'worker.front' }
    fault.later = { at = '2500ms', kill = 'worker.back' }
    [worker.front]
    grace = '1s'
    steps = [{ name = 'a', call = 'back' }, { name = 'b', call = 'back', parallel = true }]";

#[test]
fn an_item_is_told_with_the_stops_and_deaths_of_the_replicas_that_hold_it() {
    let told = flat(&Folder::with(&[PARALLEL]).sim("trace s.toml --item u:0").out);
    assert_says(&told, "00:00:01.000000 worker.front replica 0 begins to stop");
    assert_says(&told, "00:00:02.000000 worker.front replica 0 died");
    // Its runs there had been cancelled by then.
    assert!(!told.contains("worker.back replica 0 died"), "{told}");
}

#[test]
fn each_parallel_step_is_a_slice_on_a_thread_of_its_own() {
    let trace = Folder::with(&[PARALLEL]).sim("trace s.toml --format perfetto --from 0s").json();
    let events = trace["traceEvents"].as_array().unwrap();
    let thread = |step: &str| {
        let begun = events.iter().find(|it| it["ph"] == "B" && it["name"] == step).unwrap();
        let own = events.iter().filter(|it| it["tid"] == begun["tid"] && it["ph"] != "M");
        let slices: Vec<_> =
            own.map(|it| (it["ph"].as_str().unwrap(), it["ts"].as_f64())).collect();
        let [start, end] = [Some(0.0), Some(2e6)];
        assert_eq!(slices, [("B", start), ("B", start), ("E", end), ("E", end)]);
        &begun["tid"]
    };
    assert_ne!(thread("a"), thread("b"));
}

/// Three records of 1 s each, in one batch that is too slow for its group.
const BATCH: &str = "duration = '3500ms'
    queue.q = { preset = 'kafka', backlog = 3, group = { max_poll = '2500ms', delay = '0s' } }
    worker.w = { consume = 'q', steps = [{ name = 'job', work = '1s' }] }";

#[test]
fn a_batch_is_one_slice_and_its_items_hear_of_an_eviction() {
    let folder = Folder::with(&[BATCH]);
    let trace = folder.sim("trace s.toml --format perfetto --from 0s").json();
    let events = trace["traceEvents"].as_array().unwrap();
    let begun = events.iter().filter(|it| it["ph"] == "B");
    let begun: Vec<_> =
        begun.map(|it| (it["name"].as_str().unwrap(), it["ts"].as_f64().unwrap())).collect();
    let first =
        [("batch of 3", 0.0), ("job", 0.0), ("job", 1e6), ("job", 2e6), ("batch of 3", 3e6)];
    assert_eq!(begun[..5], first);
    let told = flat(&folder.sim("trace s.toml --item q:0").out);
    assert_says(told, "00:00:02.500000 queue.q a member's batch took too long");
}

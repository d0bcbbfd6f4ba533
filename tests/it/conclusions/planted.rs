//! Healthy systems, each given one cause of harm and a decoy that does none.
//!
//! `PLANTED_CASES=500 cargo test --test it planted -- --nocapture` tries more of them.

use std::fmt::Write;

use incident_sim::kernel::mix;
use incident_sim::study::Outcome;
use rayon::prelude::*;

use super::*;

struct Rng(u64);

impl Rng {
    fn below(&mut self, count: usize) -> usize {
        self.0 += 1;
        (mix(self.0) % count as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// One worker of a chain, with its own queue.
struct Stage {
    is_called: bool,
    preset: Option<&'static str>,
    /// Its mean work in milliseconds, and the slots that keep it under half busy.
    work: usize,
    slots: usize,
}

struct System {
    healthy: String,
    /// The assignments that plant the cause, and the component that they change.
    cause: Vec<String>,
    culprit: String,
}

fn stages(rng: &mut Rng, rate: usize) -> Vec<Stage> {
    let count = 1 + rng.below(4);
    let mut stage = |_| {
        let is_called = rng.below(2) == 0;
        let presets: &[_] = match is_called {
            true => &["kubernetes"],
            false => {
                &["sidekiq", "sqs", "rabbitmq", "celery", "bullmq", "oban", "celery-acks-late"]
            }
        };
        let preset = (rng.below(2) == 0).then(|| rng.pick(presets));
        Stage { is_called, preset, work: rng.pick(&[20, 50, 100, 200]), slots: 0 }
    };
    let mut stages: Vec<Stage> = (0..count).map(&mut stage).collect();
    // A caller's slot is busy for as long as its callee works.
    let mut below = 0;
    for stage in stages.iter_mut().rev() {
        stage.slots = (rate * (stage.work + below)).div_ceil(1000) * 2 + 2;
        below = if stage.is_called { stage.work + below } else { 0 };
    }
    stages
}

fn hand_on(rng: &mut Rng, to: usize, stage: &Stage) -> String {
    match stage.is_called {
        false => format!("send = 'w{to}'"),
        true => {
            let retry = rng.pick(&["", ", retry = { attempts = 3, backoff = '500ms' }"]);
            format!("call = 'w{to}', timeout = '{}s'{retry}", 12 - 2 * to)
        }
    }
}

fn generate(seed: u64) -> System {
    let rng = &mut Rng(mix(seed));
    let rate = rng.pick(&[4, 10, 20]);
    let stages = stages(rng, rate);
    let mut text = format!("duration = '10m'\nseed = {seed}\n");
    let mut line = |line: String| writeln!(text, "{line}").unwrap();
    line(format!(
        "source.users = {{ rate = '{rate}/s', size = '100kB', {} }}",
        hand_on(rng, 0, &stages[0])
    ));
    line(format!(
        "source.surge = {{ like = 'users', rate = '{}/s', start = '3m', stop = '5m', enabled = false }}",
        8 * rate
    ));
    let audited = rng.below(stages.len());
    for (at, stage) in stages.iter().enumerate() {
        let Stage { work, slots, .. } = stage;
        let work = match rng.below(3) {
            0 => format!("'{work}ms'"),
            1 => format!("{{ exponential = '{work}ms' }}"),
            _ => format!("{{ median = '{}ms', p99 = '{}ms' }}", work * 4 / 5, work * 3),
        };
        let mut steps = vec![
            format!("name = 'pool', acquire = 'r{at}'"),
            format!("name = 'copy', transfer = 'l{at}'"),
            "name = 'load', hold = '10MB'".to_owned(),
            format!("name = 'work', work = {work}"),
            format!("name = 'give', release = 'r{at}'"),
            "name = 'bug', fail = '500', chance = '30%', enabled = false".to_owned(),
            "name = 'die', crash = true, chance = '1%', enabled = false".to_owned(),
        ];
        steps.extend((at == audited).then(|| "send = 'decoy-audit'".to_owned()));
        steps.extend(
            stages.get(at + 1).map(|next| format!("name = 'next', {}", hand_on(rng, at + 1, next))),
        );
        let preset = stage.preset.map(|it| format!("preset = '{it}', ")).unwrap_or_default();
        let (on_worker, on_queue) = if stage.is_called { (&*preset, "") } else { ("", &*preset) };
        let steps = steps.join(" }, { ");
        line(format!(
            "worker.w{at} = {{ {on_worker}concurrency = {slots}, steps = [{{ {steps} }}] }}"
        ));
        line(format!("queue.w{at} = {{ {on_queue}enabled = true }}"));
        line(format!("resource.r{at}.capacity = {}\nlink.l{at}.bandwidth = '10Gbps'", 10 * slots));
        let kinds = ["kill", "pause", "freeze", "slow", "error", "cut"];
        let (kind, lasts) = (rng.pick(&kinds), rng.pick(&["20s", "1m", "3m", "1h"]));
        line(format!(
            "fault.f{at} = {{ at = '2m', for = '{lasts}', {kind} = 'worker.w{at}', enabled = false }}"
        ));
    }
    line("queue.decoy-audit.optional = true".to_owned());
    line("source.decoy = { rate = '5/s', call = 'decoy', retry = { attempts = 30, backoff = '10ms' } }".to_owned());
    line("worker.decoy = { concurrency = 50, steps = [{ work = '5ms' }, { fail = '503', chance = '40%' }] }".to_owned());

    let at = rng.below(stages.len());
    let busy = (rate * stages[at].work) as f64 / 1000.0;
    let slower = format!("worker.w{at}.steps.work.work={}ms", 2000 / rate);
    let (culprit, setting) = match rng.below(16) {
        0..5 => (format!("fault.f{at}"), "enabled=true".to_owned()),
        5 => ("source.surge".to_owned(), "enabled=true".to_owned()),
        6 => (format!("worker.w{at}.steps.bug"), "enabled=true".to_owned()),
        7 => (format!("worker.w{at}.steps.die"), "enabled=true".to_owned()),
        8 => (format!("worker.w{at}"), "concurrency=1".to_owned()),
        9 => (format!("resource.r{at}"), "capacity=1".to_owned()),
        10 => (format!("link.l{at}"), format!("bandwidth={}kB/s", 70 * rate)),
        11 => (format!("worker.w{at}"), format!("memory={}MB", 10.0 * busy.ceil() + 15.0)),
        12 => (format!("worker.w{at}"), format!("timeout={}ms", stages[at].work * 9 / 10)),
        13 => (format!("queue.w{at}"), "partitions=1".to_owned()),
        14 => (format!("worker.w{at}"), "prefetch=1".to_owned()),
        _ => (format!("resource.r{at}"), format!("rate={}/s", rate * 7 / 10)),
    };
    let mut cause = vec![format!("{culprit}.{setting}")];
    // One at a time is too few only where the work is long enough.
    if setting.ends_with("=1")
        && busy < 1.0
        && stages[..=at].iter().all(|it| !it.is_called)
        && stages[at].slots > 3
    {
        text.insert_str(0, &format!("set = ['{slower}']\n"));
    }
    if setting.starts_with("rate") {
        cause.push(format!("worker.w{at}.steps.give.enabled=false"));
    }
    System { healthy: text, cause, culprit }
}

/// By the plain figures, beside the same system without its cause.
fn is_harmed(planted: &Outcome, healthy: &Outcome) -> bool {
    let more = |metric, factor: f64, margin: f64| {
        planted.metric(metric).unwrap_or(0.0)
            > factor * healthy.metric(metric).unwrap_or(0.0) + margin
    };
    ["failed", "lost", "dead_lettered", "duplicates"].iter().any(|it| more(it, 1.0, 0.0))
        || more("pending", 2.0, 50.0)
        || more("pending.max", 10.0, 100.0)
}

/// Whether `sim explain` and `sim run` name the cause, and name it first. `None` if it did no harm.
fn try_case(seed: u64) -> Option<[bool; 3]> {
    let System { healthy, cause, culprit } = generate(seed);
    let twin = study(&[&healthy]);
    let well = Format::Text.prepare(twin.clone()).run().unwrap();
    assert_says(&well, "Nothing went wrong");
    let planted = Study::new(twin.scenario().set_all(&cause).unwrap());
    let planted = planted
        .limits(incident_sim::engine::Limits { max_events: 5_000_000, ..Default::default() });
    let (explanation, report) = (explain(&planted), Format::Text.prepare(planted).run().unwrap());
    let told = text(&report);
    let why = told.split_once("Why:").map_or("", |it| it.1.split(" Figures ").next().unwrap());
    let why = why
        .split('▁')
        .next()
        .unwrap()
        .split('█')
        .next()
        .unwrap()
        .rsplit_once(". ")
        .map_or("", |it| it.0);
    let case = format!("case {seed}: {cause:?}\n{report}\n{healthy}");
    assert!(
        explanation.causes.iter().all(|it| !it.component.contains("decoy"))
            && !why.contains("decoy"),
        "{case}"
    );
    if !is_harmed(&report.variants[0], &well.variants[0]) {
        return None;
    }
    assert!(!explanation.healthy && told.contains("What went wrong"), "{case}");
    let position = explanation.causes.iter().position(|it| it.component == culprit);
    let step =
        culprit.rsplit_once(".steps.").map_or(culprit.clone(), |it| format!("step {}", it.1));
    let found =
        [position.is_some(), position == Some(0), why.contains(&culprit) || why.contains(&step)];
    if found != [true; 3] {
        let causes: Vec<_> = explanation.causes.iter().map(|it| it.test.join(" ")).collect();
        println!("case {seed}: {cause:?} {found:?}, for {causes:?}: {why}");
    }
    Some(found)
}

#[test]
fn a_planted_cause_is_named_and_a_decoy_never_is() {
    let cases = std::env::var("PLANTED_CASES").map_or(24, |it| it.parse().unwrap());
    let first: u64 = std::env::var("PLANTED_FROM").map_or(1, |it| it.parse().unwrap());
    let harmed: Vec<_> = (first..first + cases).into_par_iter().filter_map(try_case).collect();
    let [named, first, told] = [0, 1, 2].map(|at| harmed.iter().filter(|it| it[at]).count());
    println!(
        "{} of {cases} harmed; explain names {named}, {first} of them first; run names {told}",
        harmed.len()
    );
    assert!(2 * harmed.len() as u64 >= cases, "too few cases came to harm");
    assert!(100 * named.min(told) >= 98 * harmed.len());
}

//! A cause is a change that was tried, and ended the harm.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use incident_sim::engine::Progress;
use incident_sim::scenario::built_ins;
use incident_sim::study::explain::Role::{self, *};

use super::*;

/// Ten calls a second for 1,000 s.
const API: &str = "duration = '1000s'
    source.u = { every = '100ms', call = 'api', timeout = '1s' }
    worker.api = { concurrency = 100, steps = [{ name = 'work', work = '10ms' }] }";

const OUTAGE: &str = "fault.outage = { at = '100050ms', for = '100s', error = 'worker.api' }";

#[track_caller]
fn causes(parts: &[&str]) -> Vec<(Role, String)> {
    explain(&study(parts)).causes.into_iter().map(|it| (it.role, it.component)).collect()
}

fn named(causes: &[(Role, &str)]) -> Vec<(Role, String)> {
    causes.iter().map(|&(role, component)| (role, component.to_owned())).collect()
}

#[test]
fn an_outage_is_blamed_and_retries_that_change_nothing_are_cleared() {
    let retries = "set = ['source.u.retry.attempts=3']";
    assert_eq!(causes(&[retries, API, OUTAGE]), named(&[(Trigger, "fault.outage")]));
    let told = text(&run(&[retries, API, OUTAGE]));
    assert_says(
        &told,
        "Why: fault.outage caused errors in worker.api at 1m40s, for 1.67min. Without it, failed 1,000 → 0.",
    );
    assert_says(&told, "Retries are not the cause: without them 1,000 fail.");
}

/// Every call fails either way, but each retry does the work again.
#[test]
fn retries_that_repeat_work_are_not_cleared() {
    let slow = "set = ['source.u.retry.attempts=3', 'worker.api.steps.work.work=2s']";
    assert!(!text(&run(&[slow, API])).contains("not the cause"));
    assert_eq!(causes(&[slow, API]), named(&[(Limit, "source.u"), (Amplifier, "source.u")]));
}

#[test]
fn a_fault_that_helps_is_not_blamed() {
    let tight = "set = ['worker.api.concurrency=2', 'worker.api.steps.work.work=500ms']
        fault.blip = { every = '100s', for = '1ms', set.worker.api.concurrency = 50 }";
    let explanation = explain(&study(&[tight, API]));
    assert_eq!(explanation.causes[0].test, ["worker.api.concurrency=unlimited"]);
    assert!(explanation.causes.iter().all(|it| it.role == Limit));
}

#[test]
fn a_change_that_only_moves_the_harm_confirms_nothing() {
    // The worker does half of what arrives. The rest is lost, or with no capacity waits for ever.
    let full = "duration = '1000s'
        source.s = { every = '100ms', send = 'w' }
        queue.w = { capacity = 100, overflow = 'drop-oldest' }
        worker.w.steps = [{ work = '200ms' }]
        meter.m = { usage = 'lost', price = '$1' }";
    assert_eq!(causes(&[full]), named(&[(Limit, "worker.w")]));
    let orders = explain(&Study::load("unbound-queue").unwrap());
    assert!(orders.causes.iter().all(|it| it.component != "fault.restart-everything"));
}

#[test]
fn a_source_is_blamed_for_the_harm_of_another_but_not_through_like() {
    let heavy = "source.heavy = { like = 'u', every = '5s' }
        set = ['worker.api.concurrency=4', 'worker.api.steps.work.if=from.u']
        mitigation = {}";
    let api =
        API.replace("work = '10ms' }", "work = '10ms' }, { work = '60s', if = 'from.heavy' }");
    let found = explain(&study(&[heavy, &api])).causes;
    assert_eq!((found[0].component.as_str(), found[0].without), ("source.heavy", Some(0.0)));
    // Turning `u` off would turn its copy off too, and so seem to spare it.
    assert!(found.iter().all(|it| (it.role, it.component.as_str()) != (Trigger, "source.u")));
}

#[test]
fn two_steady_sources_are_not_blamed_for_the_limit_that_they_share() {
    let shared = "source.v.like = 'u'\nset = ['worker.api.concurrency=1', 'worker.api.steps.work.work=70ms']";
    assert_eq!(causes(&[shared, API])[0], (Limit, "worker.api".to_owned()));
    let told = text(&run(&[shared, API]));
    assert!(!told.contains("Why: source."), "{told}");
}

#[test]
fn causes_that_do_harm_only_together_are_tested_together() {
    let again = OUTAGE.replace("outage", "again");
    let harmless = "fault.blip = { at = '10s', for = '10s', slow = 'worker.api', factor = 2 }";
    let found = explain(&study(&[API, OUTAGE, &again, harmless])).causes;
    let both = ["fault.again.enabled=false", "fault.outage.enabled=false"];
    assert_eq!(found.iter().map(|it| it.test.clone()).collect::<Vec<_>>(), [both; 2]);
    assert_says(text(&run(&[API, OUTAGE, &again, harmless])), "Without both, failed 1,000 → 0.");
}

#[test]
fn separate_harms_get_separate_causes() {
    let other = "source.b = { every = '1s', send = 'b' }
        queue.b = {}
        worker.b.steps = [{ work = '10ms' }]
        fault.stall = { at = '500s', for = '10s', pause = 'worker.b' }
        fault.purge = { at = '509500ms', purge = 'queue.b' }";
    let later = "fault.later = { at = '300050ms', for = '50s', error = 'worker.api' }";
    let found = causes(&[API, OUTAGE, later, other]);
    assert_eq!(found[..2], named(&[(Trigger, "fault.outage"), (Trigger, "fault.later")]));
    assert!(found.contains(&(Trigger, "fault.purge".to_owned())), "{found:?}");
}

#[test]
fn a_step_that_passes_a_refusal_on_is_not_its_cause() {
    let limited = API.replace(
        "steps = [",
        "steps = [{ name = 'take', acquire = 'quota', timeout = '0s', on_error = 'continue' }, { fail = '429', if = 'take.error' }, ",
    );
    let quota = "resource.quota.rate = '5/s'";
    assert_eq!(causes(&[&limited, quota])[0], (Limit, "resource.quota".to_owned()));
    assert_says(text(&run(&[&limited, quota])), "Why: resource.quota allows only 5/s.");
}

#[test]
fn with_no_cause_confirmed_none_is_named() {
    let stuck = "duration = '100s'\nsource.s = { every = '1s', send = 'w' }\nworker.w.steps = [{ call = 'w' }]";
    assert_eq!(causes(&[stuck]), []);
    assert_says(text(&run(&[stuck])), "Why: No cause was confirmed");
}

#[test]
fn reruns_are_few_and_are_made_only_for_a_report_that_tells_of_harm() {
    let reruns = |format: Format, parts: &[&str]| {
        let progress = Arc::new(Progress::default());
        let report = format.prepare(study(parts).progress(progress.clone())).run().unwrap();
        incident_sim::report::render(&[report], format, incident_sim::report::Screen::PLAIN);
        progress.done.load(Ordering::Relaxed) / Progress::PER_RUN - 1
    };
    let outages: String =
        (0..9).map(|it| OUTAGE.replace("outage", &format!("f{it}")) + "\n").collect();
    assert_eq!(reruns(Format::Text, &[API, &outages]), 6);
    assert_eq!(reruns(Format::Text, &[API]), 0);
    let idle = "fault.f = { at = '100s', for = '500s', set.worker.api.concurrency = 50 }";
    assert_eq!(reruns(Format::Text, &[API, idle]), 0);
    for format in [Format::Json, Format::Csv, Format::Series] {
        assert_eq!(reruns(format, &[API, OUTAGE]), 0);
    }
    // A report that was not prepared tests its causes when it is first shown.
    assert_says(study(&[API, OUTAGE]).run().unwrap(), "Why: fault.outage");
}

#[test]
fn the_command_gives_each_cause_with_a_test_that_reproduces_it() {
    let folder = Folder::with(&[API, OUTAGE]);
    let explained = folder.sim("explain s.toml --format json").json();
    let mut cause = explained["causes"][0].clone();
    assert_eq!(cause["text"].take(), explained["cause"]["text"]);
    let expected = serde_json::json!({
        "role": "trigger", "component": "fault.outage", "test": ["fault.outage.enabled=false"],
        "metric": "failed", "with": 1000, "without": 0, "text": null,
    });
    assert_eq!(cause, expected);
    let rerun = folder.sim("run s.toml --set fault.outage.enabled=false --format json").json();
    assert_eq!(rerun["variants"][0]["metrics"]["failed"], 0);
}

/// Each is the cause that its postmortem gives. The five main incidents are tested in disguise.
#[test]
fn each_library_scenario_names_its_real_cause() {
    let real = [
        ("akvo-liveness-probe", "worker.backend.liveness.enabled=false"),
        ("fan-out-tail", "worker.root.steps.gather.fanout=1"),
        ("fast-failing-replica", "worker.api.balance.policy=round-robin"),
        ("gbrain-token-limit", "resource.tokens.enabled=false"),
        ("insights-memory-leak", "worker.api.steps.retain.enabled=false"),
        ("kubernetes-cpu-throttling", "worker.exporter.cpu.limit=none"),
        ("sidekiq-deploy-kill", "worker.sidekiq.grace=unlimited"),
        ("datahub-poll-livelock", "queue.changes.group.max_poll=unlimited"),
        ("sidekiq-queue-weights", r#"worker.sidekiq.consume=["default", "payroll"]"#),
        ("dynamodb-membership-storm", "source.servers.retry.attempts=1"),
        ("facebook-cache-delete-loop", "worker.web.steps.evict.enabled=false"),
        ("geocodio-nat-bytes", ""),
        ("github-webhook-expiry", "queue.payloads.ttl=unlimited"),
        ("hikari-nested-acquire", "worker.app.steps.inner.enabled=false"),
        ("keda-inflight-scale-in", "rule.scale-in.enabled=false"),
        ("milkieway-recursive-crawl", "worker.scraper.steps.follow.enabled=false"),
        ("n8n-subscription-leak", "worker.workflow.startup.register.enabled=false"),
        ("posthog-connect-timeout", "fault.bad-setting.enabled=false"),
        ("segment-shared-queue", "source.failing.enabled=false"),
        ("slack-redis-queue-lock", "host.redis.memory=unlimited"),
        ("studio-visibility-timeout", "queue.tasks.lease=unlimited"),
    ];
    for scenario in built_ins().into_iter().filter(|it| !it.incident) {
        let (_, test) = real.iter().find(|it| it.0 == scenario.name).expect(scenario.name);
        let explanation = explain(&Study::load(scenario.name).unwrap());
        assert_eq!(explanation.healthy, test.is_empty(), "{}", scenario.name);
        let tests: Vec<&str> = explanation.causes.iter().map(|it| it.test[0].as_str()).collect();
        assert!(test.is_empty() || tests.contains(test), "{}: {tests:?}", scenario.name);
    }
}

#[test]
fn an_unread_queue_is_not_cured_by_throwing_its_items_away() {
    let unread = "duration = '100s'\nsource.s = { every = '1s', send = 'q' }\nqueue.q = {}";
    assert_eq!(causes(&[unread]), []);
    assert_says(
        text(&run(&[unread])),
        "queue.q, from which nothing was taken, backed up to 100 items",
    );
    let scaled_to_zero = "worker.w = { consume = 'q', replicas = 0 }";
    assert_eq!(causes(&[unread, scaled_to_zero]), named(&[(Limit, "worker.w")]));
}

/// The limit serves 6.25 of the 10 calls a second. The autoscaler measures its use against that limit.
#[test]
fn a_cause_is_tested_even_if_its_test_makes_a_mitigation_invalid() {
    let system = "duration = '5m'
        source.s = { every = '100ms', call = 'w' }
        worker.w = { concurrency = 100, cpu.limit = '500m', steps = [{ cpu = '80ms' }] }
        mitigation.hpa.set.worker.w.autoscale = { on = 'cpu', max = 8 }";
    assert!(study(&[system]).scenario().set("worker.w.cpu.limit=none").is_err());
    assert_says(text(&run(&[system])), "Why: worker.w was throttled by its CPU limit of 500m");
    let causes = study(&[system]).explain().unwrap().causes;
    assert_eq!(causes[0].test, ["worker.w.cpu.limit=none"]);
}

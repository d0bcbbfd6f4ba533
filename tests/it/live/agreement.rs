//! Live code against theory, and against the model that it replaces.

use std::time::Duration;

use incident_sim::live::{self, Context, Handler, Item};
use rand::RngExt;

use super::support::study;

#[test]
fn a_live_mm1_with_a_millisecond_of_service_matches_theory() {
    async fn serve(_: Item, cx: Context) -> live::Result {
        cx.work(Duration::from_secs_f64(-0.001 * libm::log(1.0 - cx.rng().random::<f64>()))).await;
        Ok(())
    }
    let text = "duration = '400s'\nsource.jobs = { rate = '500/s', send = 'app' }\nworker.app = {}";
    let report = study(text).live("baseline", [Handler::new("app", serve)]).unwrap().run().unwrap();
    // The time in the system is exponential, with a rate of 1000/s - 500/s.
    let theory = [
        ("latency.mean", 0.002),
        ("latency.p50", 0.002 * std::f64::consts::LN_2),
        ("worker.app.utilization", 0.5),
    ];
    for (metric, expected) in theory {
        let found = report.metric("baseline", metric).unwrap();
        assert!((found / expected - 1.0).abs() < 0.03, "{metric} is {found}");
    }
}

/// Most verbs, under most faults.
const STORM: &str = r#"
    duration = "5m"
    source.users = { rate = "8/s", keys = 50, size = { exponential = "1MB" }, send = "jobs" }
    queue.jobs = { lease = "2s", max_deliveries = 4 }
    queue.audit = { capacity = 3 }
    worker.audit = { consume = "audit", steps = [{ work = { exponential = "120ms" } }] }
    worker.db = { concurrency = 2, steps = [{ work = { exponential = "80ms" } }] }
    link.net = { bandwidth = "200Mbps", latency = { exponential = "5ms" } }
    resource.pool = { capacity = 3 }
    table.cache = { ttl = "3s" }
    meter.net = { usage = "link.net.bytes", price = "$1/GB" }
    fault.kill = { at = "31s", every = "47s", kill = "worker.app", replicas = 1 }
    fault.freeze = { at = "100s", every = "30s", for = "5s", freeze = "worker.app", replicas = 1 }
    fault.slow = { at = "150s", for = "20s", slow = "worker.app", factor = 20 }
    fault.errors = { at = "200s", for = "20s", error = "worker.app", share = "30%" }
    fault.cut = { at = "250s", for = "4s", cut = "link.net" }
    fault.hasty = { at = "60s", for = "20s", set.worker.app.steps.query.timeout = "50ms" }

    [worker.app]
    consume = "jobs"
    replicas = 2
    concurrency = 3
    memory = "7MB"
    timeout = "3s"
    startup = [{ work = "300ms" }]
    steps = [
      { name = "fetch", transfer = "net", direction = "in", buffer = "all" },
      { name = "parse", work = { exponential = "50ms" } },
      { name = "look", read = "cache" },
      { name = "lock", acquire = "pool", timeout = "500ms", if = "look.miss" },
      { name = "query", call = "db", timeout = "300ms", retry = { attempts = 2 }, if = "look.miss" },
      { name = "unlock", release = "pool" },
      { name = "store", write = "cache", if = "look.miss" },
      { name = "log", send = "audit", on_error = "continue" },
      { name = "bug", crash = true, chance = "0.2%" },
      { name = "flake", fail = "503", chance = "5%" },
    ]
"#;

/// Runs that thaw together race, where the model takes them in order, and frozen code cannot be
/// dropped at its timeout. So the freeze is tried on one run at a time, with no timeout.
fn assert_same_as_model(handler: &Handler) {
    let storm = ["duplicates", "lost", "worker.app.kills.memory", "worker.app.errors.timeout"];
    let cases: [(&[&str], &[&str]); 2] = [
        (&["fault.freeze.enabled=false"], &storm),
        (&["worker.app.concurrency=1", "worker.app.timeout=unlimited"], &["fault.freeze.hits"]),
    ];
    for (changes, troubles) in cases {
        let study = changes.iter().try_fold(study(STORM).seeds(3), |it, change| it.set(change));
        let report = study.unwrap().live("live", [handler.clone()]).unwrap().run().unwrap();
        let [model, live] = &report.variants[..] else { panic!("{report}") };
        for metric in troubles {
            assert!(model.metric(metric) > Some(0.0), "the storm has no {metric}");
        }
        for (name, value) in &model.metrics {
            assert_eq!(live.metrics[name], *value, "{name}, with {changes:?}");
        }
        assert_eq!(model.fingerprint, live.fingerprint, "with {changes:?}");
    }
}

#[test]
fn live_code_that_takes_each_step_in_turn_is_the_model_exactly() {
    async fn handle(_: Item, cx: Context) -> live::Result {
        let first = ["fetch", "parse", "look", "lock", "query"];
        for step in first.into_iter().chain(["unlock", "store", "log", "bug", "flake"]) {
            cx.step(step).await?;
        }
        Ok(())
    }
    assert_same_as_model(&Handler::new("app", handle));
}

#[test]
fn live_verbs_meet_the_keys_and_draws_of_their_steps() {
    async fn handle(_: Item, cx: Context) -> live::Result {
        let mut download = cx.download("net", u64::MAX);
        let _body = download.chunk().await?;
        cx.step("parse").await?;
        if !cx.read("cache").await {
            let permit = cx.acquire("pool").await?;
            cx.call("db").await?;
            drop(permit);
            cx.write("cache").await;
        }
        cx.step("unlock").await?;
        cx.step("log").await?;
        cx.step("bug").await?;
        cx.step("flake").await.map(drop)
    }
    assert_same_as_model(&Handler::new("app", handle));
}

/// Each run ends at the instant that the next item arrives, and there is no room to wait.
#[test]
fn live_code_takes_no_time_even_beside_microseconds_of_work() {
    async fn handle(_: Item, cx: Context) -> live::Result {
        madsim::task::spawn(async move { cx.work(Duration::from_micros(5)).await }).await?;
        Ok(())
    }
    let text = r#"
        duration = "10ms"
        source.clock = { every = "5us", send = "jobs" }
        queue.jobs.capacity = 0
        worker.app = { consume = "jobs" }
    "#;
    let report = study(text).live("live", [Handler::new("app", handle)]).unwrap().run().unwrap();
    assert_eq!(report.metric("live", "completed"), Some(1999.0));
    assert_eq!(report.metric("live", "latency.max"), Some(5e-6));
}

#[test]
fn live_variants_are_ranked_beside_the_files_own() {
    let text = "
        duration = '100s'
        source.clock = { every = '1s', send = 'app' }
        worker.app.steps = [{ name = 'job', work = '100ms' }]
        mitigation.tuned.set.worker.app.steps.job.work = '50ms'
    ";
    let taking = |millis| {
        [Handler::new("app", move |_, cx| async move {
            cx.work(Duration::from_millis(millis)).await;
            Ok(())
        })]
    };
    let study = study(text).live("quick", taking(10)).unwrap().live("slow", taking(200)).unwrap();
    let report = study.run().unwrap();
    let verdicts = report.variants.iter().map(|it| format!("{} {}", it.name, it.verdict.word()));
    assert_eq!(Vec::from_iter(verdicts)[1..], ["tuned better", "quick better", "slow worse"]);
}

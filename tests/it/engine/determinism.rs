//! A seed decides everything, and nothing else does.

use std::process::Command;

use indexmap::IndexMap;
use toml::{Table, Value};

use crate::support::{Case, case};

/// Every kind of component, with a random draw wherever there can be one.
const SHOP: &str = r#"
    duration = "30s"
    source.users = { rate = "20/s", keys = 50, size = { median = "20KB", p99 = "2MB" }, call = "api", timeout = "300ms", retry = { attempts = 3, backoff = "50ms", jitter = "full" } }
    source.changes = { every = "100ms", keys = 5, send = "provider" }
    source.ticks = { every = "100ms", send = "events" }
    webhook.provider = { call = "api", subscribed = { count = 5, each = 2 }, spread = "1s" }
    topic.events.queues = ["mail", "audit"]
    queue.mail = { lease = "200ms", max_deliveries = 3, partitions = 4, host = "broker" }
    queue.audit = { capacity = 5, overflow = "drop-oldest", host = "broker" }
    host.broker = { memory = "20MB", at_limit = "block" }
    link.wan = { bandwidth = "50Mbps", latency = { uniform = ["1ms", "9ms"] } }
    resource.pool.capacity = 3
    table.cache.ttl = "2s"
    supervisor.top = { children = ["worker.audit", "worker.mail"], max_restarts = 1 }
    meter.egress = { usage = "link.wan.bytes", price = "$90/GB" }
    fault.restart = { every = { exponential = "8s" }, kill = "worker.audit" }
    fault.slow = { at = "10s", for = "5s", slow = "worker.api" }
    rule.scale = { when = "queue.api.depth > 20", set.worker.api.replicas = 4 }
    mitigation.pool.set.resource.pool.capacity = 8
    mitigation.cache.set.table.cache.ttl = "1m"
    worker.audit.steps = [{ work = { exponential = "20ms" } }]
    [worker.mail]
    concurrency = 4
    memory = "3MB"
    steps = [{ transfer = "wan", direction = "out", buffer = "all" }, { fail = "bounce", chance = "5%" }]
    [worker.api]
    replicas = 2
    concurrency = 4
    steps = [
      { name = "look", read = "cache" },
      { acquire = "pool", timeout = "100ms", if = "look.miss" },
      { work = { exponential = "30ms" } },
      { write = "cache" },
      { send = "events", on_error = "continue" },
    ]
"#;

type Figures = IndexMap<String, Option<f64>>;

/// By variant. Maps are equal whatever their order.
fn figures(case: &Case) -> IndexMap<String, (String, Figures)> {
    case.run().variants.into_iter().map(|it| (it.name, (it.fingerprint, it.metrics))).collect()
}

fn reversed(table: Table) -> Table {
    let inner = |value| if let Value::Table(it) = value { reversed(it).into() } else { value };
    table.into_iter().rev().map(|(key, value)| (key, inner(value))).collect()
}

#[test]
fn a_seed_gives_the_same_bytes_in_every_process_and_on_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shop.toml"), SHOP).unwrap();
    let run = |format, jobs| {
        let output = Command::new(env!("CARGO_BIN_EXE_sim"))
            .args(["run", "shop.toml", "--seeds", "2"])
            .args(["--format", format, "--seed", "7", "--jobs", jobs])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    for format in ["json", "html"] {
        assert!(run(format, "1") == run(format, "5"), "{format} differs");
    }
}

#[test]
fn another_seed_gives_another_run() {
    let fingerprint = |case: Case| case.run().variants.swap_remove(0).fingerprint;
    assert_ne!(fingerprint(case(SHOP)), fingerprint(case(SHOP).and("seed = 2")));
}

#[test]
fn reordering_a_files_tables_changes_no_figure() {
    let backwards = reversed(SHOP.parse().unwrap()).to_string();
    assert!(backwards.find("[worker.api]") < backwards.find("[source.users]"));
    assert_eq!(figures(&case(SHOP)), figures(&case(&backwards)));
}

#[test]
fn an_unrelated_component_changes_no_draw() {
    let unrelated = r#"
        source.aside = { rate = "30/s", send = "aside", background = true }
        worker.aside.steps = [{ work = { exponential = "10ms" } }]
    "#;
    let (_, before) = &figures(&case(SHOP))["baseline"];
    let (_, after) = &figures(&case(SHOP).and(unrelated))["baseline"];
    // Recovery is judged by the load of the whole system.
    for (name, value) in before.iter().filter(|(name, _)| *name != "time_to_recover") {
        assert_eq!(after[name], *value, "{name}");
    }
}

#[test]
fn every_variant_meets_the_same_arrivals_and_service_times() {
    case(
        r#"
        duration = "1h"
        source.s = { rate = "10/s", stop = "1m", size = { exponential = "1MB" }, send = "w" }
        link.l = {}
        worker.w.steps = [{ work = { exponential = "200ms" } }, { transfer = "l", direction = "in" }]
        mitigation.other.set = { worker.w.concurrency = 7, queue.w.order = "lifo" }
        "#,
    )
    .gives(
        "offered == other.offered; link.l.bytes == other.link.l.bytes
         worker.w.busy_time == other.worker.w.busy_time; latency.mean > 10 * other.latency.mean",
    );
}

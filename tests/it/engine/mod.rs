//! The engine, against answers worked out by hand. `docs/semantics.md` gives the rules.

mod calls;
mod corners;
mod deliveries;
mod determinism;
mod faults;
mod hosts;
mod instants;
mod leases;
mod ledger;
mod links;
mod memory;
mod meters;
mod metrics;
mod partitions;
mod queues;
mod resources;
mod rules;
mod sources;
mod steps;
mod supervisors;
mod tables;
mod topics;
mod webhooks;
mod workers;

use crate::support::{Case, case};

/// Five items, born at 0 to 4 s, for one slot that takes 10 s over each.
fn line() -> Case {
    case(
        r#"
        duration = "1m"
        source.s = { every = "1s", count = 5, send = "q" }
        queue.q = {}
        worker.w = { consume = "q", steps = [{ name = "job", work = "10s" }] }
        "#,
    )
}

/// The first of those alone.
fn one_job() -> Case {
    line().set("source.s.count=1")
}

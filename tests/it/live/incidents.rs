//! The handlers of `examples/`, beside the modelled workers of their incidents.

use code_school::simulated::{add_buggy, add_fixed, study};
use incident_sim::Report;

#[path = "../../../examples/code_school"]
mod code_school {
    mod backup;
    pub mod simulated;
}

#[path = "../../../examples/logflare"]
mod logflare {
    mod ingest;
    pub mod simulated;
}

#[track_caller]
fn assert_agree(report: &Report, live: &str, model: &str, metrics: &[&str]) {
    for metric in metrics {
        let [found, expected] = [live, model].map(|it| report.metric(it, metric).unwrap());
        assert!((found - expected).abs() <= 0.02 * expected, "{metric}: {found}, not {expected}");
    }
}

fn assert_snapshot(name: &str, report: &Report) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/reports");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, report.to_string());
    });
}

const BILL: [&str; 5] =
    ["worker.uploader.kills", "link.uplink.bytes_in", "link.uplink.bytes_out", "cost", "completed"];

#[test]
fn the_buggy_live_backup_gives_the_loop_and_the_bill() {
    let report = study().and_then(add_buggy).unwrap().run().unwrap();
    report.assert_held();
    assert_agree(&report, "buggy", "baseline", &BILL);
    assert_snapshot("live-code-school-buggy", &report);
}

#[test]
fn the_fixed_live_backup_gives_neither() {
    let report = study().and_then(add_fixed).unwrap().run().unwrap();
    report.assert_held();
    assert_agree(&report, "fixed", "stream", &BILL);
    assert_snapshot("live-code-school-fixed", &report);
}

#[test]
fn the_live_call_restarts_the_pipeline_and_the_cast_does_not() {
    let report = logflare::simulated::study().unwrap().run().unwrap();
    report.assert_held();
    let metrics = ["restarts", "lost", "failed", "completed", "mailbox", "worker.schema.wasted"];
    assert_agree(&report, "call", "baseline", &metrics);
    assert_agree(&report, "cast", "async", &metrics);
    assert_snapshot("live-logflare", &report);
}

//! Real systems, imported from a recording at low load, against what they did at higher loads.
//! `data/README.md` describes them.

use super::*;

/// `figures` are the measured mean and p90 in milliseconds.
#[track_caller]
fn assert_predicts(report: &Report, source: &str, figures: [f64; 2], tolerance: f64) {
    for (figure, measured) in ["mean", "p90"].into_iter().zip(figures) {
        let model =
            1e3 * report.metric("baseline", &format!("source.{source}.response.{figure}")).unwrap();
        assert!((model / measured - 1.0).abs() < tolerance, "{figure}: {model} against {measured}");
    }
}

#[track_caller]
fn assert_saturates_at(report: &Report, metric: &str, measured: f64) {
    let model = report.metric("baseline", metric).unwrap() / 600.0;
    assert!((model / measured - 1.0).abs() < 0.05, "{model}/s against {measured}/s");
}

#[test]
fn hotrod_has_a_lock_inside_a_span_and_a_pool_outside_any() {
    let import = import(&[data("hotrod.otlp.pb.gz")], 1.0).unwrap();
    assert_eq!(limits(&import), [("worker.mysql", 1), ("resource.route-pool", 3)]);
    let at = |rate: f64, more: &str| {
        run(&import, &[&format!("source.get-dispatch.rate={rate}/s"), more])
    };

    let low = at(0.997, "duration=1h");
    assert_predicts(&low, "get-dispatch", [757.0, 936.0], 0.05);
    assert_eq!(low.metric("baseline", "failed"), Some(0.0));
    assert_predicts(&at(2.21, "duration=1h"), "get-dispatch", [936.0, 1309.0], 0.2);
    assert_saturates_at(&at(3.987, "duration=10m"), "completed", 3.36);
}

#[test]
fn the_shop_has_threads_a_shared_pool_and_consumers() {
    let import = import(&[shipped("examples/traces/shop.otlp.jsonl.gz")], 1.0).unwrap();
    let expected = [("worker.checkout", 6), ("worker.fulfilment", 2), ("resource.shop-db-pool", 4)];
    assert_eq!(limits(&import), expected);
    // 450 checkouts took 831 ms on average, with a standard deviation of 265 ms.
    let threads = &import.limits.as_ref().unwrap()[0].evidence;
    assert!(threads.contains("Sampling error: ±3%"), "{threads}");
    let at =
        |rate: f64, more: &str| run(&import, &[&format!("source.*.scale={}", rate / 8.8), more]);

    let low = at(8.8, "duration=1h");
    assert_predicts(&low, "post-checkout", [848.0, 1185.0], 0.05);
    assert_predicts(&low, "get-product", [149.0, 256.0], 0.05);
    let high = at(15.4, "duration=1h");
    assert_predicts(&high, "post-checkout", [983.0, 1463.0], 0.2);
    assert_predicts(&high, "get-product", [154.0, 267.0], 0.2);
    assert_saturates_at(&at(24.2, "duration=10m"), "worker.checkout.finished", 6.67);
}

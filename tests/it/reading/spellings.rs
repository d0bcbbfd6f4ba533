//! Input as people type it gives what clean input does, or a message that says what to write.

use super::{assert_has, plan, refusal, scenario};
use crate::support::case;

#[test]
fn a_plus_sign_may_be_an_increase() {
    for value in ["'+1'", "+1"] {
        assert_has(
            &refusal(&format!("[rule.r]\nset.worker.api.replicas = {value}")),
            "an increase",
        );
    }
    assert_has(&refusal("[rule.r]\nset.worker.api.timeout = '+5s'"), "an increase");
    assert_has(&scenario("").set("worker.api.replicas=+1").unwrap_err().to_string(), "an increase");
}

#[test]
fn a_count_takes_commas_for_thousands_but_no_points() {
    let capacity = |value: &str| format!("[queue.q]\ncapacity = {value}");
    for (value, count) in
        [("'1,000'", 1000), ("'1,000,000'", 1_000_000), ("2.0", 2), ("'1.500k'", 1500)]
    {
        assert_eq!(plan(&capacity(value)).queues.iter().last().unwrap().capacity, count);
    }
    for value in ["'1.000'", "1.000", "'1.000.000'"] {
        assert_has(&refusal(&capacity(value)), "or a thousands mark");
    }
    assert_has(&refusal(&capacity("'1,5'")), "ambiguous");
}

#[test]
fn retry_on_takes_lists_in_one_text_and_wildcards() {
    let attempts = |on: &str, count: u32| {
        let text = format!(
            "duration = '1s'
            source.s = {{ every = '1s', call = 'b', retry = {{ attempts = 3, on = {on} }} }}
            worker.b.steps = [{{ fail = '503' }}, {{ fail = '429' }}]"
        );
        case(&text).gives(&format!("attempts == {count}")).never_warns("retry.on");
    };
    for on in ["'429, 503'", "'429,503'", "[' 503']", "'*'", "'all'", "'all, not 429'"] {
        attempts(on, 3);
    }
    attempts("'429, timeout'", 1);
    attempts("'5xx, not 503'", 1);
}

#[test]
fn a_retry_that_is_half_written_is_told_what_it_lacks() {
    let source = |retry: &str| format!("[source.s]\nevery = '1s'\ncall = 'db'\nretry = {retry}");
    assert_has(&refusal(&source("3")), "`retry = { attempts = 4 }` for 3 after the first");
    assert_has(&refusal(&source("{ attempts = 3, jitter = true }")), "write `jitter = \"full\"`");
    let warnings = |retry| scenario(&source(retry)).warnings().join("\n");
    assert_has(
        &warnings("{ attempts = 3, factor = 2 }"),
        "source.s has `retry.factor` but no `backoff`",
    );
    assert_eq!(warnings("{ attempts = 3, factor = 2, backoff = '1s' }"), "");
}

#[test]
fn a_price_for_bandwidth_may_be_spelled_out() {
    // 300 MB in every five minutes is 8 Mbps, or 1 MB/s.
    let transit = case(
        "duration = '30d'
        source.s = { every = '5m', size = '300MB', send = 'w' }
        worker.w.steps = [{ transfer = 'l' }]
        link.l = {}
        meter.m = { usage = 'link.l.bytes', percentile = 95, price = '$1/Mbps' }",
    );
    let priced = |price: &str| transit.set(&format!("meter.m.price={price}"));
    for price in [
        "$38 per Mbit/s",
        "$304/MB/s",
        "$38/Mbps/month",
        "$38 per Mbit/s per month",
        "$38,000/Gbps",
    ] {
        priced(price).gives("cost == $304");
    }
    assert_has(&priced("$38/Mbps/year").read().unwrap_err(), "the meter's `period` is 30d");
    assert_has(&priced("$38/GB/month").read().unwrap_err(), "but the usage is a bandwidth");
}

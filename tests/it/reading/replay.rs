use std::path::Path;

use incident_sim::plan::Arrival;
use incident_sim::scenario::{Result, Scenario};
use incident_sim::study::Study;
use incident_sim::units::*;

use super::{BASE, assert_has, step};

pub fn load(folder: &Path, csv: &[u8], more: &str) -> Result<Scenario> {
    std::fs::write(folder.join("t.csv"), csv).unwrap();
    std::fs::write(folder.join("s.toml"), format!("{BASE}{more}")).unwrap();
    Scenario::load(folder.join("s.toml"))
}

pub fn source(keys: &str) -> String {
    format!("[source.a]\nsend = 'jobs'\nreplay = {{ file = 't.csv', {keys} }}")
}

pub fn stream(scenario: &Scenario) -> impl Iterator<Item = Result<Arrival, String>> + use<> {
    let replay = scenario.variants()[0].plan.sources[SourceId(0)].replay.as_ref().unwrap();
    let mut arrivals = replay.arrivals(true, Box::new(|| 1.0));
    std::iter::from_fn(move || arrivals.peek().inspect(|_| arrivals.advance()))
}

fn arrivals(csv: impl AsRef<[u8]>, keys: &str) -> Result<Vec<Arrival>> {
    let folder = tempfile::tempdir().unwrap();
    Ok(stream(&load(folder.path(), csv.as_ref(), &source(keys))?).map(Result::unwrap).collect())
}

#[track_caller]
fn seconds(csv: impl AsRef<[u8]>, keys: &str) -> Vec<f64> {
    arrivals(csv, keys).unwrap().iter().map(|arrival| arrival.after.as_seconds()).collect()
}

const COUNTS: &str = "rows = 'counts'";

#[test]
fn every_saved_form_gives_the_same_arrivals() {
    let plain =
        "time,count\n2024-01-13T10:00:00Z,2\n2024-01-13T10:01:00Z,0\n2024-01-13T10:02:00Z,3\n";
    let expected = [0.0, 30.0, 120.0, 140.0, 160.0];
    for csv in [
        plain,
        &format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        &plain.replace('\n', "\r"),
        &plain.replace(',', "\t").to_uppercase(),
        &format!("Requests, by minute\nExported,2024-02-01\n\n{plain}\n,\nTotal,5\n"),
        "sep=;\nZeit;Anzahl\n13.01.2024 10:00;2,0\n13.01.2024 10:01;0,0\n13.01.2024 10:02;3,0",
        "n , Timestamp\n3, 1705140120\n2, 1705140000\n\n0, 1705140060",
        "1705140000000,2\n1705140060000,0\n1705140120000,3",
        "\"Time\",\"sum(x)\"\n\"2024-01-13 11:00:00+01:00\",\"2\"\n2024-01-13 05:01:00-0500,0\n2024-01-13 10:02:00 UTC,3",
        "Date,Time,Hits\n1/12/2024,11:59 PM,2\n1/13/2024,12:00 AM,0\n1/13/2024,12:01 AM,3",
        "when,hits\n\"Jan 13, 2024 @ 10:00:00.000\",2\n13/Jan/2024:10:01:00,0\n13-Jan-24 10:02,3",
        "time (min),host,hits\n0,a,2\n1,a,0\n2,a,3",
        "minute,hits\n,requests\n1705140000,2\n1705140060,0\n1705140120,3",
        "Report\ntime,200\n0,2\n60,0\n120,3",
        "tag,t,hits\n#1,0,2\ntotal,60,0\n#3,120,3",
        "t,hits\n10:00,2\n10:01,0\n10:02,3",
    ] {
        assert_eq!(seconds(csv, COUNTS), expected, "{csv}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(seconds(utf16, COUNTS), expected);
}

#[test]
fn thousands_marks_are_not_decimals() {
    for csv in
        ["t,n\n0,\"1,234\"\n1,5", "t;n\n0;1.234\n1;5", "t;n\n0;1 234\n1;5", "t;n\n0;1.234,0\n1;5"]
    {
        assert_eq!(seconds(csv, COUNTS).len(), 1239, "{csv}");
    }
}

#[test]
fn rates_carry_their_fractions_over() {
    assert_eq!(seconds("t;rate\n0;0,25\n10;0,25\n20;0,1", "rows = 'rates'").len(), 6);
    assert_eq!(seconds("t,requests/min\n0,30\n10,60", "rows = 'rates'").len(), 15);
}

#[test]
fn events_keep_their_times_sizes_and_keys() {
    let csv = "key,size (KB),timestamp\n7,1.5,1705140000.000000001\nacme,2 MB,1705140001.25\nacme,,1705140002";
    let [first, second, third] = arrivals(csv, "rows = 'events'").unwrap()[..] else { panic!() };
    assert_eq!(first, Arrival { after: Span::ZERO, size: Some(Bytes(1500)), key: Some(7) });
    assert_eq!((second.after, second.size), (Span(1_249_999_999), Some(Bytes(2_000_000))));
    assert_eq!((third.key, third.size), (second.key, None));
}

#[test]
fn series_told_apart_by_a_key_are_merged() {
    let csv = "t,host,n\n0,a,2\n0,b,3\n6,a,1";
    assert_eq!(seconds(csv, "rows = 'counts', key = 'HOST'"), [0.0, 0.0, 2.0, 3.0, 4.0, 6.0]);
}

#[test]
fn the_total_the_span_and_the_gaps_are_reported() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = load(folder.path(), b"t,n\n0,1\n60,2\n120,\n240,4", &source(COUNTS)).unwrap();
    assert_eq!(
        scenario.notes(),
        ["t.csv: 7 items over 5min, from 4 rows of 1min. Times from `t` in s, counts from `n`."]
    );
    assert_has(
        &scenario.warnings()[0],
        "1 gap, replayed as no traffic; the longest is 1min, from 3m",
    );
    assert_has(&scenario.warnings()[1], "1 row with a figure missing, from row 4");
    assert_eq!(seconds("t,n\n0,\n60,1", COUNTS), [60.0]);
    assert_eq!(scenario.files(), [folder.path().join("t.csv")]);
}

#[test]
fn what_is_in_doubt_is_refused_with_its_row() {
    for (csv, reason) in [
        (
            "time,n\n01/02/2024 10:00,1\n01/02/2024 10:01,1",
            "row 2: `01/02/2024 10:00` is ambiguous",
        ),
        ("time,n\n1.7E+12,1\n1.7E+12,2", "row 2: `1.7E+12` has lost its last digits"),
        ("time,n\n45292.5,1\n45292.6,2", "row 2: `45292.5` may be a spreadsheet's date"),
        ("time,n\n20240101,1\n20240102,2", "may be a date"),
        ("time,a,b\n0,1,2\n1,1,2", "choose one of `a`, `b`"),
        ("time,host,n\n0,a,1\n0,b,1\n1,a,1", "row 3: row 2 has the same time"),
        ("time;n\n0;1,000\n1;2", "row 2: `1,000` may have a decimal mark"),
        ("time,n\n0,1,5\n1,2,5", "several series"),
        ("time,n\n0,1\n1,-2", "row 3: `-2` is negative"),
        ("time,n\nsoon,1\n0,1\n1,2", "row 2: `soon` is not a time"),
        ("time,n\n2024-02-29,1\n2024-02-30,1", "row 3: `2024-02-30` is not a date"),
        ("time,n\n2024-01-01T00:00Z,1\n2024-01-01T00:01,1", "row 3"),
        ("time,n\n23:59,1\n00:00,1", "cross midnight"),
        ("time,n\n2000-01-01,1\n2024-01-01,1", "over 10 years"),
        ("time,n\r\n0,1\r\n\r\n1,x", "row 4: `x` is not a number"),
        ("time,n,note\n0,1,a\n1,1,a\n2,1,\"a\n3,1,b", "row 4: a quote is left open"),
        ("time,n\n0,1", "give `bucket`"),
        ("time,n\n", "no rows"),
    ] {
        assert_has(&arrivals(csv, COUNTS).expect_err(csv).to_string(), reason);
    }
    assert_has(&arrivals("t\n1", "time = 't'").unwrap_err().to_string(), "needs `rows`");
    assert_has(
        &arrivals("t\n1", "rows = 'events', time = 'x'").unwrap_err().to_string(),
        "no column `x`",
    );
    let dated = "time\n01/02/2024\n02/02/2024";
    assert_eq!(seconds(dated, "rows = 'events', dates = 'day-first'"), [0.0, 86_400.0]);
    assert_eq!(seconds(dated, "rows = 'events', dates = 'month-first'"), [0.0, 31.0 * 86_400.0]);
}

#[test]
fn a_long_file_is_streamed_unless_it_needs_sorting() {
    let folder = tempfile::tempdir().unwrap();
    let rows: String = (1..=150_000).map(|second| format!("{second}\n")).collect();
    let events = source("rows = 'events'");
    let sorted = load(folder.path(), format!("t\n{rows}").as_bytes(), &events).unwrap();
    assert_eq!(stream(&sorted).last().unwrap().unwrap().after, Span::seconds(149_999));

    let unsorted = load(folder.path(), format!("t\n{rows}0").as_bytes(), &events).unwrap();
    assert!(stream(&unsorted).map(|it| it.unwrap().after).eq((0..=150_000).map(Span::seconds)));
    assert_has(&stream(&sorted).next().unwrap().unwrap_err(), "has changed");
}

#[test]
fn samples_take_their_unit_from_the_key_the_header_or_the_cell() {
    let folder = tempfile::tempdir().unwrap();
    let samples = |csv: &str, keys: &str| {
        let worker =
            format!("[worker.w]\nsteps = [{{ name = 'x', work = {{ samples = 't.csv'{keys} }} }}]");
        load(folder.path(), csv.as_bytes(), &worker)
            .map(|it| step(&it.variants()[0].plan, "x").work.time.clone())
    };
    let expected = Dist::Samples([1_500_000, 20_000_000].into());
    for (csv, keys) in
        [("20\n1.5", ", unit = 'ms'"), ("id;latency_ms\na;1,5\nb;20", ""), ("t\n1.5ms\n0.02 s", "")]
    {
        assert_eq!(samples(csv, keys).unwrap(), expected, "{csv}");
    }
    assert_has(&samples("t\n20", "").unwrap_err().to_string(), "row 2: `20` has no unit");
}

#[test]
fn a_sources_own_size_and_keys_come_before_columns_that_it_did_not_name() {
    let folder = tempfile::tempdir().unwrap();
    let first = |keys: &str| {
        let more = source(keys) + "\nsize = '1KB'\nkeys = 3";
        let scenario = load(folder.path(), b"time,size,key\n0,5,7\n", &more).unwrap();
        let arrival = stream(&scenario).next().unwrap().unwrap();
        (arrival.size, arrival.key.is_some())
    };
    assert_eq!(first("rows = 'events'"), (None, false));
    assert_eq!(first("rows = 'events', size = 'size', key = 'key'"), (Some(Bytes(5)), true));
}

#[test]
fn a_change_of_scale_acts_within_a_row() {
    let folder = tempfile::tempdir().unwrap();
    let source = source("rows = 'counts', bucket = '1h'");
    let spike = "fault.spike = { at = '10m', for = '5m', set.source.a.scale = 5 }";
    let text = format!("duration = '1h'\nqueue.jobs = {{}}\n{spike}\n{source}\neven = true");
    std::fs::write(folder.path().join("t.csv"), "time,count\n0,3600").unwrap();
    std::fs::write(folder.path().join("s.toml"), text).unwrap();
    let scenario = Scenario::load(folder.path().join("s.toml")).unwrap();
    let report = Study::new(scenario).run().unwrap();
    // One a second, and four more a second for five minutes.
    assert_eq!(report.metric("baseline", "offered"), Some(3600.0 + 4.0 * 300.0));
}

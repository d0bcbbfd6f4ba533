//! Files as dashboards and spreadsheets export them: units, footers, counters and zones.

use incident_sim::plan::Arrival;
use incident_sim::scenario::{Result, Scenario};
use incident_sim::units::*;

use super::replay::{load, source, stream};
use super::{assert_has, step};

const RATES: &str = "rows = 'rates'";
const COUNTS: &str = "rows = 'counts'";
const COUNTER: &str = "rows = 'counter'";
const EVENTS: &str = "rows = 'events'";

fn replay(csv: &str, keys: &str) -> Result<Scenario> {
    load(tempfile::tempdir().unwrap().path(), csv.as_bytes(), &source(keys))
}

#[track_caller]
fn arrivals(csv: &str, keys: &str) -> Vec<Arrival> {
    let scenario = replay(csv, keys).unwrap_or_else(|error| panic!("{csv}\n{error}"));
    stream(&scenario).map(Result::unwrap).collect()
}

#[track_caller]
fn seconds(csv: &str, keys: &str) -> Vec<f64> {
    arrivals(csv, keys).iter().map(|arrival| arrival.after.as_seconds()).collect()
}

#[track_caller]
fn refuses(csv: &str, keys: &str, reason: &str) {
    assert_has(&replay(csv, keys).map(drop).expect_err(csv).to_string(), reason);
}

/// The warnings about the file.
fn warnings(scenario: &Scenario) -> String {
    scenario.warnings().iter().filter(|it| it.starts_with("t.csv")).cloned().collect()
}

/// Two minutes, with the values 120 and 60.
fn minutes(header: &str) -> String {
    format!("time,\"{}\"\n0,120\n60,60\n", header.replace('"', "\"\""))
}

#[test]
fn a_header_gives_the_period_of_a_rate() {
    #[rustfmt::skip]
    let cases: [(usize, &[&str]); 5] = [
        (10_800, &[
            "requests", "req/s", "RPS", "QPS", "ops", "requests per second", "rps min", "rate_1m",
            "GET /calendar/week", "GET /m", "/api/m", "/api/v1/per-day", "api/v1/day", "/s",
            "POST jobs/hour", "path=/m", "hits{route=\"/m\"}", "/week/rpm", "perms", "R/W ops",
            "sum(rate(http_requests_total{path=\"/h\"}[5m]))", "irate(x[1m]) * 2", "req (5 min)",
        ]),
        (180, &[
            "QPM", "rpm", "TPM", "req/m", "requests/min", "Requests / Minute", "requests /min",
            "Requests (per minute)", "load [1/min]", "load (/min)", "requests_per_minute",
            "reqPerMin", "orders a minute", "GET /calendar/week (req/min)", "req/min/host",
            "per host per minute", "rate(x_total[5m]) * 60", "60 * rate(x[5m])", "increase(x[1m])",
            "increase(x[5m]) / 5", "api_rpm_avg", "requestsperminute",
        ]),
        (36, &["requests/5min", "Requests per 5 minutes", "sum(increase(x_total[5m]))"]),
        (3, &["orders/h", "jobs per hour", "RPH", "events/hr"]),
        (3000, &["k req/h", "kreq/hour", "requests per hour (thousands)"]),
    ];
    for (items, headers) in cases {
        for header in headers {
            assert_eq!(arrivals(&minutes(header), RATES).len(), items, "{header}");
        }
    }
    assert_eq!(arrivals("time,load\ns,req/min\n0,120\n60,60", RATES).len(), 180);
}

#[test]
fn a_doubtful_header_is_settled_by_unit() {
    let headers = [
        "/m",
        "calendar/week",
        "example.com/day",
        "requests_min",
        "hourly",
        "rpm per hour",
        "KB/s",
    ];
    let titled = format!("Requests per minute\n{}", minutes("web"));
    for csv in headers.map(minutes).into_iter().chain([minutes("increase(x[$i])"), titled]) {
        refuses(&csv, RATES, "`unit = \"/min\"`");
        assert_eq!(arrivals(&csv, "rows = 'rates', unit = '/min'").len(), 180, "{csv}");
        assert_eq!(arrivals(&csv, "rows = 'rates', unit = 'per second'").len(), 10_800, "{csv}");
    }
}

#[test]
fn a_header_that_disagrees_with_the_scenario_is_refused() {
    for header in ["req/s", "RPS", "orders per hour", "rate(x[1m])", "increase(x[5m])"] {
        refuses(&minutes(header), COUNTS, "in each 1min: use `rows = \"rates\"`");
    }
    for header in ["req/min", "increase(x[1m])", "increase(x[$i])", "GET /m", "daily"] {
        assert_eq!(arrivals(&minutes(header), COUNTS).len(), 180, "{header}");
    }
    refuses(&minutes("QPM"), "rows = 'rates', unit = '/s'", "says `/min`, but `unit` says `/s`");
    refuses(&minutes("rate(x[1m])"), COUNTER, "is not a running total");
    refuses("t,n\n0,1 ops/s\n60,2 ops/s", COUNTS, "row 2: `1 ops/s` is a rate, not a count");
    refuses("time_ms\n0", "rows = 'events', unit = 's'", "says `ms`, but `unit` says `s`");
    refuses("t,sizeMB\n0,1", "rows = 'events', unit = 'KB'", "says `MB`, but `unit` says `KB`");
    assert_has(&samples("wait_s\n1", ", unit = 'ms'").unwrap_err().to_string(), "says `s`, but");
}

#[test]
fn each_unit_goes_to_the_column_of_its_kind() {
    let keys = "rows = 'rates', size = 'b2', value = 'a1', unit = ['KiB', 'min', '/h']";
    let all = arrivals("t,a1,b2\n0,2,3\n60,1,3", keys);
    let times: Vec<_> = all.iter().map(|it| it.after.as_seconds()).collect();
    assert_eq!((times, all[0].size), (vec![0.0, 1800.0, 3600.0], Some(Bytes(3072))));
    for (unit, reason) in [
        ("'furlong'", "not a unit such as"),
        ("'900y'", "not between a nanosecond and a year"),
        ("'0s'", "not a unit such as"),
        ("['s', 'ms']", "the second unit"),
        ("'KB'", "no column of sizes"),
        ("'/s'", "is for `rows = \"rates\"`"),
        ("'s'", "`09:00` needs none"),
    ] {
        refuses("t\n09:00", &format!("{EVENTS}, unit = {unit}"), reason);
    }
}

#[test]
fn cells_have_units_as_grafana_writes_them() {
    for (cell, items) in [
        ("10 ops/s", 600),
        ("10 c/s", 600),
        ("10 req/s", 600),
        ("10 reqps", 600),
        ("10 io/s", 600),
        ("10 Hz", 600),
        ("10 ops/m", 10),
        ("10 rpm", 10),
        ("10 orders/min", 10),
        ("1.20K ops/m", 1200),
        ("1.2 K c/m", 1200),
        ("\"1,5 kp/s\"", 90_000),
        ("0.001 Mil", 60_000),
    ] {
        assert_eq!(arrivals(&format!("Time,A\n0,{cell}\n60,0"), RATES).len(), items, "{cell}");
    }
    assert_eq!(arrivals("Time,A\n0,1.5 K\n60,0.002 Mil\n120,7", COUNTS).len(), 3507);
    for cell in ["10 MB/s", "10 ms", "10%", "10 kfoos/s"] {
        refuses(&format!("Time,A\n0,1\n60,{cell}\n120,1"), RATES, "row 3");
    }
}

#[test]
fn a_header_gives_the_unit_of_sizes() {
    let size = |header: &str, more: &str| {
        (format!("time,{header}\n0,2"), format!("{EVENTS}, size = '{header}'{more}"))
    };
    #[rustfmt::skip]
    let cases: [(u64, &[&str]); 4] = [
        (2, &["size", "bytes_sent", "sizeBytes", "size (compressed)", "size [B]"]),
        (2000, &["kb", "sizekb", "KB sent", "size_kB_avg", "kilo_bytes", "KBytes", "KB/request"]),
        (2_000_000, &["sizeMB", "SIZE_MB", "Size (MB) avg", "bytes (in MB)", "size in megabytes"]),
        (2048, &["sizeKiB", "size [KiB]", "kibibytes"]),
    ];
    for (bytes, headers) in cases {
        for header in headers {
            let (csv, keys) = size(header, "");
            assert_eq!(arrivals(&csv, &keys)[0].size, Some(Bytes(bytes)), "{header}");
        }
    }
    for header in ["sizeMb", "sizeM", "size (K)", "size (512 B)", "kb_or_mb", "latency_ms"] {
        let (csv, keys) = size(header, "");
        refuses(&csv, &keys, "leaves its unit in doubt");
        let (csv, keys) = size(header, ", unit = '512B'");
        assert_eq!(arrivals(&csv, &keys)[0].size, Some(Bytes(1024)), "{header}");
    }
}

#[test]
fn a_header_gives_the_unit_of_times() {
    #[rustfmt::skip]
    let cases: [(f64, &[&str]); 5] = [
        (2.0, &["time", "Time (UTC)", "time of day", "arrival_s", "second"]),
        (0.002, &["timeMs", "time [ms]", "ms since start", "elapsedMillis", "time_ms_utc"]),
        (120.0, &["minute", "time (min)", "Minutes since start"]),
        (7200.0, &["Hour (UTC)", "hour", "hour_of_day", "elapsedHours", "t [h]"]),
        (172_800.0, &["day", "Day number"]),
    ];
    for (after, headers) in cases {
        for header in headers {
            assert_eq!(seconds(&format!("{header}\n0\n2"), EVENTS), [0.0, after], "{header}");
        }
    }
    assert_eq!(
        seconds("n,hour,errors\n1,5,0\n1,6,0", "rows = 'counts', value = 'n'"),
        [0.0, 3600.0]
    );
    assert_eq!(seconds("t\n45292.5\n45293", "rows = 'events', unit = 'd'"), [0.0, 43_200.0]);
    refuses("hour,n\n22,1\n23,1\n0,1", COUNTS, "row 4: the times may cross midnight");
    refuses("hour,n\n2027010423,1\n2027010500,1", COUNTS, "may be a date");
    refuses("day,n\n20270131,1\n20270201,1", COUNTS, "may be a date");
}

#[test]
fn an_hour_column_adds_to_its_date() {
    let csv = "Date,Hour,n\n2027-01-04,23,1\n2027-01-05,0,2";
    for keys in [COUNTS, "rows = 'counts', time = 'Hour'", "rows = 'counts', time = 'Date'"] {
        assert_eq!(seconds(csv, keys), [0.0, 3600.0, 5400.0]);
    }
}

#[test]
fn fractional_counts_carry_over() {
    let csv = "Time,increase(x[1m])\n0,1.4\n60,1.4\n120,2.3";
    assert_eq!(seconds(csv, COUNTS), [0.0, 60.0, 90.0, 120.0, 150.0]);
    assert_eq!(warnings(&replay(csv, COUNTS).unwrap()), "");

    let unnamed = "Time,A\n0,1.5\n60,2.5";
    assert_eq!(arrivals(unnamed, COUNTS).len(), 4);
    assert_has(&warnings(&replay(unnamed, COUNTS).unwrap()), "`A` has a fraction in row 2");
    assert_eq!(warnings(&replay(unnamed, "rows = 'counts', unit = '/min'").unwrap()), "");
    assert_eq!(arrivals("t;n\n0;10,034\n60;20,33", COUNTS).len(), 30);
    refuses("t,n\n0,1.234\n60,5", COUNTS, "row 2: `1.234` may have a decimal mark");
}

#[test]
fn a_counter_gives_its_rises() {
    assert_eq!(seconds("t,n\n0,500\n10,502\n20,503", COUNTER), [0.0, 5.0, 10.0]);
    // The rise over a missing reading is known, though not when it came.
    assert_eq!(seconds("t,n\n0,500\n10,\n20,504\n30,504", COUNTER), [0.0, 5.0, 10.0, 15.0]);
    assert_eq!(seconds("t,n\n0,\n10,500\n20,501", COUNTER), [10.0]);
    let pods = "t,key,n\n0,a,100\n0,b,7\n10,a,101\n20,a,102\n20,b,8";
    assert_eq!(seconds(pods, COUNTER), [0.0, 0.0, 10.0]);

    let restarted = "t,n\n0,500\n10,502\n20,1\n30,2";
    assert_eq!(seconds(restarted, COUNTER), [0.0, 5.0, 10.0, 20.0]);
    assert_has(&warnings(&replay(restarted, COUNTER).unwrap()), "falls 1 time, first in row 4");
    refuses("t,n\n0,500\n10,502\n20,300", COUNTER, "row 4: the counter falls from 502 to 300");
    refuses("t,n\n0,500\n0,502", COUNTER, "row 3: row 2 has the same time");
    refuses("t,n\n0,500", COUNTER, "needs two readings");
}

#[test]
fn a_counter_does_not_pass_for_counts_or_rates() {
    for (csv, items) in [
        ("t,jobs_total\n0,10\n60,30", 40),
        ("t,sum(jobs_total)\n0,10\n60,30\n120,50\n180,5", 95),
        ("t,Cumulative orders\n0,1\n60,2\n120,2", 5),
        ("t,A\n0,9010\n60,9030\n120,9060", 27_100),
    ] {
        refuses(csv, COUNTS, "use `rows = \"counter\"`; if not, say so with `unit = \"/min\"`");
        refuses(csv, RATES, "use `rows = \"counter\"`; if not, say so with `unit = \"/s\"`");
        assert_eq!(arrivals(csv, "rows = 'counts', unit = '/min'").len(), items);
    }
    for csv in ["t,Total\n0,10\n60,20\n120,30", "t,jobs_total\n0,30\n60,20\n120,40"] {
        assert_eq!(warnings(&replay(csv, COUNTS).unwrap()), "");
    }
    let ramp: String = (0..20).map(|step| format!("{},{}\n", step * 60, step * 5)).collect();
    assert_has(&warnings(&replay(&ramp, COUNTS).unwrap()), "If it is a running total");
}

#[test]
fn a_zone_may_be_an_abbreviation() {
    for (first, second) in [
        ("2027-03-14 01:59:00 PST", "2027-03-14 03:00:00 PDT"),
        ("2027-01-04 09:00 EST", "2027-01-04T14:01:00Z"),
        ("2027-10-31 02:59 CEST", "2027-10-31 02:00 CET"),
        ("2027-11-07 01:59 CDT", "2027-11-07 01:00 CST"),
        ("2027-01-04 09:00 IST", "2027-01-04 09:01 IST"),
        ("Jan 4 2027 9:00 PM PST", "Jan 5 2027 2:01 PM JST"),
        ("Mon Jan 4 09:00:00 PST 2027", "Mon Jan 4 17:01:00 UTC 2027"),
        ("2027-01-04 09:00:00 +0530 IST", "2027-01-04 03:31:00 +0000 UTC"),
    ] {
        assert_eq!(seconds(&format!("time\n{first}\n{second}"), EVENTS), [0.0, 60.0], "{first}");
    }
    for zones in [["IST", "UTC"], ["EST", "CST"], ["BST", "IST"]] {
        let [first, second] = zones.map(|zone| format!("2027-01-04 09:00 {zone}"));
        refuses(&format!("time\n{first}\n{second}"), EVENTS, "stands for several zones");
    }
}

fn samples(csv: &str, keys: &str) -> Result<Scenario> {
    let step = format!("{{ name = 'x', work = {{ samples = 't.csv'{keys} }} }}");
    load(
        tempfile::tempdir().unwrap().path(),
        csv.as_bytes(),
        &format!("[worker.w]\nsteps = [{step}]"),
    )
}

#[track_caller]
fn milliseconds(csv: &str, keys: &str) -> Vec<u64> {
    let scenario = samples(csv, keys).unwrap_or_else(|error| panic!("{csv}\n{error}"));
    let Dist::Samples(all) = &step(&scenario.variants()[0].plan, "x").work.time else { panic!() };
    all.iter().map(|nanos| nanos / 1_000_000).collect()
}

#[test]
fn a_footer_is_not_data() {
    for footer in [
        "Average,15\nCount,2000",
        "\nTotal time,30\nMin,10\nMax:,20\np99,20\n95th percentile,20\nStd dev,5",
        "count,2\nmean,15\nSD,5\nNumber of rows,2",
        "Sum of ms,30",
        "(2 rows)",
        ",30",
    ] {
        assert_eq!(
            milliseconds(&format!("route,ms\na,10\nb,20\n{footer}"), ""),
            [10, 20],
            "{footer}"
        );
    }
    assert_eq!(milliseconds("ms\n10\n20\nAverage: 15", ""), [10, 20]);
    assert_eq!(seconds("time,n\n09:00,1\n09:01,1\nAverage,1\nMax,1", COUNTS), [0.0, 60.0]);
    assert_eq!(seconds("job,time\na,0\nb,7\nCount,2", EVENTS), [0.0, 7.0]);
}

#[test]
fn data_may_be_named_like_a_footer() {
    for csv in [
        "op,ms\nget,1\ncount,2\nget,3",
        "op,ms\ncount,1\nget,2\ncount,3",
        "op,ms\nget,1\nmax,2\nmax,3",
        "op,ms\n/a,1\n/cart/total,2\n/count,3",
        "op,at,ms\nget,09:00,1\nget,09:01,2\nAverage,09:02,3",
    ] {
        assert_eq!(milliseconds(csv, ""), [1, 2, 3], "{csv}");
        assert_eq!(warnings(&samples(csv, "").unwrap()), "");
    }
    let grouped = samples("op,ms\na,1\nAverage,1\nb,3", "").unwrap();
    assert_has(&warnings(&grouped), "`Average` in row 3, which is read as data");
}

#[test]
fn the_first_rows_may_lack_a_figure() {
    let named = ", column = 'duration', unit = 'ms'";
    for missing in ["/a,", "/a,N/A\n/b,-", ",", "/a"] {
        assert_eq!(milliseconds(&format!("route,duration\n{missing}\n/c,12"), named), [12]);
    }
    assert_eq!(milliseconds("route,duration\n,ms\n/c,12", ", column = 'duration'"), [12]);
    assert_eq!(milliseconds(",latency_ms\n0,12\n1,13", ""), [12, 13]);
}

#[test]
fn a_spoilt_first_figure_is_not_a_header() {
    for cell in ["#DIV/0!", "inf", "about 20", "<1", "２０"] {
        for csv in [format!("ms\n{cell}\n5\n6"), format!("op,ms\na,{cell}\nb,5\nc,6")] {
            assert_has(
                &samples(&csv, "").expect_err(&csv).to_string(),
                &format!("row 2: `{cell}`"),
            );
        }
    }
    refuses("Sizes in KB\ntime,size\n0,1", EVENTS, "`size` leaves its unit in doubt");
}

#[test]
fn a_stray_semicolon_is_not_the_delimiter() {
    assert_eq!(seconds("time,key,size\n0,a&amp;,1.5\n1,b,2\n2,c,3", EVENTS), [0.0, 1.0, 2.0]);
}

#[test]
fn a_name_that_suggests_other_rows_gets_a_warning() {
    for (header, keys, fix) in [
        ("request rate", COUNTS, "rates"),
        ("Count", RATES, "counts"),
        ("count", EVENTS, "counts"),
        ("req/s", EVENTS, "rates"),
    ] {
        assert_has(
            &warnings(&replay(&minutes(header), keys).unwrap()),
            &format!("`rows = \"{fix}\"`"),
        );
    }
}

#[test]
fn a_header_gives_the_unit_of_durations() {
    for header in ["latencyMs", "latency_ms_p99", "latency_ms_min", "Latency [ms] avg", "ms/op"] {
        assert_eq!(milliseconds(&format!("{header}\n7"), ""), [7], "{header}");
    }
    assert_eq!(milliseconds("duration_min\n1", ""), [60_000]);
    assert_eq!(milliseconds("latency_min\n1", ", unit = '5ms'"), [5]);
    for (csv, keys) in [("a_min,a_max\n1,2", ", column = 'a_min'"), ("latency\n1.2 K", "")] {
        assert_has(&samples(csv, keys).unwrap_err().to_string(), "has no unit");
    }
}

#[test]
fn what_was_read_is_said() {
    assert_eq!(
        replay(&format!("{}Total,180", minutes("QPM")), RATES).unwrap().notes(),
        ["t.csv: 180 items over 2min, from 2 rows of 1min. Times from `time` in s, rates from \
          `QPM` in items/min. Left out 1 summary row, from row 4 (`Total`)."]
    );
    assert_eq!(
        replay("time,sizeMB,key\n09:00,10,a\n09:01,20,b", EVENTS).unwrap().notes(),
        ["t.csv: 2 items over 1min; the longest gap is 1min. Times from `time`, sizes from \
          `sizeMB` in MB, keys from `key`. The sizes come to 30MB, with a mean of 15MB."]
    );
    assert_eq!(
        samples("route,ms\na,10\nb,\nc,20\nAverage,15\nCount,2", "").unwrap().notes(),
        ["t.csv: 2 samples of `ms` in ms, from 10ms to 20ms, with a mean of 15ms. Left out 1 row \
          with no figure. Left out 2 summary rows, from row 5 (`Average`)."]
    );
}

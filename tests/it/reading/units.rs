use std::fmt::Debug;
use std::str::FromStr;

use incident_sim::units::*;

use super::assert_has;

#[track_caller]
fn reads<T: FromStr<Err = String> + PartialEq + Debug>(value: T, spellings: &[&str]) {
    for text in spellings {
        assert_eq!(text.parse::<T>().as_ref(), Ok(&value), "{text}");
    }
}

#[track_caller]
fn refuses<T: FromStr<Err = String> + Debug>(cases: &[(&str, &str)]) {
    for (text, reason) in cases {
        assert_has(&text.parse::<T>().expect_err(text), reason);
    }
}

#[test]
fn spellings_of_one_quantity_agree() {
    reads(
        Span::seconds(5400),
        &["1h30m", "1.5h", "90 min", "1H 30M", "5400 Seconds", " 90m ", "1 hour 30 minutes"],
    );
    reads(Span(250_000), &["250us", "250µs", "0.25ms", "0.25 MS", "2.5e-4s", "250_000ns"]);
    reads(Span::ZERO, &["0", "0s", "0.0"]);
    reads(
        Bytes(1_500_000_000),
        &["1.5GB", "1.5 gb", "1500\u{a0}MB", "1.5 gigabytes", "1,500,000KB", "12Gbit"],
    );
    reads(Bytes(1 << 30), &["1024MiB", "1GiB", "1gib", "1Gi"]);
    reads(
        Bandwidth(800_000_000),
        &["800Mbps", "0.8 gbps", "100MB/s", "100MBps", "800 Mbit/s", "6GB/min"],
    );
    reads(Rate(2.0), &["2/s", "120/min", "7.2k/h", "10/5s", "2 per second", "2 req/s", "2rps"]);
    reads(Share(0.05), &["5%", "5 %", "0.05"]);
    reads(Money(13_000_500_000_000), &["$13000.50", "$13,000.50", "13000.5", "13000.50 USD"]);
    reads(Money(1_000_000_000_000), &["$1000", "$1,000", "$1k"]);
}

#[test]
fn a_long_duration_keeps_its_nanoseconds() {
    reads(Span(100 * Span::DAY.0 + 1), &["100d1ns"]);
}

#[test]
fn a_price_keeps_what_it_is_per() {
    let price: Quantity = "$0.00001667/GiB-s".parse().unwrap();
    let per = price.per.unwrap();
    assert_eq!(price.amount.value, 0.00001667);
    assert_eq!((per.value, per.dimension), (1_073_741_824.0, Dimension::BYTES * Dimension::TIME));
    assert_eq!("$5/1M".parse::<Quantity>().unwrap().value(), 5e-6);
}

#[test]
fn an_ambiguous_spelling_is_refused_with_the_choices() {
    refuses::<Span>(&[
        ("30", "\"30ms\", \"30s\""),
        ("5M", "\"5min\" or \"5months\""),
        ("1h30", "needs a unit"),
    ]);
    refuses::<Bytes>(&[
        ("1Mb", "`MB` for bytes or `Mbit` for bits"),
        ("1,5GB", "\"1.5GB\" or \"15GB\""),
        ("1,500GB", "ambiguous"),
        ("512M", "\"512MB\" or \"512MiB\""),
        ("512", "no unit"),
    ]);
    refuses::<Bandwidth>(&[
        ("100Mb/s", "ambiguous"),
        ("100mb/s", "ambiguous"),
        ("100MBPS", "ambiguous"),
    ]);
    refuses::<Money>(&[("$0,090", "\"$0.09\""), ("$1,50", "\"$1.5\"")]);
    refuses::<Rate>(&[("100", "\"100/s\"")]);
    refuses::<Share>(&[("5", "\"5%\""), ("101%", "more than 100%")]);
}

#[test]
fn nonsense_is_refused() {
    refuses::<Span>(&[
        ("", "does not start with a number"),
        ("-1s", "negative"),
        ("NaN", "does not start with a number"),
        ("1e999s", "not a finite number"),
        ("101y", "100 years"),
        ("0.1ns", "less than one nanosecond"),
        ("1GB", "is a size"),
        ("3 parsecs", "unknown unit `parsecs`"),
    ]);
    refuses::<Rate>(&[("1/0s", "not a finite number")]);
}

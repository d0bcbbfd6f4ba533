//! Fuzzes the readers with good input that has been mangled. Whatever they accept is also run, so
//! that the engine meets extreme values.

use incident_sim::units::{Bandwidth, Bytes, Money, Rate, Share, Span};
use incident_sim::{Scenario, engine};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::sketch::Cases;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "-1", "0.5", "1000", "65535", "65536", "9999999", "999999999", "4294967295",
    "4294967296", "999999999999999", "9223372036854775807", "18446744073709551616", "1e-9",
    "0.000000001", "1e18", "1e308", "1e-320", "1e999", "nan", "inf", "1_000", "1,5", "00", ".",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "ns", "ms", "s", "min", "h", "d", "y", "B", "MB", "KiB", "PB", "Gbps", "Mb", "none", "unlimited",
    "never", "all", "true", "baseline", "mean", "peak", "min", "max", "cost", "time", "lost", "like",
    "set", "add", "with", "steps", "q0", "w0", "é", "µs", "秒", "\u{feff}", "\0",
];

#[rustfmt::skip]
const MARKS: &[&str] = &[
    "", " ", "\n", "\r", ".", "..", ",", "'", "\"", "=", "==", "~", "<", "$", "%", "/", " / ", " * ",
    " - ", "(", ")", "[", "]", "{", "}", "#", "\\", "((((((((((((((((",
];

/// Runs of digits, runs of letters, and single marks.
fn tokens(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let alike = |a: &char, b: &char| {
        a.is_ascii_digit() && b.is_ascii_digit() || a.is_alphabetic() && b.is_alphabetic()
    };
    characters.chunk_by(alike).map(String::from_iter).collect()
}

#[derive(Clone, Debug)]
enum Edit {
    /// Most edits change a number, since that leaves the syntax whole.
    Number(&'static str),
    Replace(&'static str),
    Insert(&'static str),
    CopyFrom(Index),
}

fn mangled(good: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let any_token = || select([NUMBERS, WORDS, MARKS].concat());
    let edit = prop_oneof![
        6 => select(NUMBERS).prop_map(Edit::Number),
        1 => any_token().prop_map(Edit::Replace),
        1 => any_token().prop_map(Edit::Insert),
        1 => any::<Index>().prop_map(Edit::CopyFrom),
    ];
    (good, prop::collection::vec((any::<Index>(), edit), 1..4)).prop_map(|(text, edits)| {
        let mut tokens = tokens(&text);
        for (place, edit) in edits {
            let at = place.index(tokens.len());
            match edit {
                Edit::Number(number) => {
                    let is_number = |&at: &usize| {
                        let follows_a_name =
                            at > 0 && tokens[at - 1].ends_with(char::is_alphabetic);
                        tokens[at].starts_with(|it: char| it.is_ascii_digit()) && !follows_a_name
                    };
                    let at = (at..tokens.len()).chain(0..at).find(is_number).unwrap_or(at);
                    tokens[at] = number.into();
                }
                Edit::Replace(token) => tokens[at] = token.into(),
                Edit::Insert(token) => tokens.insert(at, token.into()),
                Edit::CopyFrom(other) => tokens[at] = other.get(&tokens).clone(),
            }
        }
        tokens.concat()
    })
}

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(texts).prop_map(String::from)
}

#[rustfmt::skip]
const QUANTITIES: &[&str] = &[
    "250ms", "1h30m", "30 seconds", "1.5 GB", "1024MiB", "1Gbps", "100MB/s", "700/min", "1/5min",
    "5%", "$1,200.50", "$0.09/GB", "$5/1M",
];

const CONDITIONS: &[&str] = &[
    "cost < 10% * baseline.cost + $1",
    "failed[1s..4s] + lost[2s..] == 0",
    "peak(completed, 1s) ~ 5/s",
    "mean(latency.p99) <= max(250ms, min(1s, 2s))",
    "(offered - completed) / time > 1/min",
    "link.l0.bytes / 1s >= 50Mbps",
];

fn read_and_run(text: &str) {
    match Scenario::from_toml("mangled", text) {
        Ok(scenario) => {
            let last = scenario.variants().last().expect("there is a baseline");
            // The command line makes the same refusal.
            if last.estimated_items() <= 10_000.0 {
                engine::run(&last.plan, 1, &super::options());
            }
        }
        Err(error) => assert!(error.to_string().contains("mangled"), "no place in: {error}"),
    }
}

proptest! {
    #![proptest_config(super::config())]

    #[test]
    fn a_quantity_is_read_or_refused(text in mangled(one_of(QUANTITIES))) {
        let _ = (text.parse::<Span>(), text.parse::<Bytes>());
        let _ = (text.parse::<Bandwidth>(), text.parse::<Money>());
        assert!(text.parse().ok().is_none_or(|Rate(rate)| rate.is_finite() && rate >= 0.0));
        assert!(text.parse().ok().is_none_or(|Share(share)| (0.0..=1.0).contains(&share)));
    }

    #[test]
    fn a_condition_is_read_or_refused(text in mangled(one_of(CONDITIONS)), is_rule: bool) {
        let place = if is_rule { "rule.r.when" } else { "expect.baseline" };
        read_and_run(&format!(
            "duration = '5s'
            source.s = {{ every = '1s', size = '1MB', send = 'w0' }}
            worker.w0.steps = [{{ transfer = 'l0' }}]
            link.l0.bandwidth = '2MB/s'
            meter.m = {{ usage = 'link.l0.bytes', price = '$1/GB' }}
            {place} = ['''{text}''']"
        ));
    }

    #[test]
    fn a_scenario_is_read_or_refused(text in mangled(Cases.prop_map(|it| format!("{:?}", it.sketch)))) {
        read_and_run(&text);
    }
}

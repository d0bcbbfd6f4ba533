//! No text makes a reader panic. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn these into a longer
//! search.

use incident_sim::metric::Syntax;
use incident_sim::scenario::Scenario;
use incident_sim::units::{Bandwidth, Bytes, Money, Quantity, Rate, Share, Span};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::reference::blocks;

fn config() -> Config {
    let default = Config::default();
    let rng_seed =
        if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    Config { rng_seed, failure_persistence: None, cases: default.cases * 8, ..default }
}

const VALUES: &[&str] = &[
    "0",
    "1",
    "-1",
    "0.5",
    "1e308",
    "nan",
    "9223372036854775807",
    "18446744073709551615",
    "true",
    "false",
    "[]",
    "{}",
    "[[]]",
    "[{}]",
    "''",
    "'none'",
    "'unlimited'",
    "'0s'",
    "'1ns'",
    "'100y'",
    "'0/s'",
    "'0B'",
    "'1000PB'",
    "'= 1'",
    "'é'",
    "'api'",
    "'jobs'",
    "'worker.api'",
    "'lease'",
    "'1ms/0B'",
    "'$1/0'",
    "'0%'",
    "{ exponential = '0s' }",
    "{ median = '1ns', p99 = '100y' }",
    "{ weighted = [['never', 1]] }",
    "1979-05-27",
];

const PIECES: &[&str] = &[
    "1",
    "0",
    "9999999999",
    ".",
    ",",
    "e",
    "-",
    "+",
    "*",
    "/",
    " ",
    "$",
    "%",
    "s",
    "m",
    "M",
    "GB",
    "b",
    "i",
    "µ",
    "ps",
    " per ",
    "(",
    ")",
    "[",
    "]",
    "..",
    "<",
    "==",
    "~",
    "lost",
    "min(",
    "peak(",
    "mean(",
    "負",
    "\u{a0}",
];

const CELLS: &[&str] = &[
    ",",
    ",",
    ";",
    "\t",
    "\n",
    "\n",
    "\n",
    "\"",
    "time",
    "key",
    "size",
    "0",
    "1",
    "60",
    "1705140000",
    "2024-01-13",
    "01/02/2024",
    "T",
    " ",
    "10:00",
    ":",
    ".",
    "Z",
    "+",
    "-",
    "PM",
    "Jan",
    "E+12",
    "99999999999999999999",
    "é",
    "#",
];

fn joined(pieces: &'static [&str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

/// One of the reference's examples, with a few of its values, keys, lines or characters changed.
fn mutated() -> impl Strategy<Value = String> {
    let examples: Vec<String> =
        blocks().into_iter().filter(|it| it.0 == "toml").map(|it| it.1).collect();
    let lines: Vec<String> = examples.iter().flat_map(|it| it.lines()).map(String::from).collect();
    let edit = (0..7, any::<Index>(), any::<Index>(), select(VALUES), select(lines));
    (select(examples), vec(edit, 1..4)).prop_map(|(text, edits)| {
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        for (kind, line, place, value, other) in edits {
            let at = line.index(lines.len());
            let line = lines[at].clone();
            let signs: Vec<usize> = line.match_indices(" = ").map(|(at, _)| at + 3).collect();
            let heading = lines[..=at]
                .iter()
                .rfind(|it| it.starts_with('['))
                .map_or("", |it| it.trim_matches(['[', ']']));
            match kind {
                0 | 1 if !signs.is_empty() => {
                    let (head, tail) = line.split_at(*place.get(&signs));
                    let end = if head.contains('{') { tail.find([',', '}']) } else { None };
                    lines[at] = format!("{head}{value}{}", end.map_or("", |end| &tail[end..]));
                }
                2 => lines.insert(at, other),
                3 | 4 => {
                    let table = place.get(&[
                        "fault.x",
                        "mitigation.x",
                        "mitigation.y]\nat = '1s'\n[mitigation.y.set]#",
                    ]);
                    let key = other.split(" = ").next().unwrap_or_default();
                    let pair = if kind == 3 { other.clone() } else { format!("{key} = {value}") };
                    let set = if table.contains("set") { "" } else { "set." };
                    lines.push(format!("[{table}]\n{set}{heading}.{pair}"));
                }
                5 if !line.is_empty() => {
                    lines[at].remove(line.floor_char_boundary(place.index(line.len())));
                }
                _ => lines[at].clear(),
            }
        }
        lines.join("\n")
    })
}

fn exercise(scenario: &Scenario) {
    for variant in scenario.variants() {
        assert!(variant.estimated_events() >= 0.0);
        variant.loads();
        scenario.show(&variant.name).unwrap();
        scenario.leaves(&variant.name).unwrap();
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn units(text in joined(PIECES, 8)) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert!(quantity.value().is_finite() && quantity.value() >= 0.0);
        }
        let _ = (text.parse::<Span>(), text.parse::<Bytes>(), text.parse::<Rate>());
        let _ = (text.parse::<Bandwidth>(), text.parse::<Share>(), text.parse::<Money>());
    }

    #[test]
    fn conditions(text in joined(PIECES, 16)) {
        if text.parse::<Syntax>().is_ok() {
            let _ = super::scenario("").with_condition("baseline", &text).map_err(|error| error.to_string());
        }
    }

    #[test]
    fn scenarios(text in mutated()) {
        match Scenario::from_toml("mutant", &text) {
            Ok(scenario) => exercise(&scenario),
            Err(error) => prop_assert!(error.to_string().contains("mutant"), "{error}"),
        }
    }

    #[test]
    fn replay_files(csv in joined(CELLS, 24), rows in select(&["events", "counts", "rates", "counter"][..])) {
        let folder = tempfile::tempdir().unwrap();
        let source = super::replay::source(&format!("rows = '{rows}'"));
        if let Ok(scenario) = super::replay::load(folder.path(), csv.as_bytes(), &source) {
            prop_assert!(super::replay::stream(&scenario).take(1000).map(|it| it.unwrap().after).is_sorted());
        }
    }
}

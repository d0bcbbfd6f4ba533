//! How each case of a suite ended, as text and as JUnit XML.

use std::path::PathBuf;

use maud::{PreEscaped, html};
use similar::TextDiff;

use super::Case;
use crate::report::Screen;
use crate::report::document::Tone;
use crate::report::escape::plain;
use crate::report::results::run;
use crate::study::{Report, Study};

pub struct Tested {
    pub name: String,
    pub snapshot: PathBuf,
    pub ending: Ending,
}

pub enum Ending {
    Passed,
    Saved,
    Deleted,
    New {
        report: String,
    },
    Changed {
        saved: String,
        report: String,
    },
    Orphaned,
    /// With a line for each expectation that missed, and for any change in the report.
    Missed(String),
    Stopped(String),
    Invalid(String),
}

impl Ending {
    /// Whether saving or deleting a snapshot is all that it could need.
    pub fn is_acceptable(&self) -> bool {
        !matches!(self, Ending::Missed(_) | Ending::Stopped(_) | Ending::Invalid(_))
    }

    fn passed(&self) -> bool {
        matches!(self, Ending::Passed | Ending::Saved | Ending::Deleted)
    }

    /// A word for its column, and the rest of its line.
    fn words(&self) -> (&'static str, &'static str) {
        match self {
            Ending::Passed => ("ok", ""),
            Ending::Saved => ("saved", ""),
            Ending::Deleted => ("deleted", ""),
            Ending::New { .. } => ("MISSING", "it has no saved report"),
            Ending::Changed { .. } => ("CHANGED", "its report differs from the saved one"),
            Ending::Orphaned => ("ORPHAN", "a saved report with no scenario"),
            Ending::Missed(_) => ("FAILED", "an expectation missed"),
            Ending::Stopped(_) => ("STOPPED", "a run hit a limit"),
            Ending::Invalid(_) => ("INVALID", "it could not be run"),
        }
    }

    /// Escaped lines.
    fn detail(&self) -> Vec<String> {
        let text = match self {
            Ending::Changed { saved, report } => &difference(saved, report),
            Ending::Missed(text) | Ending::Stopped(text) | Ending::Invalid(text) => text,
            _ => "",
        };
        text.lines().map(plain).collect()
    }
}

fn difference(saved: &str, report: &str) -> String {
    TextDiff::from_lines(saved, report)
        .unified_diff()
        .context_radius(2)
        .header("saved", "now")
        .to_string()
}

impl Tested {
    /// Runs a case, unless its study could not be loaded.
    pub fn of(case: &Case, study: Result<Study, String>) -> Tested {
        let ending = study.and_then(|study| ending(case, study)).unwrap_or_else(Ending::Invalid);
        Tested { name: case.name.clone(), snapshot: case.snapshot.clone(), ending }
    }

    pub fn orphan(snapshot: PathBuf) -> Tested {
        Tested { name: snapshot.display().to_string(), snapshot, ending: Ending::Orphaned }
    }

    /// `accepting` says whether `--accept` was given.
    pub fn text(tests: &[Tested], accepting: bool, screen: Screen) -> String {
        let mut text = String::new();
        for test in tests {
            let (word, why) = test.ending.words();
            let tone = if test.ending.passed() { Tone::Good } else { Tone::Bad };
            let why = if why.is_empty() { String::new() } else { format!(": {why}") };
            text += &format!(
                "{} {}{why}\n",
                screen.paint(tone, &format!("{word:7}")),
                plain(&test.name)
            );
            for line in test.ending.detail() {
                let tone = match line.chars().next() {
                    Some('-') => Tone::Bad,
                    Some('+') => Tone::Good,
                    _ => Tone::Plain,
                };
                text += format!("  {}", screen.paint(tone, &line)).trim_end();
                text += "\n";
            }
        }
        let failed: Vec<_> = tests.iter().filter(|test| !test.ending.passed()).collect();
        text += &format!("\n{} passed, {} failed\n", tests.len() - failed.len(), failed.len());
        match (failed.iter().any(|test| test.ending.is_acceptable()), accepting) {
            (true, false) => text + "If the changes are intended, save them with --accept.\n",
            (_, true) if !failed.is_empty() => {
                text + "Nothing was saved: fix the failures first.\n"
            }
            _ => text,
        }
    }

    pub fn junit(tests: &[Tested]) -> String {
        // XML has no way to write these two.
        let legal = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        let invalid = |test: &&Tested| matches!(test.ending, Ending::Invalid(_));
        let errors = tests.iter().filter(invalid).count();
        let failures = tests.iter().filter(|test| !test.ending.passed()).count() - errors;
        let xml = html! {
            (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            testsuites {
                testsuite name="sim test" tests=(tests.len()) failures=(failures) errors=(errors) {
                    @for test in tests {
                        @let (message, detail) = (test.ending.words().1, test.ending.detail().join("\n"));
                        "\n"
                        testcase classname="scenarios" name=(plain(&test.name)) {
                            @if invalid(&test) {
                                error message=(message) { (detail) }
                            } @else if !test.ending.passed() {
                                failure message=(message) { (detail) }
                            }
                        }
                    }
                }
            }
            "\n"
        };
        legal(&xml.into_string())
    }
}

fn without_assignments(report: &Report) -> String {
    let mut report = report.clone();
    let worst = report.variants.iter_mut().filter_map(|variant| variant.worst.as_mut());
    for replay in worst.map(|worst| &mut worst.replay).chain([&mut report.replay]) {
        while let Some(flag) = replay.iter().position(|word| word == "--set") {
            replay.drain(flag..replay.len().min(flag + 2));
        }
    }
    report.to_string()
}

fn ending(case: &Case, study: Study) -> Result<Ending, String> {
    let result = case.run(study).map_err(|error| error.to_string())?;
    let snapshot = case.snapshot.display();
    let unreadable = |error| format!("cannot read {snapshot}: {error}");
    let (saved, mut report) = (case.saved().map_err(unreadable)?, result.to_string());
    // A `--set` that alters nothing but the replay command is no change.
    if let Some(saved) = saved.as_ref().filter(|&saved| *saved == without_assignments(&result)) {
        report.clone_from(saved);
    }
    if saved.as_ref() != Some(&report) && case.is_displacing().map_err(unreadable)? {
        return Err(format!(
            "{snapshot} is not a report that `sim test` saved: move it, or give --reports"
        ));
    }
    let stops = result
        .variants
        .iter()
        .filter_map(|it| Some(format!("{}: {}", it.name, it.stopped.as_ref()?.reason)));
    let misses =
        result.misses().map(|(outcome, check)| run::expectation(&result, outcome, check).words);
    let change =
        saved.as_ref().filter(|&saved| *saved != report).map(|saved| difference(saved, &report));
    Ok(match saved {
        _ if result.stopped() => Ending::Stopped(stops.collect::<Vec<_>>().join("\n")),
        _ if !result.held() => Ending::Missed(misses.chain(change).collect::<Vec<_>>().join("\n")),
        None => Ending::New { report },
        Some(saved) if saved != report => Ending::Changed { saved, report },
        Some(_) => Ending::Passed,
    })
}

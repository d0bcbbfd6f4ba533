//! The library, the examples and the tutorial. The suite checks the library's saved reports.

use std::path::Path;
use std::process::Command;

use incident_sim::report::cli::Suite;
use incident_sim::scenario::{Scenario, built_ins};
use incident_sim::study::{Report, Study};

const LIBRARY: &str = include_str!("../../docs/scenario-library.md");

fn run(name: &str) -> Report {
    Study::load(name).unwrap().run().unwrap()
}

#[test]
fn every_library_scenario_is_in_the_manual_and_expects_something_of_each_variant() {
    let library: Vec<_> = built_ins().into_iter().filter(|it| !it.incident).collect();
    assert_eq!(library.len(), 21);
    for built_in in library {
        assert!(LIBRARY.contains(&format!("(../scenarios/library/{}.toml)", built_in.name)));
        let scenario = Scenario::load(built_in.name).unwrap();
        assert_eq!(scenario.warnings(), [""; 0]);
        assert!(scenario.variants().iter().all(|variant| !variant.expectations.is_empty()));
    }
}

#[test]
fn every_example_is_in_the_manual_and_meets_its_expectations() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/scenarios");
    for case in Suite::open(&folder, None).unwrap().cases {
        assert!(LIBRARY.contains(&format!("(../examples/scenarios/{}.toml)", case.name)));
        let report = Study::load(&case.file).unwrap().run().unwrap();
        assert!(report.held(), "{report}");
    }
}

#[test]
fn the_nat_bill_reads_as_the_source_states_it() {
    assert!(run("geocodio-nat-bytes").to_string().contains("$907.53"));
}

#[test]
fn removing_duplicates_or_idle_replicas_is_not_called_nothing() {
    for name in ["studio-visibility-timeout", "keda-inflight-scale-in"] {
        let warnings = run(name).warnings;
        assert!(!warnings.iter().any(|it| it.contains("changed nothing")), "{warnings:?}");
    }
}

#[test]
fn deaths_by_scaling_in_are_explained() {
    assert!(run("keda-inflight-scale-in").to_string().contains("worker.encoder is scaled in"));
}

/// Follows a tutorial in a folder. A block marked `toml FILE` writes that file, and one
/// marked `toml FILE continued` adds to it, and `toml FILE excerpt` quotes it. In a `console` block each command must print the lines
/// under it, where `...` stands for any that are left out.
fn follow(tutorial: &str, folder: tempfile::TempDir) {
    let mut commands = 0;
    for block in tutorial.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        match info.split(' ').collect::<Vec<_>>()[..] {
            ["toml", file] => std::fs::write(folder.path().join(file), body).unwrap(),
            ["toml", file, "continued"] => {
                let path = folder.path().join(file);
                std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + "\n" + body)
                    .unwrap();
            }
            ["toml", file, "excerpt"] => {
                assert_shows(body, &std::fs::read_to_string(folder.path().join(file)).unwrap());
            }
            ["console"] => {
                for session in format!("\n{body}").split("\n$ sim ").skip(1) {
                    let (command, shown) = session.split_once('\n').unwrap_or((session, ""));
                    assert_shows(shown, &output_of(folder.path(), command));
                    commands += 1;
                }
            }
            _ => panic!("a block marked `{info}` would go untested"),
        }
    }
    assert!(commands > 0);
}

#[test]
fn the_tutorial_is_what_happens() {
    follow(include_str!("../../docs/tutorial.md"), tempfile::tempdir().unwrap());
}

fn folder_with_traces() -> tempfile::TempDir {
    let (folder, name) = (tempfile::tempdir().unwrap(), "shop.otlp.jsonl.gz");
    let traces = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/traces").join(name);
    std::fs::copy(traces, folder.path().join(name)).unwrap();
    folder
}

#[test]
fn so_is_the_tutorial_on_traces() {
    follow(include_str!("../../docs/tutorial-traces.md"), folder_with_traces());
}

#[test]
fn the_readme_is_what_happens() {
    let block = |info: &str| {
        let (_, rest) = include_str!("../../README.md").split_once(info).unwrap();
        rest.split_once("```").unwrap().0
    };
    let folder = tempfile::tempdir().unwrap();
    assert_shows(block("```text"), &output_of(folder.path(), "run oom-retry-loop --seed 7"));
    std::fs::write(folder.path().join("uploads.toml"), block("```toml")).unwrap();
    assert_shows("... All 4 held. ...", &output_of(folder.path(), "run uploads.toml"));
    follow(&format!("```console{}```", block("```console")), folder_with_traces());
}

fn output_of(folder: &Path, command: &str) -> String {
    let mut sim = Command::new(env!("CARGO_BIN_EXE_sim"));
    let output = sim.current_dir(folder).args(shlex::split(command).unwrap()).output().unwrap();
    assert!(output.status.success(), "sim {command}: {output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Lines are compared as words, so that the width of a column does not matter.
#[track_caller]
fn assert_shows(shown: &str, printed: &str) {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (shown, all) = (words(shown), words(printed));
    let mut rest = all.as_str();
    for (position, part) in shown.split("...").map(str::trim).enumerate() {
        let found = rest.find(part).filter(|&at| position > 0 || at == 0);
        let at = found.unwrap_or_else(|| panic!("the tutorial shows\n{part}\nfor\n{printed}"));
        rest = &rest[at + part.len()..];
    }
    assert!(rest.is_empty() || shown.ends_with("..."), "the tutorial leaves out\n{rest}");
}

#[test]
fn each_feature_is_in_the_file_that_the_manual_names() {
    let (_, table) = LIBRARY.split_once("| Section | To express |").unwrap();
    for row in table.lines().skip(2) {
        let cells: Vec<&str> = row.split('|').collect();
        let path = cells[4].split(['(', ')']).nth(1).unwrap();
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
        let text = std::fs::read_to_string(docs.join(path)).unwrap();
        let code: String = text.lines().filter_map(|line| line.split('#').next()).collect();
        assert!(cells[3].split('`').skip(1).step_by(2).all(|key| code.contains(key)), "{row}");
    }
}

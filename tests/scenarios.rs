//! One test for each file under `scenarios/`: its expectations hold, and its report is the one
//! saved under `reports/`. Accept a deliberate change with `cargo insta review` or with
//! `sim test scenarios --accept`.

use std::path::Path;
use std::process::ExitCode;

use incident_sim::report::cli::{Case, Suite};
use incident_sim::study::Study;
use libtest_mimic::{Arguments, Failed, Trial};

fn main() -> ExitCode {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let suite = Suite::open(&folder, None).expect("the scenarios can be listed");
    let trial = |case: Case| Trial::test(case.name.clone(), move || check(&case));
    let mut trials: Vec<Trial> = suite.cases.iter().cloned().map(trial).collect();
    trials.push(Trial::test("every_saved_report_has_a_scenario", move || no_orphans(&suite)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn check(case: &Case) -> Result<(), Failed> {
    let report = case.run(Study::load(&case.file)?)?;
    if !report.held() {
        return Err(report.into());
    }
    let name = case.snapshot.file_stem().and_then(|stem| stem.to_str()).ok_or("a nameless file")?;
    let folder = case.snapshot.parent().ok_or("a snapshot in no folder")?;
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, report.to_string(), Suite::LABEL);
    });
    Ok(())
}

fn no_orphans(suite: &Suite) -> Result<(), Failed> {
    match &suite.orphans()?[..] {
        [] => Ok(()),
        orphans => Err(format!("no scenario gives these reports: {orphans:?}").into()),
    }
}

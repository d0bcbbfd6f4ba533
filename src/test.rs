//! `sim test`

use std::fs;
use std::path::{Path, PathBuf};

use incident_sim::report::cli::{Case, Ending, Suite, Tested};
use incident_sim::scenario::read_text;
use incident_sim::study::Study;
use rayon::prelude::*;

use crate::exit::{Exit, Result};
use crate::flags::StudyFlags;
use crate::guard;
use crate::output::{Changes, Output};
use crate::progress::watch;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of scenario files, searched to any depth
    #[arg(default_value = "scenarios")]
    dir: PathBuf,
    /// Save the new and changed reports, and delete those whose scenarios have gone
    #[arg(long)]
    accept: bool,
    /// Where reports are saved [default: `reports`, beside a DIR named `scenarios`, else in DIR]
    #[arg(long, value_name = "FOLDER")]
    reports: Option<PathBuf>,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    study: StudyFlags,
}

pub fn run(args: Args) -> Result {
    let unreadable = |error| format!("cannot read the folder {}: {error}", args.dir.display());
    let suite = Suite::open(&args.dir, args.reports.as_deref()).map_err(unreadable)?;
    let orphans = suite.orphans().map_err(unreadable)?;
    if suite.cases.is_empty() && orphans.is_empty() {
        return Err(format!("{} is not a folder with .toml files in it", args.dir.display()).into());
    }
    let load = |case: &Case| args.study.load(&case.file).map_err(|error| error.to_string());
    let studies: Vec<_> = suite.cases.iter().map(load).collect();
    let unread = suite.cases.iter().zip(&studies).filter(|(_, study)| study.is_err());
    let quoted: Vec<PathBuf> = unread.flat_map(|(case, _)| quoted_files(&case.file)).collect();
    let saved = suite.cases.iter().map(|case| case.snapshot.clone()).chain(orphans.clone());
    check_outputs(&args, saved.collect(), quoted)?;
    let junit = args.junit.as_deref().map(|path| Output::open(Some(path))).transpose()?;

    let runs = studies.iter().flatten().map(Study::runs).sum();
    let test = |(case, study): (&Case, _)| Tested::of(case, study);
    let mut tests: Vec<Tested> =
        watch(runs, || suite.cases.par_iter().zip(studies).map(test).collect());
    tests.extend(orphans.into_iter().map(Tested::orphan));

    let mut changes = Changes::default();
    if args.accept && tests.iter().all(|test| test.ending.is_acceptable()) {
        tests.iter_mut().try_for_each(|test| accept(test, &mut changes))?;
    }
    if let Some(junit) = junit {
        junit.stage(Tested::junit(&tests).as_bytes(), &mut changes)?;
    }
    changes.commit()?;
    Output::Stdout.write(Tested::text(&tests, args.accept, Output::Stdout.screen()))?;
    Ok(tests.iter().map(|test| exit(&test.ending)).max().unwrap_or(Exit::Held))
}

/// The saved reports are outputs with `--accept`, and inputs without it.
fn check_outputs(args: &Args, saved: Vec<PathBuf>, mut inputs: Vec<PathBuf>) -> Result<()> {
    let mut outputs = Vec::new();
    if args.accept { &mut outputs } else { &mut inputs }.extend(saved);
    outputs.extend(args.junit.clone().filter(|path| path != Path::new("-")));
    guard::check(&outputs, &inputs)
}

/// A scenario with a mistake may stop before it opens its data, so any file that it quotes counts.
fn quoted_files(scenario: &Path) -> Vec<PathBuf> {
    let text = read_text(scenario).unwrap_or_default();
    let named = |name: &str| scenario.parent().unwrap_or(scenario).join(name.replace('\\', "/"));
    text.split(['"', '\'']).map(named).filter(|path| path.is_file()).collect()
}

fn accept(test: &mut Tested, changes: &mut Changes) -> Result<()> {
    let path = &test.snapshot;
    let failed = |error| format!("cannot change {}: {error}", path.display());
    test.ending = match &test.ending {
        Ending::New { report } | Ending::Changed { report, .. } => {
            fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(failed)?;
            changes.write(path, Case::snapshot_of(report).as_bytes())?;
            Ending::Saved
        }
        Ending::Orphaned => changes.delete(path).map(|()| Ending::Deleted)?,
        _ => return Ok(()),
    };
    Ok(())
}

fn exit(ending: &Ending) -> Exit {
    match ending {
        Ending::Passed | Ending::Saved | Ending::Deleted => Exit::Held,
        Ending::Invalid(_) => Exit::BadInput,
        Ending::Stopped(_) => Exit::Stopped,
        _ => Exit::Missed,
    }
}

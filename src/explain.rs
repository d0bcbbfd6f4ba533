//! `sim explain`

use std::path::PathBuf;

use incident_sim::report::Format;

use crate::exit::{Exit, Result};
use crate::flags::{OutputFlags, StudyFlags};
use crate::progress::watch;

#[derive(clap::Args)]
#[command(mut_arg("seeds", |arg| arg.hide(true)))]
#[command(mut_arg("mitigation", |arg| arg.help("Explain this mitigation in place of the baseline")))]
pub struct Args {
    /// A file or a built-in name
    scenario: PathBuf,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result {
    let study = args.study.load(&args.scenario)?;
    let destination = args.output.open()?.without_series()?;
    if destination.format() == Format::Csv {
        return Err("an explanation has no CSV form; use text, markdown, json or html".into());
    }
    let explanation = watch(study.runs_to_explain(), || study.explain())?;
    destination.write(explanation.render(destination.format(), destination.screen()))?;
    let stopped = explanation.report.variants[0].stopped.is_some();
    destination.tell(explanation.report.failures().into_iter().filter(|_| stopped));
    Ok(Exit::new(stopped, true))
}

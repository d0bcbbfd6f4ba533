//! `sim fit`

use std::path::PathBuf;

use crate::exit::{Exit, Result};
use crate::progress::watch;
use crate::save::FindFlags;

#[derive(clap::Args)]
pub struct Args {
    /// A file with [observed] measurements
    scenario: PathBuf,
    /// A number to find, as in worker.api.steps.query.work=1ms..1s; repeat it for more
    #[arg(long, value_name = "PATH=LOW..HIGH", required = true)]
    vary: Vec<String>,
    #[command(flatten)]
    flags: FindFlags,
}

pub fn run(Args { scenario, vary, flags }: Args) -> Result {
    let fit = flags.study.load(&scenario)?.fit(&vary)?;
    let destination = flags.open()?;
    let report = watch(fit.runs(), || fit.run())?;
    let text = report.render(destination.format(), destination.screen());
    flags.write(&destination, &text, report.saved.as_ref())?;
    destination.tell(report.failures());
    Ok(Exit::new(false, report.matched))
}

//! `sim optimize`

use std::path::PathBuf;

use crate::exit::{Exit, Result};
use crate::progress::watch;
use crate::save::FindFlags;

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in name, with a [goal]
    scenario: PathBuf,
    /// A value to choose, as PATH=LOW..HIGH or PATH=A,B,C; repeat it for more [default: combine
    /// the mitigations]
    #[arg(long, value_name = "PATH=VALUES")]
    vary: Vec<String>,
    #[command(flatten)]
    flags: FindFlags,
}

pub fn run(Args { scenario, vary, flags }: Args) -> Result {
    let optimization = flags.study.load(&scenario)?.optimize(&vary)?;
    let destination = flags.open()?.without_series()?;
    let report = watch(optimization.runs(), || optimization.run())?;
    let text = report.render(destination.format(), destination.screen());
    flags.write(&destination, &text, report.saved.as_ref())?;
    destination.tell(report.failure());
    Ok(Exit::new(!report.met && report.best.stopped.is_some(), report.met))
}

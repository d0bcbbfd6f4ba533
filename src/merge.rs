//! `sim merge`

use std::path::PathBuf;

use incident_sim::study::{Merged, merge};

use crate::exit::Result;
use crate::flags::OutputFlags;
use crate::{run, search, sweep};

#[derive(clap::Args)]
pub struct Args {
    /// What each shard wrote, in any order
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result {
    let merged = merge(&args.files)?;
    let destination = args.output.open()?;
    match merged {
        Merged::Run(reports) => run::finish(&reports, &destination),
        Merged::Sweep(report) => sweep::finish(&report, &destination.without_series()?),
        Merged::Search(report) => {
            destination.without_series()?;
            search::finish(&report, &args.output)
        }
    }
}

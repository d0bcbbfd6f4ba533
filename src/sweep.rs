//! `sim sweep`

use std::path::PathBuf;

use incident_sim::report::Format;
use incident_sim::study::SweepReport;

use crate::exit::{Exit, Result};
use crate::flags::{Destination, OutputFlags, ShardFlag, StudyFlags};
use crate::progress::watch;

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in name
    scenario: PathBuf,
    /// The values to try, as a list or as PATH=LOW..HIGH; repeat it for a grid
    #[arg(long, value_name = "PATH=A,B,C", required_unless_present = "sensitivity")]
    vary: Vec<String>,
    /// Rank the scenario's numbers by how far a 10% change in each moves the result
    #[arg(long, conflicts_with = "vary")]
    sensitivity: bool,
    /// Show only this metric; repeat it for more. Sensitivity is ranked by the first
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    metric: Vec<String>,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result {
    let study = args.study.load(&args.scenario)?;
    let sweep = if args.sensitivity { study.sensitivity() } else { study.sweep(&args.vary) };
    let sweep = sweep?.metrics(&args.metric)?;
    let destination = args.output.open()?.without_series()?;
    if let Some(shard) = args.shard.shard {
        let piece = watch(shard.portion(sweep.runs()), || sweep.run_shard(shard))?;
        return destination.write_shard(&piece);
    }
    let is_data = matches!(destination.format(), Format::Json | Format::Csv);
    let sweep = if is_data { sweep } else { sweep.narrowed() };
    finish(&watch(sweep.runs(), || sweep.run())?, &destination)
}

pub fn finish(report: &SweepReport, destination: &Destination) -> Result {
    destination.write(report.render(destination.format(), destination.screen()))?;
    destination.tell(report.failures());
    Ok(Exit::new(report.stopped(), report.held()))
}

//! `sim search`

use std::path::PathBuf;

use incident_sim::study::SearchReport;

use crate::exit::{Exit, Result};
use crate::flags::{OutputFlags, ShardFlag, StudyFlags, count};
use crate::output::Output;
use crate::progress::watch;

#[derive(clap::Args)]
#[command(mut_arg("out", |out| out.help("Write a scenario with the faults found to this file")))]
#[command(mut_arg("format", |format| format.help("[default: text]")))]
pub struct Args {
    /// A file or a built-in name
    scenario: PathBuf,
    /// How many schedules of faults to try
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count)]
    runs: u64,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result {
    let study = args.study.load(&args.scenario)?;
    let destination = args.output.open()?.without_series()?;
    let search = study.search(args.runs)?;
    if let Some(shard) = args.shard.shard {
        let piece = watch(shard.portion(search.runs()), || search.run_shard(shard))?;
        return destination.write_shard(&piece);
    }
    finish(&watch(search.runs(), || search.run())?, &args.output)
}

/// The result goes to stdout, since `--out` is for the scenario that fails.
pub fn finish(report: &SearchReport, flags: &OutputFlags) -> Result {
    let file = Output::open(flags.out.as_deref())?;
    let saved = match (&file, &report.found) {
        (Output::File(path), Some(found)) => {
            file.write(found.file_at(path))?;
            Some(path.as_path())
        }
        (Output::Stdout, Some(found)) if flags.out.is_some() => {
            file.write(&found.file)?;
            return Ok(Exit::Missed);
        }
        _ => None,
    };
    let format = flags.format.unwrap_or_default();
    Output::Stdout.write(report.render(format, Output::Stdout.screen(), saved))?;
    Ok(Exit::new(report.stopped(), report.found.is_none()))
}

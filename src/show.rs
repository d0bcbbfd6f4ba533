//! `sim show`

use std::path::PathBuf;

use incident_sim::scenario::{BASELINE, Scenario};

use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name or a file
    scenario: PathBuf,
    /// Show this mitigation, in place of the baseline
    #[arg(long, value_name = "NAME", default_value = BASELINE, allow_hyphen_values = true)]
    mitigation: String,
    /// Change a value
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

pub fn run(args: Args) -> Result {
    let scenario = Scenario::load(&args.scenario)?.set_all(&args.set)?;
    Output::Stdout.write(scenario.show(&args.mitigation)?)?;
    Ok(Exit::Held)
}

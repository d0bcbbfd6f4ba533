//! `sim list`

use incident_sim::report::cli::listing;
use incident_sim::scenario::built_ins;

use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Print only the scenarios' names, one a line
    #[arg(long)]
    names: bool,
}

pub fn run(args: Args) -> Result {
    let text = match args.names {
        true => built_ins().iter().map(|built_in| format!("{}\n", built_in.name)).collect(),
        false => listing()?,
    };
    Output::Stdout.write(text)?;
    Ok(Exit::Held)
}

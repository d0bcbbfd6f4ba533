//! `sim schema`

use std::path::PathBuf;

use incident_sim::scenario::schema;

use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Write to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    Output::open(args.out.as_deref())?.write(format!("{:#}\n", schema()))?;
    Ok(Exit::Held)
}

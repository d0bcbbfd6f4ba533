//! `sim new`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use incident_sim::report::cli::shell;
use incident_sim::scenario::{built_in, operand};

use crate::exit::{Exit, Result, note};
use crate::output::Output;

const STARTER: &str = include_str!("starter.toml");

#[derive(clap::Args)]
pub struct Args {
    /// The file to make [default: print the scenario]
    file: Option<PathBuf>,
    /// Copy this built-in scenario
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// The same as FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    let text = args.from.as_deref().map(built_in).transpose()?.map_or(STARTER, |it| it.text);
    let Some(path) = args.file.or(args.out).filter(|path| path != Path::new("-")) else {
        return Output::Stdout.write(text).map(|()| Exit::Held);
    };
    let name = path.to_string_lossy();
    create(&path, text).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => format!("{name} exists already: give another name"),
        kind => format!("cannot write {name}: {kind}"),
    })?;
    note(&format!("Wrote {name}. Run it with: {}", shell(["sim", "run", &operand(&name)])));
    Ok(Exit::Held)
}

/// Never overwrites, and leaves no half-written file.
fn create(path: &Path, text: &str) -> std::io::Result<()> {
    let written = File::create_new(path)?.write_all(text.as_bytes());
    written.inspect_err(|_| drop(std::fs::remove_file(path)))
}

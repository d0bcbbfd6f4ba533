//! The command line. Each command has a file with its `Args` and a `run`.

mod exit;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use exit::{Exit, Result};
use output::Output;

/// Finds out what a fault would cost and lose, and what each mitigation would do about it.
#[derive(Parser)]
#[command(name = "sim", version, after_help = exit::HELP)]
enum Command {
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Completions { shell } => completions(shell),
    };
    exit::code(result)
}

fn completions(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "sim", &mut script);
    Output::Stdout.write(script)?;
    Ok(Exit::Held)
}

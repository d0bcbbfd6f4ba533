//! The command line. Each command has a file with its `Args` and a `run`.

mod exit;
mod flags;
mod guard;
mod output;
mod progress;
mod revision;
mod save;

mod bisect;
mod check;
mod diff;
mod explain;
mod fit;
mod import;
mod list;
mod merge;
mod new;
mod optimize;
mod run;
mod schema;
mod search;
mod show;
mod sweep;
mod test;
mod trace;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use exit::{Exit, Result};
use output::Output;

/// Simulates a fault in your system, and compares what each fix would cost, lose and deliver.
#[derive(Parser)]
#[command(name = "sim", version, after_help = exit::HELP)]
enum Command {
    /// Run the baseline and every mitigation, and compare them
    Run(run::Args),
    /// Explain one run: what went wrong, and why
    Explain(explain::Args),
    /// Follow one item, or a span of time, event by event
    Trace(trace::Args),
    /// Check a folder of scenarios against their expectations and saved reports
    Test(test::Args),
    /// Show what a change does to cost, loss and throughput
    Diff(diff::Args),
    /// Run a grid of values, or rank the numbers that matter
    Sweep(sweep::Args),
    /// Find the tipping point: the value at which the system breaks
    Bisect(bisect::Args),
    /// Find the smallest set of faults that breaks an expectation
    Search(search::Args),
    /// Tune the model until it matches your measurements
    Fit(fit::Args),
    /// Find the best values, or mitigations, that meet the goal
    Optimize(optimize::Args),
    /// Combine the shards of a run, sweep or search
    Merge(merge::Args),
    /// List the built-in scenarios and presets
    List(list::Args),
    /// Write a scenario file to start from
    New(new::Args),
    /// Write a scenario from traces
    Import(import::Args),
    /// Find the mistakes in a scenario, and compare its load with its capacity
    Check(check::Args),
    /// Print a scenario with every default, and where each value came from
    Show(show::Args),
    /// Print a JSON Schema of scenario files, for editors
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Test(args) => test::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Sweep(args) => sweep::run(args),
        Command::Bisect(args) => bisect::run(args),
        Command::Search(args) => search::run(args),
        Command::Fit(args) => fit::run(args),
        Command::Optimize(args) => optimize::run(args),
        Command::Merge(args) => merge::run(args),
        Command::List(args) => list::run(args),
        Command::New(args) => new::run(args),
        Command::Import(args) => import::run(args),
        Command::Check(args) => check::run(args),
        Command::Show(args) => show::run(args),
        Command::Schema(args) => schema::run(args),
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

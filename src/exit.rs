//! How a command ends.

use std::io::Write;
use std::process::ExitCode;

use incident_sim::study::Report;

/// As a shell reports Ctrl-C.
pub const INTERRUPTED: i32 = 130;

pub const HELP: &str = "Exit codes: 0 all held; 1 an expectation missed, a saved report changed \
or a search found something;\n2 bad input; 3 a run stopped at a limit.";

/// Any error is bad input. A `String` or `&str` converts to one.
pub type Result<T = Exit> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Held = 0,
    Missed = 1,
    BadInput = 2,
    Stopped = 3,
}

impl Exit {
    pub fn of(report: &Report) -> Exit {
        Exit::new(report.stopped(), report.held())
    }

    pub fn new(stopped: bool, held: bool) -> Exit {
        match (stopped, held) {
            (true, _) => Exit::Stopped,
            (_, true) => Exit::Held,
            _ => Exit::Missed,
        }
    }
}

pub fn code(result: Result) -> ExitCode {
    let exit = result.unwrap_or_else(|error| {
        let message = error.to_string();
        note(&format!("error: {}", message.trim_start_matches("error: ").trim_end()));
        Exit::BadInput
    });
    ExitCode::from(exit as u8)
}

/// Prints a line of diagnostics. Unlike `eprintln!`, it survives a closed pipe.
pub fn note(line: &str) {
    writeln!(anstream::stderr(), "{line}").ok();
}

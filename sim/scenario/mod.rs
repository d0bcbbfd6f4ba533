//! From TOML text, through overlays and validation, to one [`Plan`] for each variant.

mod expectation;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

pub use expectation::{Expectation, Reading, Term};

use crate::plan::{Kind, Plan};
use crate::units::Span;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The name of the variant with no mitigation.
pub const BASELINE: &str = "baseline";

/// A scenario file, read and checked, with every variant compiled.
#[derive(Clone, Debug)]
pub struct Scenario {}

/// The baseline, or one mitigation.
#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub about: String,
    /// Reported, never ranked.
    pub what_if: bool,
    pub plan: Arc<Plan>,
    /// Those keyed `all`, then its own.
    pub expectations: Vec<Expectation>,
    /// The paths that it sets or adds, with those of the mitigations in its `with`.
    pub overrides: Vec<String>,
}

/// The `[search]` table, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    /// Keys of a fault that take targets, such as `kill` and `pause`.
    pub faults: Vec<String>,
    /// Paths such as `worker.api`. Empty means every component that a fault can take.
    pub targets: Vec<String>,
    /// When a fault may begin.
    pub at: RangeInclusive<Span>,
    /// How long it may last (`for`).
    pub lasts: RangeInclusive<Span>,
    /// The most faults in one run.
    pub count: u64,
}

/// A number in a scenario that `--set` can change.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub path: String,
    pub kind: Kind,
    /// In seconds, bytes and dollars. `None` if it is unlimited or not set.
    pub value: Option<f64>,
}

impl Leaf {
    /// Reads a value as a user would type it for this key, into seconds, bytes and dollars.
    pub fn parse(&self, _text: &str) -> Result<f64> {
        todo!()
    }

    /// The `PATH=VALUE` that sets it to the nearest value that it can take.
    pub fn assignment(&self, _value: f64) -> String {
        todo!()
    }
}

/// A scenario that is built into the binary.
#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
    /// One of the five incidents, as against the library.
    pub incident: bool,
}

/// The five incidents, then the library by name.
pub fn built_ins() -> Vec<BuiltIn> {
    todo!()
}

/// Bad input. It prints with its file, line and a suggestion.
#[derive(Clone)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error(message.into())
    }
}

impl Scenario {
    /// Reads a file, or else the built-in scenario of this name.
    pub fn load(_name_or_path: impl AsRef<Path>) -> Result<Scenario> {
        todo!()
    }

    pub fn from_toml(_name: &str, _text: &str) -> Result<Scenario> {
        todo!()
    }

    /// Applies one `PATH=VALUE` to every variant.
    pub fn set(&self, assignment: &str) -> Result<Scenario> {
        self.set_all([assignment])
    }

    /// Applies several together, in order.
    pub fn set_all(&self, _all: impl IntoIterator<Item: AsRef<str>>) -> Result<Scenario> {
        todo!()
    }

    /// Reads one more condition, to be judged on `variant`. The scenario that comes back, and any
    /// made from it by `set`, measures the condition's windows. No variant expects it.
    pub fn with_condition(&self, _variant: &str, _text: &str) -> Result<(Scenario, Expectation)> {
        todo!()
    }

    /// Other text under the same name, folder and assignments.
    pub fn with_text(&self, _text: &str) -> Result<Scenario> {
        todo!()
    }

    /// The path as it was typed, or the name of a built-in.
    pub fn origin(&self) -> &str {
        todo!()
    }

    /// The replay and sample files that it reads.
    pub fn files(&self) -> Vec<std::path::PathBuf> {
        todo!()
    }

    pub fn name(&self) -> &str {
        todo!()
    }

    /// The name, if the file gives no title.
    pub fn title(&self) -> &str {
        todo!()
    }

    pub fn about(&self) -> &str {
        todo!()
    }

    pub fn seed(&self) -> u64 {
        todo!()
    }

    /// The file as it was read.
    pub fn text(&self) -> &str {
        todo!()
    }

    /// The `PATH=VALUE`s that have been set on it, in order.
    pub fn assignments(&self) -> &[String] {
        todo!()
    }

    /// The baseline, then the mitigations in the file's order.
    pub fn variants(&self) -> &[Variant] {
        todo!()
    }

    /// An unknown name is an error that suggests the nearest.
    pub fn variant(&self, _name: &str) -> Result<&Variant> {
        todo!()
    }

    /// What looks like a mistake but can be run, as sentences.
    pub fn warnings(&self) -> &[String] {
        todo!()
    }

    pub fn search(&self) -> &Search {
        todo!()
    }

    /// Every finite number that the file gives a component of this variant.
    pub fn leaves(&self, _variant: &str) -> Result<Vec<Leaf>> {
        todo!()
    }

    /// One numeric key of a variant, whether or not the file gives it.
    pub fn leaf(&self, _variant: &str, _path: &str) -> Result<Leaf> {
        todo!()
    }
}

impl Variant {
    /// About how many items its sources offer, each of which is at least one event.
    pub fn estimated_items(&self) -> f64 {
        todo!()
    }
}

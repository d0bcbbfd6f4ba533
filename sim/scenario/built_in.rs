//! The scenarios and presets that are built into the binary.

use include_dir::{Dir, include_dir};

use super::{Error, Result};
use crate::units::OrderBy;

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// The order in which the incidents are listed and run. Any other comes after them, by name.
const INCIDENTS: [&str; 5] =
    ["oom-retry-loop", "webhook-storm", "unbound-queue", "blocking-schema-call", "log-backlog"];

/// A scenario that is built into the binary.
#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
    /// One of the incidents, as against the library.
    pub incident: bool,
}

/// The incidents, then the library by name.
pub fn built_ins() -> Vec<BuiltIn> {
    let mut incidents = files_in(Some(&SCENARIOS));
    let rank = |name| INCIDENTS.iter().position(|it| *it == name).unwrap_or(INCIDENTS.len());
    incidents.order_by_key(|&(name, _)| rank(name));
    let marked = |incident| move |(name, text)| BuiltIn { name, text, incident };
    let library = files_in(SCENARIOS.get_dir("library"));
    incidents.into_iter().map(marked(true)).chain(library.into_iter().map(marked(false))).collect()
}

/// An unknown name is an error that suggests the nearest.
pub fn built_in(name: &str) -> Result<BuiltIn> {
    let all = built_ins();
    all.iter().copied().find(|built_in| built_in.name == name).ok_or_else(|| {
        let error = Error::new(format!("there is no file or built-in scenario `{name}`"));
        error.suggest(name, all.iter().map(|built_in| built_in.name))
    })
}

/// The name and text of each preset.
pub(super) fn preset_files() -> Vec<(&'static str, &'static str)> {
    files_in(SCENARIOS.get_dir("presets"))
}

/// The name and text of each TOML file, by name.
fn files_in(folder: Option<&'static Dir>) -> Vec<(&'static str, &'static str)> {
    let named = |file: &'static include_dir::File| {
        let name = file.path().file_name()?.to_str()?.strip_suffix(".toml")?;
        Some((name, file.contents_utf8()?))
    };
    let mut files: Vec<_> = folder.into_iter().flat_map(Dir::files).filter_map(named).collect();
    files.order_by_key(|&(name, _)| name);
    files
}

//! What the result of a sweep, a bisection or a search starts with.

use serde::{Deserialize, Serialize};

use super::{FORMAT, Study};

/// What the result of a sweep, a bisection or a search starts with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    /// The version of the JSON: [`FORMAT`].
    pub format: u32,
    /// The scenario's name.
    pub scenario: String,
    /// The scenario's title, or else its name.
    pub title: String,
    /// The first seed.
    pub seed: u64,
    /// How many consecutive seeds ran.
    pub seeds: u64,
    /// The arguments after `sim` that give this result again, unquoted.
    pub replay: Vec<String>,
    /// Reasons to doubt the result, as sentences.
    pub warnings: Vec<String>,
}

impl Study {
    /// `flags` are those of `command` alone.
    pub(super) fn label(&self, command: &str, flags: Vec<String>, warnings: Vec<String>) -> Label {
        Label {
            format: FORMAT,
            scenario: self.scenario.name().to_owned(),
            title: self.scenario.title().to_owned(),
            seed: self.first_seed(),
            seeds: self.seeds,
            replay: [self.arguments(command), flags].concat(),
            warnings,
        }
    }
}

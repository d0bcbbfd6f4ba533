//! From TOML text, through overlays and validation, to one [`Plan`] for each variant.
//!
//! ```text
//! text -> node -> document -> system (overlays, like, presets, deploy) -> compile -> plan
//! ```

mod assignment;
mod capacity;
mod changes;
mod codes;
mod compile;
mod csv;
mod deploy;
mod dist;
mod document;
mod embedded;
mod error;
mod expectation;
mod files;
mod formula;
mod guard;
mod keys;
mod leaf;
mod limits;
mod lint;
mod load;
mod meter;
mod names;
mod needs;
mod node;
mod preset;
mod schema;
mod search;
mod show;
mod spec;
mod system;
mod value;
mod variants;
mod vocabulary;
mod wiring;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use capacity::Stage;
pub use embedded::{BuiltIn, Preset, built_in, built_ins, presets};
pub use error::{Error, Result};
pub use expectation::{Expectation, Reading, Term};
pub(crate) use files::open;
pub use leaf::Leaf;
pub use schema::{KeyInfo, keys, schema};
pub use search::Search;
pub(crate) use value::spell;
pub use variants::Variant;

use files::Files;
use node::{Data, File, Node, Role, quoted};
use variants::{Built, Input};

/// The name of the variant with no mitigation.
pub const BASELINE: &str = "baseline";

/// A scenario file, read and checked, with every variant compiled.
#[derive(Clone, Debug)]
pub struct Scenario {
    name: String,
    input: Input,
    built: Arc<Built>,
}

impl Scenario {
    /// Reads a file, or else the built-in scenario of this name.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Scenario> {
        let path = name_or_path.as_ref();
        let origin = path.to_string_lossy();
        if !path.is_file() {
            match built_in(&origin) {
                Ok(BuiltIn { name, text, .. }) => return Scenario::from_toml(name, text),
                Err(error) if !path.exists() => return Err(error),
                Err(_) => {}
            }
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let files = Files::beside(path.parent().unwrap_or(Path::new("")));
        Scenario::build(&name, Input::new(&origin, &files::read_text(path)?, Arc::new(files))?)
    }

    /// Any files that it names are found from the current folder.
    pub fn from_toml(name: &str, text: &str) -> Result<Scenario> {
        Scenario::build(name, Input::new(name, text, Arc::default())?)
    }

    fn build(name: &str, input: Input) -> Result<Scenario> {
        Ok(Scenario { name: name.to_owned(), built: Arc::new(input.build()?), input })
    }

    /// Applies one `PATH=VALUE` to every variant that has the path.
    pub fn set(&self, assignment: &str) -> Result<Scenario> {
        self.set_all([assignment])
    }

    /// Applies several together, in order.
    pub fn set_all(&self, all: impl IntoIterator<Item: AsRef<str>>) -> Result<Scenario> {
        let mut input = self.input.clone();
        input.assignments.extend(all.into_iter().map(|it| it.as_ref().to_owned()));
        if input.assignments.len() == self.input.assignments.len() {
            return Ok(self.clone());
        }
        Scenario::build(&self.name, input)
    }

    /// Reads one more condition, to be judged on `variant`. The scenario that comes back, and any
    /// made from it by `set`, measures the condition's windows. No variant expects it.
    pub fn with_condition(&self, variant: &str, text: &str) -> Result<(Scenario, Expectation)> {
        let mut input = self.input.clone();
        let at = File::new("condition", text, Role::Argument).whole();
        let node = Node::new(Data::Text(text.into()), &at);
        input.conditions.push((self.variant(variant)?.name.clone(), node));
        let scenario = Scenario::build(&self.name, input)?;
        let condition = scenario.built.conditions[self.input.conditions.len()].clone();
        Ok((scenario, condition))
    }

    /// Other text under the same name, folder and assignments.
    pub fn with_text(&self, text: &str) -> Result<Scenario> {
        let Input { root, .. } = Input::new(self.origin(), text, Arc::default())?;
        Scenario::build(&self.name, Input { root, ..self.input.clone() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path as it was typed, or the name of a built-in.
    pub fn origin(&self) -> &str {
        &self.input.root.at.file.name
    }

    /// The name, if the file gives no title.
    pub fn title(&self) -> &str {
        self.built.document.title.as_deref().unwrap_or(&self.name)
    }

    pub fn about(&self) -> &str {
        &self.built.document.about
    }

    pub fn seed(&self) -> u64 {
        self.built.document.seed
    }

    /// The file as it was read, with plain line ends.
    pub fn text(&self) -> &str {
        &self.input.root.at.file.text
    }

    /// The text of a file that gives this scenario with no `--set`: they go in its `set` list.
    pub fn standalone(&self) -> String {
        let mut text = self.text().to_owned();
        if self.assignments().is_empty() {
            return text;
        }
        let old = self.input.root.get("set");
        let written = old.into_iter().flat_map(Node::items).map(Node::to_string);
        let all: Vec<String> =
            written.chain(self.assignments().iter().map(|it| quoted(it))).collect();
        let list = format!("[{}]", all.join(", "));
        match old {
            Some(old) => text.replace_range(old.at.span.clone(), &list),
            None => text.insert_str(0, &format!("set = {list}\n\n")),
        }
        text
    }

    /// The `PATH=VALUE`s that have been set on it, in order.
    pub fn assignments(&self) -> &[String] {
        &self.input.assignments
    }

    /// The replay and sample files that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        self.built.used.paths.iter().cloned().collect()
    }

    /// The baseline, then the mitigations in the file's order.
    pub fn variants(&self) -> &[Variant] {
        &self.built.variants
    }

    /// An unknown name is an error that suggests the nearest.
    pub fn variant(&self, name: &str) -> Result<&Variant> {
        self.variants().iter().find(|variant| variant.name == name).ok_or_else(|| {
            let error = Error::new(format!("{} has no mitigation `{name}`", self.name));
            error.suggest(name, self.built.document.variants())
        })
    }

    /// One more variant, which changes nothing and has only the expectations keyed `all`.
    pub(crate) fn unchanged(&self, name: String) -> Variant {
        let mut variant = Variant { name, ..self.variants()[0].clone() };
        let all = self.built.document.root.get("expect").and_then(|expect| expect.get("all"));
        let texts = || all.into_iter().flat_map(Node::items).filter_map(Node::as_text);
        variant.expectations.retain(|it| texts().any(|text| text.trim() == it.text));
        variant
    }

    /// What looks like a mistake but can be run, as sentences.
    pub fn warnings(&self) -> &[String] {
        &self.built.warnings
    }

    /// The total and the span that each replay file gave, as sentences.
    pub fn notes(&self) -> Vec<String> {
        self.built.used.notes.iter().cloned().collect()
    }

    pub fn search(&self) -> &Search {
        &self.built.search
    }
}

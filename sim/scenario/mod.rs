//! Scenario files, read and checked.

// The path from a file to a plan for each variant, which `variants` leads.
#[doc(hidden)]
mod text;

#[doc(hidden)]
mod resolve;

#[doc(hidden)]
mod compile;

#[doc(hidden)]
mod variants;

// Beside that path.
#[doc(hidden)]
mod built_in;
mod csv;
mod error;
#[doc(hidden)]
mod inspect;
mod limits;
mod manifest;
#[doc(hidden)]
mod observed;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::{Error, Result};

#[doc(hidden)]
#[cfg(feature = "cli")]
pub use inspect::schema::{KeyInfo, keys, schema};
#[doc(hidden)]
pub use {
    built_in::{BuiltIn, built_in, built_ins},
    compile::expectation::{Expectation, Reading, Term},
    compile::goal::{GOAL_MET, Goal, Objective},
    inspect::inputs::{InputValue, Inputs},
    observed::{Followed, Observation, error_metric, is_level},
    resolve::preset::{Preset, presets},
    text::file::{open, opened, operand, read_text},
    variants::Variant,
};

#[cfg(feature = "cli")]
pub(crate) use inspect::capacity::Load;
pub(crate) use {compile::search::Search, inspect::leaf::Leaf, text::scalar::spell};

use compile::files::Files;
use text::node::{Data, File, Node, Role, quoted};
use variants::{Built, Input};

/// The name of the variant with no mitigation.
pub const BASELINE: &str = "baseline";

/// A scenario file, read and checked, with every variant compiled. A [`Study`](crate::Study) runs it.
///
/// ```
/// use incident_sim::Scenario;
///
/// let text = r#"
///     duration = "1h"
///     source.web = { rate = "5/s", send = "api" }
///     worker.api.steps = [{ work = "100ms" }]
/// "#;
/// let scenario = Scenario::from_toml("api", text)?;
/// assert!(scenario.set("worker.api.replicas=4").is_ok());
///
/// let misspelt = scenario.set("worker.api.replica=4").unwrap_err();
/// assert!(misspelt.to_string().contains("did you mean `replicas`?"));
/// # Ok::<(), incident_sim::Error>(())
/// ```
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
        Scenario::build(&name, Input::new(&origin, &text::file::read_text(path)?, Arc::new(files))?)
    }

    /// Reads a scenario's text. Any files that it names are found from the current folder.
    pub fn from_toml(name: &str, text: &str) -> Result<Scenario> {
        Scenario::build(name, Input::new(name, text, Arc::default())?)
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

    /// The name of the built-in scenario, or of the file without its extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name, if the file gives no title.
    pub fn title(&self) -> &str {
        self.built.document.title.as_deref().unwrap_or(&self.name)
    }

    /// The file's description of itself.
    pub fn about(&self) -> &str {
        &self.built.document.about
    }

    /// The seed that a study uses unless it is given another.
    pub fn seed(&self) -> u64 {
        self.built.document.seed
    }

    /// What looks like a mistake but can be run, as sentences.
    pub fn warnings(&self) -> &[String] {
        &self.built.warnings
    }
}

#[doc(hidden)]
impl Scenario {
    /// The path as it was typed, or the name of a built-in.
    pub fn origin(&self) -> &str {
        &self.input.root.at.file.name
    }

    /// The replay and sample files that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        self.built.used.paths.iter().cloned().collect()
    }

    /// What each replay or samples file held and how it was read, as sentences.
    pub fn notes(&self) -> Vec<String> {
        self.built.used.notes.iter().cloned().collect()
    }

    /// The values that it takes from manifests and from the files of parameters.
    pub fn taken(&self) -> Vec<String> {
        self.built.used.taken.iter().cloned().collect()
    }

    /// What its manifests hold that no variant takes from them, as sentences.
    pub fn unused(&self) -> Result<Vec<String>> {
        let document = &self.built.document;
        let variants = document.variants().filter(|_| document.root.get("manifests").is_some());
        let systems = variants.map(|variant| Ok(document.system(variant)?.0));
        document.manifests.unused(systems)
    }

    /// One list, such as `not_modelled`, of every preset of a variant.
    pub fn preset_notes(&self, variant: &str, list: &str) -> Result<Vec<String>> {
        let (system, _) = self.built.document.system(variant)?;
        let mut lines = indexmap::IndexSet::new();
        for name in system.specs().flat_map(|(.., spec)| &spec.presets) {
            let preset = resolve::preset::named(name)?;
            let name = preset.at.file.name.trim_start_matches("preset ");
            let notes = preset.get(list).into_iter().flat_map(Node::items);
            lines.extend(notes.map(|note| format!("{name}: {}", note.plain())));
        }
        Ok(lines.into_iter().collect())
    }

    /// The baseline, then the mitigations in the file's order.
    pub fn variants(&self) -> &[Variant] {
        &self.built.variants
    }

    /// An unknown name is an error that suggests the nearest.
    pub fn variant(&self, name: &str) -> Result<&Variant> {
        let mitigation = self.built.document.mitigations.get_index_of(name);
        let position = mitigation.map(|it| it + 1).or((name == BASELINE).then_some(0));
        position.map(|position| &self.variants()[position]).ok_or_else(|| {
            let error = Error::new(format!("{} has no mitigation `{name}`", self.name));
            error.suggest(name, self.built.document.variants())
        })
    }

    /// Reads one more condition, to be judged on `variant`. The scenario that comes back, and any
    /// made from it by `set`, measures the condition's windows. No variant expects it.
    pub fn with_condition(&self, variant: &str, text: &str) -> Result<(Scenario, Expectation)> {
        let mut input = self.input.clone();
        input.conditions.push((self.variant(variant)?.name.clone(), condition(text)));
        let scenario = Scenario::build(&self.name, input)?;
        let condition = scenario.built.conditions[self.input.conditions.len()].clone();
        Ok((scenario, condition))
    }

    /// As [`with_condition`](Self::with_condition), but every variant measures its windows.
    pub(crate) fn measuring(&self, text: &str) -> Result<(Scenario, Expectation)> {
        let mut input = self.input.clone();
        input.measures.push(condition(text));
        let scenario = Scenario::build(&self.name, input)?;
        let condition = scenario.built.measures[self.input.measures.len()].clone();
        Ok((scenario, condition))
    }

    /// As [`set_all`](Self::set_all), but only for the components of one variant.
    pub(crate) fn set_in(&self, variant: &str, all: &[String]) -> Result<Scenario> {
        let mut input = self.input.clone();
        input.own_assignments.extend(all.iter().map(|it| (variant.to_owned(), it.clone())));
        Scenario::build(&self.name, input)
    }

    /// The scenario whose variants follow these expressions, and no others.
    pub(crate) fn following(&self, all: impl IntoIterator<Item: AsRef<str>>) -> Result<Scenario> {
        let followed = all.into_iter().map(|text| argument("--metric", text.as_ref())).collect();
        Scenario::build(&self.name, Input { followed, ..self.input.clone() })
    }

    /// Other text under the same name, folder and assignments.
    pub fn with_text(&self, text: &str) -> Result<Scenario> {
        let Input { root, .. } = Input::new(self.origin(), text, Arc::default())?;
        Scenario::build(&self.name, Input { root, ..self.input.clone() })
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
    pub(crate) fn assignments(&self) -> &[String] {
        &self.input.assignments
    }

    /// One more variant, which changes nothing and has only the expectations keyed `all`.
    pub(crate) fn unchanged(&self, name: String) -> Variant {
        let mut variant = Variant { name, ..self.variants()[0].clone() };
        let all = self.built.document.root.get("expect").and_then(|expect| expect.get("all"));
        let texts = || all.into_iter().flat_map(Node::items).filter_map(Node::as_text);
        variant.expectations.retain(|it| texts().any(|text| text.trim() == it.text));
        variant
    }

    pub(crate) fn search(&self) -> &Search {
        &self.built.search
    }

    fn build(name: &str, input: Input) -> Result<Scenario> {
        Ok(Scenario { name: name.to_owned(), built: Arc::new(input.build()?), input })
    }
}

/// The real paths of the other files that a scenario's parameters are read from.
#[doc(hidden)]
pub fn parameter_files(scenario: &Path) -> Vec<PathBuf> {
    let text = read_text(scenario).ok().filter(|text| text.contains("param")).unwrap_or_default();
    let root = File::new("", &text, Role::Scenario).parse().ok();
    let params = root.iter().filter_map(|root| root.get("param")?.as_table()).flatten();
    let names = params.filter_map(|(_, param)| param.get("file")?.as_text());
    let paths = names
        .filter_map(|name| scenario.with_file_name(name.replace('\\', "/")).canonicalize().ok());
    paths.filter(|path| scenario.canonicalize().is_ok_and(|own| own != *path)).collect()
}

fn condition(text: &str) -> Node {
    argument("condition", text)
}

fn argument(origin: &str, text: &str) -> Node {
    Node::new(Data::Text(text.into()), &File::new(origin, text, Role::Argument).whole())
}

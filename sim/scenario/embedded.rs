//! The scenarios and presets that are built into the binary.

use std::sync::OnceLock;

use include_dir::{Dir, include_dir};
use indexmap::IndexMap;

use super::node::{File, Node, Role};
use super::system::missing;
use super::vocabulary::Section;
use super::{Error, Result};

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// The order in which the incidents are listed and run. Any other comes after them, by name.
const INCIDENTS: [&str; 5] =
    ["oom-retry-loop", "webhook-storm", "unbound-queue", "blocking-schema-call", "log-backlog"];

/// What a preset says of itself. Its `source` is text, where a scenario's is a table.
pub const PROVENANCE: [&str; 4] = ["about", "source", "version", "not_modelled"];

/// A scenario that is built into the binary.
#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
    /// One of the incidents, as against the library.
    pub incident: bool,
}

/// A real system's defaults.
#[derive(Clone, Debug)]
pub struct Preset {
    pub name: &'static str,
    pub about: String,
    /// The kinds of component that it has keys for.
    pub sections: Vec<&'static str>,
}

/// The incidents, then the library by name.
pub fn built_ins() -> Vec<BuiltIn> {
    let mut incidents = files_in(Some(&SCENARIOS));
    let rank = |name| INCIDENTS.iter().position(|it| *it == name).unwrap_or(INCIDENTS.len());
    incidents.sort_by_key(|&(name, _)| rank(name));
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

pub fn presets() -> Result<Vec<Preset>> {
    let describe = |(&name, preset): (&&'static str, &Lazy)| {
        let root = preset.root(name)?;
        let about = root.get("about").and_then(Node::as_text).unwrap_or_default().to_owned();
        let has = |section: &&str| root.get(section).is_some_and(|it| it.as_table().is_some());
        Ok(Preset { name, about, sections: Section::NAMES.into_iter().filter(has).collect() })
    };
    all_presets().iter().map(describe).collect()
}

/// The name and text of each TOML file, by name.
fn files_in(folder: Option<&'static Dir>) -> Vec<(&'static str, &'static str)> {
    let named = |file: &'static include_dir::File| {
        let name = file.path().file_name()?.to_str()?.strip_suffix(".toml")?;
        Some((name, file.contents_utf8()?))
    };
    let mut files: Vec<_> = folder.into_iter().flat_map(Dir::files).filter_map(named).collect();
    files.sort_unstable();
    files
}

/// A preset, parsed when it is first used.
struct Lazy(&'static str, OnceLock<Result<Node>>);

impl Lazy {
    fn root(&self, name: &str) -> Result<&Node> {
        let parse = || {
            let root = File::new(&format!("preset {name}"), self.0, Role::Preset).parse()?;
            root.table_of(&[&PROVENANCE[..], &Section::NAMES, &super::preset::TERMS].concat())?;
            Ok(root)
        };
        self.1.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}

fn all_presets() -> &'static IndexMap<&'static str, Lazy> {
    static ALL: OnceLock<IndexMap<&str, Lazy>> = OnceLock::new();
    let files = || files_in(SCENARIOS.get_dir("presets")).into_iter();
    ALL.get_or_init(|| files().map(|(name, text)| (name, Lazy(text, OnceLock::new()))).collect())
}

/// The whole of the preset that a `preset` key names.
pub(super) fn preset(name: &Node) -> Result<&'static Node> {
    let two = "to combine two, put one on the queue and the other on its worker";
    let typed = name.text("a preset's name").map_err(|error| error.help(two))?;
    let typed = typed.to_lowercase().replace(['_', ' '], "-");
    match all_presets().get(typed.as_str()) {
        Some(preset) => preset.root(&typed),
        None => Err(missing("preset", &typed, &name.at, all_presets().keys())),
    }
}

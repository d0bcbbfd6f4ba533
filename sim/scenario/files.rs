//! Reading the scenario's own file, and those that it names.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use indexmap::{IndexMap, IndexSet};

use super::csv::{self, Recording};
use super::keys::Keys;
use super::node::{File, Node, Role};
use super::{Error, Result, limits};
use crate::plan::Replay;
use crate::units::{Dimension, Span};

/// A file's bytes as UTF-8, whatever its byte-order mark says.
pub fn open(path: &Path) -> io::Result<impl Read + Send + use<>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(decoder.utf8_passthru(true).strip_bom(true).build(std::fs::File::open(path)?))
}

pub fn too_large(name: &str) -> Error {
    Error::new(format!("{name} is larger than a scenario may be, which is 10 MB"))
}

pub fn read_text(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    if path.is_dir() {
        return Err(Error::new(format!("{name} is a folder, not a scenario file")));
    }
    let mut bytes = Vec::new();
    let read = open(path).and_then(|file| file.take(limits::MAX_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::new(format!("cannot read {name}: {error}")))? as u64
        > limits::MAX_FILE
    {
        return Err(too_large(&name));
    }
    String::from_utf8(bytes).map_err(|error| {
        let file = File::new(&name, &String::from_utf8_lossy(error.as_bytes()), Role::Scenario);
        let at = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        file.place(at..at + 1).error("this is not UTF-8 text").help("save the file as UTF-8")
    })
}

/// The files that a scenario names, each read once however many variants and sweeps use it.
#[derive(Debug, Default)]
pub struct Files {
    folder: PathBuf,
    /// By the keys that asked for them.
    recordings: Cache<Recording>,
    samples: Cache<[u64]>,
}

type Cache<T> = Mutex<IndexMap<String, Arc<T>>>;

fn cached<T: ?Sized>(
    cache: &Cache<T>,
    key: String,
    read: impl FnOnce() -> Result<Arc<T>, String>,
) -> Result<Arc<T>> {
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    if !cache.contains_key(&key) {
        cache.insert(key.clone(), read().map_err(Error::new)?);
    }
    Ok(Arc::clone(&cache[&key]))
}

impl Files {
    pub fn beside(folder: &Path) -> Files {
        Files { folder: folder.to_owned(), ..Files::default() }
    }
}

/// The files that one scenario's variants use, and what there is to say of them.
#[derive(Debug, Default)]
pub struct Used {
    pub paths: IndexSet<PathBuf>,
    pub notes: IndexSet<String>,
    pub warnings: IndexSet<String>,
}

/// Hands out files, and keeps track of which.
pub struct Shelf<'a> {
    files: &'a Files,
    used: RefCell<Used>,
}

impl Shelf<'_> {
    pub fn new(files: &Files) -> Shelf<'_> {
        Shelf { files, used: RefCell::default() }
    }

    pub fn used(&self) -> Used {
        self.used.take()
    }

    /// A scenario written on Windows may divide its paths with backslashes.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.files.folder.join(name.replace('\\', "/"));
        self.used.borrow_mut().paths.insert(path.clone());
        path
    }

    /// A source's `replay`, if it has one.
    pub fn replay(&self, keys: &Keys, duration: Span) -> Result<Option<Arc<dyn Replay>>> {
        let Some(file) = keys.get("replay.file") else { return Ok(None) };
        let name = file.text("a file's name")?;
        let (path, options) =
            (self.path(name), Recording::options(keys).map_err(|it| it.at(&file.at))?);
        let read = || Recording::load(&path, &options).map(Arc::new);
        let recording = cached(&self.files.recordings, format!("{name} {options:?}"), read);
        let recording = recording.map_err(|error| error.at(&file.at))?;
        let mut used = self.used.borrow_mut();
        used.notes.insert(recording.note(name));
        used.warnings.extend(recording.warnings(name));
        let (_, span) = recording.extent();
        if span > duration {
            used.warnings.insert(format!(
                "{name} spans {span}, so a run of {duration} replays only its start."
            ));
        }
        Ok(Some(recording))
    }

    /// A distribution such as `{ samples = "latency.csv", unit = "ms" }`.
    pub fn samples(&self, node: &Node, dimension: Dimension) -> Result<Arc<[u64]>> {
        let text = |key| node.get(key).map(|node| node.text("text in quotes")).transpose();
        let (path, column, unit) =
            (self.path(text("samples")?.unwrap_or_default()), text("column")?, text("unit")?);
        let read = || csv::samples(&path, column, unit, dimension);
        cached(&self.files.samples, format!("{node} {dimension:?}"), read)
            .map_err(|error| error.at(&node.at))
    }
}

//! Reading the scenario's own file, and those that it names.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use indexmap::IndexSet;

use super::keys::Keys;
use super::node::{File, Node, Role};
use super::{Error, Result, limits};
use crate::plan::Replay;
use crate::units::Dimension;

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
}

impl Files {
    pub fn beside(folder: &Path) -> Files {
        Files { folder: folder.to_owned() }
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

    pub fn replay(&self, keys: &Keys) -> Result<Option<Arc<dyn Replay>>> {
        keys.get("replay.file").map_or(Ok(None), |node| {
            Err(node.error(format!("cannot replay from {:?} yet", self.files.folder)))
        })
    }

    pub fn samples(&self, node: &Node, _: Dimension) -> Result<Arc<[u64]>> {
        Err(node.error("cannot read samples from a file yet"))
    }
}

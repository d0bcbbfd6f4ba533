//! Keeps a command's outputs off its inputs, and off each other.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use incident_sim::scenario;

use crate::exit::Result;

/// As many links in a row as Linux follows.
const MOST_LINKS: usize = 40;

/// Refuses an output that is another output, a file that the command has opened so far, or one of
/// `other_inputs`.
pub fn check(outputs: &[impl AsRef<Path>], other_inputs: &[PathBuf]) -> Result<()> {
    let opened = scenario::opened();
    let inputs = opened.iter().chain(other_inputs);
    let mut taken: BTreeMap<_, _> =
        inputs.filter_map(|it| Some((identity(it)?, (it.as_path(), "an input")))).collect();
    for output in outputs.iter().map(AsRef::as_ref) {
        let rival = identity(output).and_then(|it| taken.insert(it, (output, "another output")));
        if let Some((rival, role)) = rival {
            let (output, rival) = (output.display(), rival.display());
            return Err(format!("writing {output} would replace {rival}, {role}").into());
        }
    }
    Ok(())
}

/// The same for every name of one file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    #[cfg(unix)]
    Inode(u64, u64),
    Path(PathBuf),
}

/// A pipe or a device has none, since writing to it replaces nothing.
fn identity(path: &Path) -> Option<Identity> {
    match path.metadata() {
        Ok(metadata) if !metadata.is_file() => None,
        #[cfg(unix)]
        Ok(metadata) => {
            use std::os::unix::fs::MetadataExt;
            Some(Identity::Inode(metadata.dev(), metadata.ino()))
        }
        _ => resolve(path).ok().map(Identity::Path),
    }
}

/// Where a path leads through any links, even if nothing is there yet.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = path.parent().unwrap_or(&path).join(target);
    }
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(folder)?.join(name))
        }
        (real, ..) => real,
    }
}

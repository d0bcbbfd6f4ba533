//! Where results go. A file is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use incident_sim::report::Screen;
use tempfile::{NamedTempFile, TempPath};

use crate::exit::Result;
use crate::guard;

/// Held while a draft exists, so that Ctrl-C leaves none behind.
pub static WRITING: Mutex<()> = Mutex::new(());

pub enum Output {
    Stdout,
    File(PathBuf),
}

impl Output {
    /// Call this once the inputs are read and before the work starts, so that a bad path does not
    /// cost a long run.
    pub fn open(path: Option<&Path>) -> Result<Output> {
        let Some(path) = path.filter(|&path| path != "-") else { return Ok(Output::Stdout) };
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(cannot_write(path, io::ErrorKind::IsADirectory.into()).into());
        }
        guard::check(&[path], &[])?;
        if !is_device(path) {
            draft_of(path).map_err(|error| cannot_write(path, error))?;
        }
        Ok(Output::File(path.to_owned()))
    }

    /// Only a terminal gets colour and its own width, so that saved text is the same everywhere.
    pub fn screen(&self) -> Screen {
        if !matches!(self, Output::Stdout) || !io::stdout().is_terminal() {
            return Screen::PLAIN;
        }
        let columns = terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
        Screen { width: columns.unwrap_or(Screen::PLAIN.width).clamp(40, 140), color: true }
    }

    pub fn write(&self, content: impl AsRef<[u8]>) -> Result<()> {
        let mut changes = Changes::default();
        self.stage(content.as_ref(), &mut changes)?;
        changes.commit()
    }

    /// A file waits for the rest of `changes`. Anything else is written at once.
    pub fn stage(&self, content: &[u8], changes: &mut Changes) -> Result<()> {
        match self {
            Output::Stdout => match print(content) {
                // The reader has seen enough, as `head` does. The exit code still stands.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result.map_err(|error| cannot_write("stdout".as_ref(), error))?),
            },
            Output::File(path) if is_device(path) => {
                Ok(fs::write(path, content).map_err(|error| cannot_write(path, error))?)
            }
            Output::File(path) => changes.write(path, content),
        }
    }

    /// For a result too large to hold. `None` if the reader closed the pipe before the end.
    pub fn stream<T>(&self, write: impl FnOnce(&mut Sink) -> Result<T>) -> Result<Option<T>> {
        let fill = |to: &mut Sink| {
            let mut buffered = BufWriter::new(to);
            let value = write(&mut buffered)?;
            buffered.flush()?;
            Ok(value)
        };
        let (name, result) = match self {
            Output::Stdout => (Path::new("stdout"), fill(&mut io::stdout())),
            Output::File(path) => (path.as_path(), spool(path, fill)),
        };
        match result.map_err(|error| error.downcast::<io::Error>()) {
            Ok(value) => Ok(Some(value)),
            Err(Ok(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
            Err(Ok(error)) => Err(cannot_write(name, *error).into()),
            Err(Err(other)) => Err(other),
        }
    }
}

type Sink<'a> = dyn Write + Send + 'a;

/// Fills a file with no name, which vanishes however the process ends, and then copies it over.
fn spool<T>(path: &Path, fill: impl FnOnce(&mut Sink) -> Result<T>) -> Result<T> {
    if is_device(path) {
        return fill(&mut File::create(path)?);
    }
    let mut spooled = nameless_beside(path)?;
    let value = fill(&mut spooled)?;
    spooled.rewind()?;
    let mut changes = Changes::default();
    changes.write(path, spooled)?;
    changes.commit()?;
    Ok(value)
}

fn nameless_beside(path: &Path) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    tempfile::tempfile_in(path.parent().unwrap_or(&path))
}

fn print(content: &[u8]) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(content)?;
    stdout.flush()
}

/// Files to replace or delete together. None is touched until every one is ready.
#[derive(Default)]
pub struct Changes {
    /// Each with the file that it replaces.
    drafts: Vec<(TempPath, PathBuf)>,
    deletions: Vec<PathBuf>,
    /// Last, so that it is dropped after the drafts.
    writing: Option<MutexGuard<'static, ()>>,
}

impl Changes {
    pub fn write(&mut self, path: &Path, mut content: impl Read) -> Result<()> {
        self.writing.get_or_insert_with(|| WRITING.lock().unwrap_or_else(PoisonError::into_inner));
        let filled = draft_of(path).and_then(|(mut draft, target)| {
            io::copy(&mut content, draft.as_file_mut())?;
            draft.as_file().sync_all()?;
            Ok((draft.into_temp_path(), target))
        });
        self.drafts.push(filled.map_err(|error| cannot_write(path, error))?);
        Ok(())
    }

    pub fn delete(&mut self, path: &Path) -> Result<()> {
        // A folder that takes a new file will also give one up.
        nameless_beside(path).map_err(|error| cannot_write(path, error))?;
        self.deletions.push(path.to_owned());
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        // The work may have read more files since the outputs were opened.
        let replaced = self.drafts.iter().map(|(_, target)| target);
        guard::check(&replaced.chain(&self.deletions).collect::<Vec<_>>(), &[])?;
        for (draft, target) in self.drafts {
            draft.persist(&target).map_err(|error| cannot_write(&target, error.error))?;
        }
        for path in &self.deletions {
            fs::remove_file(path).map_err(|error| cannot_write(path, error))?;
        }
        Ok(())
    }
}

/// A pipe or a device is written to, since renaming would take its place.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// An empty file beside the one that `path` leads to, with the same permissions.
fn draft_of(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let target = guard::resolve(path)?;
    let folder = target.parent().unwrap_or(&target);
    // `tempfile` would make it private to the user; `create_new` follows the umask.
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(existing) = target.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok((draft, target))
}

fn cannot_write(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {}", path.display(), error.kind())
}

//! Where results go. A file is replaced whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use incident_sim::report::Screen;
use tempfile::NamedTempFile;

use crate::exit::Result;

/// Held while a draft exists, so that Ctrl-C leaves none behind.
pub static WRITING: Mutex<()> = Mutex::new(());

pub enum Output {
    Stdout,
    File(PathBuf),
}

impl Output {
    /// Call this before the work starts, so that a bad path does not cost a long run.
    pub fn open(path: Option<&Path>) -> Result<Output> {
        let Some(path) = path.filter(|&path| path != "-") else { return Ok(Output::Stdout) };
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(cannot_write(path, io::ErrorKind::IsADirectory.into()).into());
        }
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
        let content = content.as_ref();
        match self {
            Output::Stdout => match print(content) {
                // The reader has seen enough, as `head` does. The exit code still stands.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result.map_err(|error| cannot_write("stdout".as_ref(), error))?),
            },
            Output::File(path) => {
                Ok(replace(path, content).map_err(|error| cannot_write(path, error))?)
            }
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
    let target = std::path::absolute(path)?;
    let mut spooled = tempfile::tempfile_in(target.parent().unwrap_or(&target))?;
    let value = fill(&mut spooled)?;
    spooled.rewind()?;
    replace(path, spooled)?;
    Ok(value)
}

fn print(content: &[u8]) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(content)?;
    stdout.flush()
}

fn replace(path: &Path, mut content: impl Read) -> io::Result<()> {
    if is_device(path) {
        return io::copy(&mut content, &mut File::create(path)?).map(drop);
    }
    let _writing = WRITING.lock();
    let (mut draft, target) = draft_of(path)?;
    io::copy(&mut content, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

/// A pipe or a device is written to, since renaming would take its place.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// An empty file beside the one that `path` leads to, with the same permissions.
fn draft_of(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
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

//! A folder of scenarios and their saved reports, as `sim test` and `cargo test` both see it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::report::Format;
use crate::scenario::{operand, parameter_files};
use crate::study::{self, Report, Study};
use crate::units::OrderBy;

#[derive(Clone, Debug)]
pub struct Suite {
    /// In order of name.
    pub cases: Vec<Case>,
    /// The folder of snapshots, which mirrors that of the scenarios.
    pub reports: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Case {
    /// Its path within the folder, with `/` on every platform and no extension.
    pub name: String,
    pub file: PathBuf,
    pub snapshot: PathBuf,
}

impl Suite {
    /// What the header of an insta snapshot calls its expression. Other tests' snapshots may share
    /// the folder, since theirs differs.
    pub const LABEL: &str = "scenario report";

    /// Every `.toml` file under `folder`, except in hidden folders and `presets`, and those that
    /// parameters are read from.
    pub fn open(folder: &Path, reports: Option<&Path>) -> io::Result<Suite> {
        let reports =
            reports.map_or_else(|| default_reports(folder), |given| Ok(given.to_owned()))?;
        let case = |within: PathBuf| {
            let stem = within.with_extension("");
            let name: Vec<_> = stem.iter().map(OsStr::to_string_lossy).collect();
            let snapshot = reports.join(within.with_extension("snap"));
            Case { name: name.join("/"), file: folder.join(within), snapshot }
        };
        let mut cases: Vec<Case> = files(folder, "toml")?.into_iter().map(case).collect();
        let data: BTreeSet<_> = cases.iter().flat_map(|case| parameter_files(&case.file)).collect();
        cases.retain(|case| !case.file.canonicalize().is_ok_and(|file| data.contains(&file)));
        cases.order_by(|a, b| a.name.cmp(&b.name));
        Ok(Suite { cases, reports })
    }

    /// The saved reports whose scenarios have gone.
    pub fn orphans(&self) -> io::Result<Vec<PathBuf>> {
        if !self.reports.exists() {
            return Ok(Vec::new());
        }
        let wanted: BTreeSet<_> = self.cases.iter().map(|case| &case.snapshot).collect();
        let mut orphans = Vec::new();
        for path in files(&self.reports, "snap")?.iter().map(|within| self.reports.join(within)) {
            if !wanted.contains(&path) && is_report(&path)? {
                orphans.push(path);
            }
        }
        Ok(orphans)
    }
}

impl Case {
    /// Runs a study of this case's file. The replay command names the file alone, so that a
    /// snapshot is the same wherever the folder is.
    pub fn run(&self, study: Study) -> study::Result<Report> {
        let mut report = Format::Text.prepare(study).run()?;
        let file = format!("{}.toml", self.name.rsplit('/').next().unwrap_or_default());
        let worst = report.variants.iter_mut().filter_map(|variant| variant.worst.as_mut());
        for replay in worst.map(|worst| &mut worst.replay).chain([&mut report.replay]) {
            replay[1] = operand(&file);
        }
        let path = self.file.display().to_string();
        report.warnings.iter_mut().for_each(|warning| *warning = warning.replace(&path, &file));
        Ok(report)
    }

    /// The saved report's text, if there is one.
    pub fn saved(&self) -> io::Result<Option<String>> {
        if !self.snapshot.exists() {
            return Ok(None);
        }
        let text = read(&self.snapshot, u64::MAX)?;
        Ok(Some(split(&text).map_or(&*text, |(_, body)| body).trim_end().to_owned() + "\n"))
    }

    /// Whether saving its report would replace a file that is not a saved report.
    pub fn is_displacing(&self) -> io::Result<bool> {
        Ok(self.snapshot.metadata().is_ok_and(|it| it.len() > 0) && !is_report(&self.snapshot)?)
    }

    /// The file that saves a report, in insta's format.
    pub fn snapshot_of(report: &str) -> String {
        format!("---\nexpression: {}\n---\n{report}", Suite::LABEL)
    }
}

/// `reports` stands beside a folder named `scenarios`, and inside any other.
fn default_reports(folder: &Path) -> io::Result<PathBuf> {
    let real = folder.canonicalize()?;
    // The path as typed makes for shorter messages, but `.` and `..` have no name.
    let mut roots = folder.ancestors().take(2).map(|root| (root, folder));
    let mut real_roots = real.ancestors().take(2).map(|root| (root, real.as_path()));
    let named = |(root, _): &(&Path, &Path)| root.file_name() == Some("scenarios".as_ref());
    Ok(match roots.find(named).or_else(|| real_roots.find(named)) {
        Some((root, folder)) => {
            let mut reports = root.with_file_name("reports");
            reports.extend(folder.iter().skip(root.iter().count()));
            reports
        }
        None => folder.join("reports"),
    })
}

/// The paths within `folder` of its files with this extension.
fn files(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let skipped = |name: &OsStr| name == "presets" || name.as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !skipped(entry.file_name())) {
        let entry = entry?;
        let wanted = entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
        if wanted && entry.file_type().is_file() {
            found.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
        }
    }
    Ok(found)
}

/// Jest, snapcraft and other insta tests also write `.snap` files, so only the header shows this.
fn is_report(path: &Path) -> io::Result<bool> {
    let is_label = |line: &str| line.strip_prefix("expression: ") == Some(Suite::LABEL);
    Ok(split(&read(path, 4096)?).is_some_and(|(header, _)| header.lines().any(is_label)))
}

/// Up to `most` bytes, whatever line ends and byte order mark a checkout or an editor gave them.
fn read(path: &Path, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The header and the body of an insta snapshot.
fn split(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("---\n")?.split_once("\n---\n")
}

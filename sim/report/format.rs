//! The formats that `sim run` writes.

use super::data::json;
use super::document::{Document, Screen};
use super::results::{rows, run};
use crate::study::{Report, Study, Watch};

/// A form that a result can take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// For a terminal or a file
    #[default]
    Text,
    /// For a pull request or a wiki
    #[cfg_attr(feature = "cli", value(alias = "md"))]
    Markdown,
    /// Every figure, unrounded
    Json,
    /// A row for each variant, with every metric
    Csv,
    /// One page that works offline, with charts
    Html,
    /// CSV of the first seed's metrics over time
    Series,
}

impl Format {
    /// Asks a study for the series that this format shows.
    pub fn prepare(self, study: Study) -> Study {
        study.watching(match self {
            Format::Json | Format::Csv => Watch::Nothing,
            Format::Text | Format::Markdown => Watch::Cause,
            Format::Html => Watch::Charts,
            Format::Series => Watch::Everything,
        })
    }

    /// Markdown or HTML if that is the format, and otherwise text.
    pub(super) fn document(self, document: &Document, screen: Screen) -> String {
        match self {
            Format::Markdown => document.markdown(),
            Format::Html => document.html(),
            _ => document.text(screen),
        }
    }
}

/// Reports as `sim run` writes them. In JSON one report is an object, and several are a list.
pub fn render(reports: &[Report], format: Format, screen: Screen) -> String {
    let documents = || reports.iter().map(|report| run::document(report, format));
    match (format, reports) {
        (Format::Json, [report]) => json(report),
        (Format::Json, _) => json(&reports),
        (Format::Csv, _) => rows::figures(reports),
        (Format::Series, _) => rows::series(reports),
        (Format::Html, [_, _, ..]) => Document::page("Incidents", &documents().collect::<Vec<_>>()),
        _ => documents().map(|it| format.document(&it, screen)).collect::<Vec<_>>().join("\n\n"),
    }
}

/// The text report, with no colour.
impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&run::document(self, Format::Text).text(Screen::PLAIN))
    }
}

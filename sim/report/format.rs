//! The formats that `sim run` writes.

use indexmap::IndexSet;

use super::{Datum, Document, Screen, csv, json, run};
use crate::study::{Outcome, Report, Study, explain};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    #[default]
    Text,
    #[cfg_attr(feature = "cli", value(alias = "md"))]
    Markdown,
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
        match self {
            Format::Json | Format::Csv => study,
            _ => explain::watched(study),
        }
    }

    /// Markdown or HTML if that is the format, and otherwise text.
    pub fn document(self, document: &Document, screen: Screen) -> String {
        match self {
            Format::Markdown => document.markdown(),
            Format::Html => document.html(),
            _ => document.text(screen),
        }
    }
}

/// In JSON one report is an object, and several are a list.
pub fn render(reports: &[Report], format: Format, screen: Screen) -> String {
    let documents = || reports.iter().map(|report| run::document(report, format));
    match (format, reports) {
        (Format::Json, [report]) => json(report),
        (Format::Json, _) => json(&reports),
        (Format::Csv, _) => figures(reports),
        (Format::Series, _) => series(reports),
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

fn outcomes(reports: &[Report]) -> impl Iterator<Item = (&Report, &Outcome)> {
    reports.iter().flat_map(|report| report.variants.iter().map(move |outcome| (report, outcome)))
}

fn figures(reports: &[Report]) -> String {
    let metrics: IndexSet<&String> =
        outcomes(reports).flat_map(|(_, it)| it.metrics.keys()).collect();
    let many = reports.iter().any(|report| report.seeds > 1);
    let bounds = if many { &[":low", ":high", ":delta_low", ":delta_high"][..] } else { &[] };
    let mut header = ["scenario", "seed", "seeds", "variant", "verdict"].map(Datum::from).to_vec();
    for metric in &metrics {
        header
            .extend([""].iter().chain(bounds).map(|bound| Datum::Text(format!("{metric}{bound}"))));
    }
    let rows = outcomes(reports).map(|(report, outcome)| {
        let (name, verdict) = (outcome.name.as_str().into(), outcome.verdict.word().into());
        let mut row = vec![
            report.scenario.as_str().into(),
            Datum::Whole(report.seed),
            Datum::Whole(report.seeds),
            name,
            verdict,
        ];
        for &metric in &metrics {
            row.push(outcome.metric(metric).into());
            for intervals in [&outcome.intervals, &outcome.deltas].into_iter().filter(|_| many) {
                let interval = intervals.get(metric).copied().flatten();
                row.extend([0, 1].map(|end| Datum::from(interval.map(|it| it[end]))));
            }
        }
        row
    });
    csv([header].into_iter().chain(rows))
}

/// A row for each variant and window.
fn series(reports: &[Report]) -> String {
    let metrics: IndexSet<&String> =
        outcomes(reports).flat_map(|(_, it)| it.series.keys()).collect();
    let names = ["scenario", "variant", "from", "until"]
        .into_iter()
        .chain(metrics.iter().map(|it| it.as_str()));
    let rows = outcomes(reports).flat_map(|(report, outcome)| {
        let (step, windows) =
            outcome.series.first().map_or((0, 0), |(_, it)| (it.step.0, it.values.len()));
        let end = outcome.metric("time").unwrap_or(report.duration);
        let time =
            move |window: usize| Datum::from(Some(((step * window as u64) as f64 / 1e9).min(end)));
        let columns: Vec<_> = metrics.iter().map(|&metric| outcome.series.get(metric)).collect();
        (0..windows).map(move |window| {
            let mut row = vec![
                report.scenario.as_str().into(),
                outcome.name.as_str().into(),
                time(window),
                time(window + 1),
            ];
            row.extend(
                columns.iter().map(|series| Datum::from(series.and_then(|it| it.values[window]))),
            );
            row
        })
    });
    csv([names.map(Datum::from).collect()].into_iter().chain(rows))
}

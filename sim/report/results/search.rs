//! The result of `sim search`.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::run::command;
use crate::report::data::{Datum, csv, json};
use crate::report::document::{Block, Document, Table, Text, Tone};
use crate::report::{Format, Screen};
use crate::study::{Coverage, Finding, SearchReport, Tried};
use crate::units::format::{count, counted, instant};

impl SearchReport {
    /// As `sim search` writes it. `saved` is where the scenario that fails was written.
    pub fn render(&self, format: Format, screen: Screen, saved: Option<&Path>) -> String {
        match format {
            Format::Json => json(self),
            Format::Csv => self.rows(),
            _ => format.document(&self.document(saved), screen),
        }
    }

    fn document(&self, saved: Option<&Path>) -> Document {
        self.label.document(&format!("judging {}", self.variants.join(", ")), |document| {
            if let Some(finding) = &self.found {
                self.finding(finding, saved, document);
            }
            if let Some(coverage) = &self.coverage {
                let heading = if self.stopped() {
                    "Nothing broke, but some runs stopped"
                } else {
                    "Nothing broke"
                };
                document.section(heading, [Block::Paragraph(self.extent(coverage).into())]);
                document.section(
                    "Tries that affected any work / all tries",
                    [Block::Table(table(coverage))],
                );
            }
        })
    }

    fn finding(&self, finding: &Finding, saved: Option<&Path>, document: &mut Document) {
        let misses = finding.misses.iter().map(|(variant, check)| {
            Tone::Bad.of(format!("{variant} missed {}: {}", check.condition, check.sides()))
        });
        let misses = Block::List(misses.collect());
        if finding.faults.is_empty() {
            let advice =
                format!("This is on seed {}. Fix that first, and then search.", finding.seed);
            document.section("It breaks with no fault added", [misses, Block::Note(advice)]);
        } else {
            let faults = finding.faults.iter().map(|fault| Tone::Strong.of(fault.keys()));
            let (schedule, seed) = (count(self.runs as f64), finding.seed);
            let method = format!(
                "Found on schedule {schedule}, on seed {seed}, and shrunk until no fault could be \
                 dropped, shortened or made milder."
            );
            let heading = format!("Broken by {}", counted(finding.faults.len() as f64, "fault"));
            document.section(&heading, [Block::List(faults.collect()), Block::Note(method)]);
            document.section("What breaks", [misses]);
        }
        document.push(match saved.map(Path::to_string_lossy) {
            Some(path) => Block::Command(
                "See it".to_owned(),
                command(&["run".to_owned(), crate::scenario::operand(&path)]),
            ),
            None => Block::Note("Add --out FILE to save this as a scenario.".to_owned()),
        });
    }

    fn extent(&self, coverage: &Coverage) -> String {
        let sizes = (1..).zip(&coverage.schedules).filter(|&(_, &schedules)| schedules > 0);
        let sizes = sizes.map(|(size, &it)| {
            format!("{} of {}", count(it as f64), counted(f64::from(size), "fault"))
        });
        let ([from, until], [shortest, longest]) =
            (coverage.at.map(instant), coverage.lasts.map(instant));
        format!(
            "No expectation missed in {}: {}. Faults began from {from} to {until}, and lasted from \
             {shortest} to {longest}. That is a sample, not a proof.",
            counted(self.runs as f64, "schedule"),
            sizes.collect::<Vec<_>>().join(", ")
        )
    }

    /// The faults that were found, or else those that were tried.
    fn rows(&self) -> String {
        let names = |kind: &str, target: &str| [kind, target].map(Datum::from).into_iter();
        let header = |rest: &[&str]| {
            names("kind", "target").chain(rest.iter().map(|&it| it.into())).collect()
        };
        let mut rows: Vec<Vec<Datum>> = Vec::new();
        if let Some(finding) = &self.found {
            rows.push(header(&["at", "for", "replicas", "factor", "share"]));
            rows.extend(finding.faults.iter().map(|it| {
                let figures =
                    [Some(it.at), it.lasts, it.replicas.map(|it| it as f64), it.factor, it.share];
                names(&it.kind, &it.target).chain(figures.map(Datum::from)).collect()
            }));
        }
        if let Some(coverage) = &self.coverage {
            rows.push(header(&["tried", "bit"]));
            let row = |it: &Tried| {
                names(&it.kind, &it.target).chain([it.tried, it.bit].map(Datum::Whole)).collect()
            };
            rows.extend(coverage.faults.iter().map(row));
        }
        csv(rows)
    }
}

/// A row for each target, and a column for each kind of fault.
fn table(coverage: &Coverage) -> Table {
    let mut cells = IndexMap::<&str, IndexMap<&str, (u64, u64)>>::new();
    for Tried { kind, target, tried, bit } in &coverage.faults {
        let cell = cells.entry(target).or_default().entry(kind).or_default();
        *cell = (cell.0 + bit, cell.1 + tried);
    }
    let kinds: IndexSet<&str> = coverage.faults.iter().map(|it| it.kind.as_str()).collect();
    let mut table = Table::new(1, ["target"].into_iter().chain(kinds.iter().copied()));
    for (target, row) in cells {
        let cell = |kind| match row.get(kind) {
            Some(&(bit, tried)) => {
                let tone = if bit == 0 { Tone::Mixed } else { Tone::Plain };
                tone.of(format!("{}/{}", count(bit as f64), count(tried as f64)))
            }
            None => Text::default(),
        };
        table.row([target.into()].into_iter().chain(kinds.iter().map(cell)));
    }
    table
}

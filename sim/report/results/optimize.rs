//! The result of `sim optimize`.

use super::goal::{score, standings};
use crate::report::data::{Datum, csv, json};
use crate::report::document::{Block, Chart, Charts, Document, Line, Table, Text, Tone, XKind};
use crate::report::{Format, Screen};
use crate::study::{Check, Choice, OptimizeReport, Status};
use crate::units::OrderBy;
use crate::units::format::{count, counted};

/// The most equals that are listed.
const EQUALS: usize = 10;

impl OptimizeReport {
    /// As `sim optimize` writes it.
    pub fn render(&self, format: Format, screen: Screen) -> String {
        match format {
            Format::Json => json(self),
            Format::Csv => self.rows(),
            _ => format.document(&self.document(format), screen),
        }
    }

    /// A sentence, if nothing meets the goal.
    pub fn failure(&self) -> Option<String> {
        let (name, standing) = (name(&self.best, None), standing(&self.best));
        (!self.met).then(|| {
            format!("nothing that was tried meets the goal. The nearest is {name}: {standing}")
        })
    }

    fn document(&self, format: Format) -> Document {
        let tried = counted(self.tried.len() as f64, "choice");
        let all = if self.exhaustive { "all " } else { "" };
        let detail = format!("{all}{tried} tried in {}", counted(self.runs as f64, "run"));
        self.label.document(&detail, |document| {
            let heading = match (self.met, self.exhaustive) {
                (true, true) => "The best choice that meets the goal",
                (true, false) => "The best choice found that meets the goal",
                (false, true) => "Nothing meets the goal; the nearest miss",
                (false, false) => "Nothing found meets the goal; the nearest miss",
            };
            document.section(heading, self.answer());
            let is_least = self.best.goal.objective.as_ref().is_none_or(|it| !it.maximize);
            let heading = if is_least {
                "What a cheaper choice would break"
            } else {
                "What more would break"
            };
            document.section(heading, [self.terms(&self.cheaper, Tone::Bad)]);
            let (listed, rest) = self.equals.split_at(self.equals.len().min(EQUALS));
            let rest =
                (!rest.is_empty()).then(|| format!("And {} more.", count(rest.len() as f64)));
            let blocks = [self.terms(listed, Tone::Good), Block::Note(rest.unwrap_or_default())];
            document.section("As good, though tried on fewer seeds", blocks);
            if format == Format::Html {
                document.section("Against the goal", [self.standings()]);
                document
                    .section("Every choice that was tried", self.scatter().into_iter().flatten());
            }
        })
    }

    /// The scenario as it stands, if that is one of the choices and not the best.
    fn rejected_present(&self) -> Option<&Choice> {
        self.present.as_ref().filter(|it| **it != self.best)
    }

    fn standings(&self) -> Block {
        let best = if self.met { "the best choice" } else { "the nearest miss" };
        let mut named = vec![(best.to_owned(), &self.best)];
        named.extend(self.rejected_present().map(|it| ("as it stands".to_owned(), it)));
        let cheaper = self.cheaper.iter().filter(|it| Some(*it) != self.present.as_ref());
        named.extend(cheaper.map(|it| (name(it, Some(&self.best)), it)));
        named.retain(|(_, it)| it.stopped.is_none());
        standings(&Vec::from_iter(named.iter().map(|(name, it)| (name.as_str(), &it.goal))))
    }

    /// A chart for each requirement, with the objective across and a dot for each choice.
    fn scatter(&self) -> Option<[Block; 2]> {
        let score = self.best.goal.objective.as_ref()?;
        let whole = self.tried.iter().filter(|it| it.stopped.is_none());
        let scored = whole.filter_map(|it| Some((it.goal.objective.as_ref()?.value?, it)));
        let mut choices: Vec<(f64, &Choice)> = scored.collect();
        choices.order_by(|a, b| a.0.total_cmp(&b.0));
        let chart = |(at, check): (usize, &Check)| {
            let checks = || choices.iter().map(|(_, it)| (it.goal.met, &it.goal.require[at]));
            let dots = |name: &str, wanted: bool| Line {
                name: name.to_owned(),
                is_dots: true,
                values: checks().map(|(met, it)| it.left.filter(|_| met == wanted)).collect(),
                ..Line::default()
            };
            let mut lines = vec![dots("meets the goal", true), dots("misses it", false)];
            // A right side that reads metrics may differ between the choices.
            if checks().all(|(_, it)| it.right == check.right) {
                let (guide, values) = (Some("target".to_owned()), vec![check.right; choices.len()]);
                lines.push(Line { name: lines[0].name.clone(), guide, values, is_dots: false });
            }
            let (title, dimension) = (check.condition.clone(), check.dimension);
            Chart { title, dimension, lines, ..Chart::default() }
        };
        let label = |&(_, it): &(f64, &Choice)| {
            let name =
                if *it == self.best { "this choice".into() } else { name(it, Some(&self.best)) };
            format!("{name}: {}", objective(it).unwrap_or_default())
        };
        let charts = Charts {
            x_kind: XKind::Results,
            x_label: score.expression.clone(),
            x_dimension: score.dimension,
            x: choices.iter().map(|it| it.0).collect(),
            x_names: choices.iter().map(label).collect(),
            charts: self.best.goal.require.iter().enumerate().map(chart).collect(),
            ..Charts::default()
        };
        let note = "Each dot is a choice, on its worst seed. Most have had far fewer seeds than the \
                    best, and each is named by how it differs from that.";
        (choices.len() > 1 && !charts.charts.is_empty())
            .then(|| [Block::Charts(charts), Block::Note(note.to_owned())])
    }

    fn answer(&self) -> Vec<Block> {
        let (best, tone) = (&self.best, if self.met { Tone::Good } else { Tone::Bad });
        let present = self.rejected_present();
        let mut lines: Vec<Text> = Vec::new();
        for (path, value) in &best.values {
            let was = present.map(|it| &it.values[path]).filter(|was| *was != value);
            let was = was.map(|was| format!(" (now {was})")).unwrap_or_default();
            lines.push(Tone::Strong.of(format!("{path} = {value}{was}")));
        }
        lines.extend(
            best.mitigations.iter().map(|name| Tone::Strong.of(format!("mitigation {name}"))),
        );
        lines.extend(lines.is_empty().then(|| Tone::Strong.of("no mitigation")));

        let mut table = Table::new(2, ["requirement", "", "at its worst"]);
        for check in &best.goal.require {
            let status = if check.status == Status::Held {
                Tone::Good.of("held")
            } else {
                Tone::Bad.of("missed")
            };
            table.row([check.condition.as_str().into(), status, check.sides().into()]);
        }
        let confirmed = self.confirmed_on.map(|[first, last]| {
            let seeds = counted((last.wrapping_sub(first) + 1) as f64, "seed");
            format!(
                "It met the goal on all {seeds} that the search did not use, {first} to {last}."
            )
        });
        let summary = match confirmed {
            Some(confirmed) => [
                best.goal
                    .objective
                    .as_ref()
                    .map(|it| format!("Its {} is {}.", it.expression, score(it))),
                Some(confirmed),
            ],
            None => [Some(format!("It {}", misses(best).unwrap_or_default())), None],
        };
        let before = present.map(|it| format!("The scenario as it stands: {}", standing(it)));
        vec![
            Block::List(lines),
            Block::Paragraph(tone.of(summary.into_iter().flatten().collect::<Vec<_>>().join(" "))),
            Block::Table(table),
            Block::Paragraph(before.unwrap_or_default().into()),
        ]
    }

    fn terms(&self, choices: &[Choice], tone: Tone) -> Block {
        let term = |it: &Choice| (tone.of(name(it, Some(&self.best))), standing(it));
        Block::Terms(choices.iter().map(term).collect())
    }

    /// A row for each choice that was tried, with the best first.
    fn rows(&self) -> String {
        let (best, goal) = (&self.best, &self.best.goal);
        let paths = best.values.keys().map(String::as_str);
        let conditions = goal.require.iter().map(|check| check.condition.as_str());
        let header = paths.chain(["mitigations", "met", "seeds", "objective"]).chain(conditions);
        let row = |it: &Choice| {
            let mut row: Vec<Datum> =
                it.values.values().map(|value| value.as_str().into()).collect();
            row.extend([
                Datum::Text(it.mitigations.join(" ")),
                Datum::Text(it.goal.met.to_string()),
                Datum::Whole(it.seeds),
                it.goal.objective.as_ref().and_then(|score| score.value).into(),
            ]);
            row.extend(it.goal.require.iter().map(|check| Datum::from(check.left)));
            row
        };
        let choices = [best].into_iter().chain(self.tried.iter().filter(|it| *it != best));
        csv([header.map(Datum::from).collect()].into_iter().chain(choices.map(row)))
    }
}

/// Its values, or only those in which it differs from another choice.
fn name(choice: &Choice, beside: Option<&Choice>) -> String {
    let differing = choice
        .values
        .iter()
        .filter(|(path, it)| beside.is_none_or(|other| other.values[*path] != **it));
    let values: Vec<String> = differing.map(|(path, value)| format!("{path}={value}")).collect();
    match (&values[..], &choice.mitigations[..]) {
        ([], []) => "no mitigation".to_owned(),
        ([], names) => names.join(" + "),
        _ => values.join(", "),
    }
}

fn objective(choice: &Choice) -> Option<String> {
    choice.goal.objective.as_ref().map(|it| format!("{} {}", it.expression, score(it)))
}

fn misses(choice: &Choice) -> Option<String> {
    let miss = |check: &Check| {
        let seed = check.missed_on.filter(|_| choice.seeds > 1).map(|it| format!(" on seed {it}"));
        format!("{}{}: {}", check.condition, seed.unwrap_or_default(), check.sides())
    };
    let missed = choice.goal.require.iter().filter(|check| check.status != Status::Held);
    let missed: Vec<String> = missed.map(miss).collect();
    match &choice.stopped {
        Some(reason) => Some(format!("stopped: {reason}.")),
        None => (!missed.is_empty()).then(|| format!("misses {}.", missed.join("; "))),
    }
}

fn standing(choice: &Choice) -> String {
    let verdict = misses(choice).unwrap_or_else(|| "meets the goal.".to_owned());
    objective(choice).into_iter().chain([verdict]).collect::<Vec<_>>().join("; ")
}

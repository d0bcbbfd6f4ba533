//! The result of `sim sweep --sensitivity`.

use crate::report::Format;
use crate::report::data::{Datum, csv};
use crate::report::document::{Bar, Bars, Block, Document, Fill, Heat, Segment, Table, Text, Tone};
use crate::study::{Influence, Nudge, Sensitivity, SweepReport};
use crate::units::OrderBy;

/// How many numbers get a bar.
const TORNADO: usize = 10;

impl SweepReport {
    pub(super) fn influences(
        &self,
        sensitivity: &Sensitivity,
        format: Format,
        document: &mut Document,
    ) {
        let Sensitivity { variant, metric, result, numbers, untried } = sensitivity;
        let matters = |it: &&Influence| it.swing != Some(0.0) || !it.flips.is_empty();
        let (moving, idle): (Vec<_>, Vec<_>) = numbers.iter().partition(matters);
        let flips = moving.iter().any(|number| !number.flips.is_empty());
        let headers = ["number", "value", "10% lower", "10% higher", "swing"];
        let mut table =
            Table::new(1, headers.into_iter().chain(flips.then_some("changes the verdict of")));
        let widest =
            moving.iter().filter_map(|number| number.swing).fold(f64::MIN_POSITIVE, f64::max);
        let nudged = |it: &Option<Nudge>| {
            it.as_ref().map_or(String::new(), |it| self.figure(metric, it.result))
        };
        for number in &moving {
            let heat = number.swing.map(|swing| Heat::Amount(swing / widest));
            let words =
                [&number.path, &number.value, &nudged(&number.lower), &nudged(&number.higher)];
            let swing = Text { heat, ..self.figure(metric, number.swing).into() };
            let flipped = flips.then(|| Tone::Mixed.of(number.flips.join(", ")));
            table.row(
                words.map(|it| Text::from(it.as_str())).into_iter().chain([swing]).chain(flipped),
            );
        }
        let lead = format!(
            "As written, {metric} is {} in {variant}. Each row moves one number by 10%, or a small \
             count by one, and gives {metric} again.",
            self.figure(metric, *result)
        );
        let list = |label: &str, paths: Vec<&str>| {
            Block::Note(if paths.is_empty() {
                String::new()
            } else {
                format!("{label}: {}.", paths.join(", "))
            })
        };
        let tornado = self.tornado(sensitivity, &moving).filter(|_| format == Format::Html);
        document.section(
            "Which numbers matter",
            [
                Block::Paragraph(lead.into()),
                Block::Bars(Vec::from_iter(tornado)),
                Block::Table(table),
                list("No effect", idle.iter().map(|it| it.path.as_str()).collect()),
                list("Could not be moved", untried.iter().map(String::as_str).collect()),
            ],
        );
    }

    /// How far each of the strongest numbers takes the result from where it is as written.
    fn tornado(&self, sensitivity: &Sensitivity, moving: &[&Influence]) -> Option<Bars> {
        let (metric, written) = (&sensitivity.metric, sensitivity.result?);
        let moving = &moving[..moving.len().min(TORNADO)];
        let results = |it: &Influence| [&it.lower, &it.higher].map(|it| it.as_ref()?.result);
        let all = moving.iter().flat_map(|it| results(it)).flatten();
        let reach = all.map(|it| (it - written).abs()).reduce(f64::max).filter(|&it| it > 0.0)?;
        let place = |result: f64| 0.5 + (result - written) / reach / 2.0;
        let bar = |number: &&Influence| {
            let fills = [Fill::Kind(0, "the number lowered"), Fill::Kind(1, "the number raised")];
            let segment = |(result, fill): (Option<f64>, Fill)| {
                let span = place(result?.min(written))..place(result?.max(written));
                Some(Segment { span, fill, about: self.figure(metric, result) })
            };
            let mut segments: Vec<_> =
                results(number).into_iter().zip(fills).filter_map(segment).collect();
            // Both may lie on one side, and then the shorter must be on top.
            segments.order_by(|a, b| {
                (a.span.start - a.span.end).total_cmp(&(b.span.start - b.span.end))
            });
            let figure = self.figure(metric, number.swing).into();
            Bar { label: number.path.as_str().into(), segments, figure, ..Bar::default() }
        };
        Some(Bars {
            title: format!("The swing in {metric}, with lower to the left"),
            rows: moving.iter().map(bar).collect(),
            guide: Some((0.5, format!("as written, {}", self.figure(metric, Some(written))))),
        })
    }
}

pub fn influence_rows(sensitivity: &Sensitivity) -> String {
    let header = [
        "path",
        "value",
        "lower",
        "higher",
        "metric",
        "result",
        "result_lower",
        "result_higher",
        "swing",
        "flips",
    ];
    let rows = sensitivity.numbers.iter().map(|number| {
        let nudges = [&number.lower, &number.higher].map(Option::as_ref);
        let values = nudges.map(|nudge| nudge.map_or("", |it| it.value.as_str()));
        let texts = [&number.path, &number.value, values[0], values[1], &sensitivity.metric];
        let results = nudges.map(|nudge| nudge?.result);
        let figures = [sensitivity.result, results[0], results[1], number.swing].map(Datum::from);
        let flips = Datum::Text(number.flips.join(" "));
        texts.map(Datum::from).into_iter().chain(figures).chain([flips]).collect()
    });
    csv([header.map(Datum::from).to_vec()].into_iter().chain(rows))
}

//! A document as one page that needs no network.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::{Serialize, Serializer};

use super::{Align, Block, Chart, Charts, Document, Line, Mark, Table, Text, Tone};
use crate::report::data::json_line;
use crate::report::escape::plain;
use crate::units::{Dimension, format};

const STYLE: &str = include_str!("../page/style.css");
const SCRIPT: &str = include_str!("../page/charts.js");
const PLOT_STYLE: &str = include_str!("../page/uplot/uPlot.min.css");
const PLOT_SCRIPT: &str = include_str!("../page/uplot/uPlot.iife.min.js");
const PLOT_LICENCE: &str = include_str!("../page/uplot/LICENSE");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

impl Document {
    pub fn html(&self) -> String {
        Document::page(&self.title, std::slice::from_ref(self))
    }

    /// Several documents, one after another.
    pub fn page(title: &str, documents: &[Document]) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    link rel="icon" href="data:,";
                    title { (plain(title)) }
                    style { (PreEscaped(PLOT_STYLE)) (PreEscaped(STYLE)) }
                }
                body {
                    @for document in documents { (article(document)) }
                    script { "/* uPlot\n" (PreEscaped(PLOT_LICENCE)) " */\n" (PreEscaped(PLOT_SCRIPT)) }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}

fn article(document: &Document) -> Markup {
    let sections = document.blocks.chunk_by(|_, next| !matches!(next, Block::Heading(_)));
    html! {
        article {
            h1 { (plain(&document.title)) }
            @for blocks in sections { section { @for it in blocks { (block(it)) } } }
        }
    }
}

fn block(it: &Block) -> Markup {
    html! {
        @match it {
            Block::Heading(words) => h2 { (plain(words)) },
            Block::Paragraph(text) => p class=[class(text)] { (plain(&text.words)) },
            Block::Note(words) => p.faint { (plain(words)) },
            Block::List(items) => ul {
                @for item in items { li class=[class(item)] { (plain(&item.words)) } }
            },
            Block::Terms(terms) => dl {
                @for (term, about) in terms {
                    dt class=[class(term)] { (plain(&term.words)) }
                    dd { @for line in about.lines() { span { (plain(line)) } } }
                }
            },
            Block::Table(rows) => div.scroll { (table(rows)) },
            Block::Command(label, command) => p.command {
                span.faint { (plain(label)) } code { (plain(command)) }
            },
            Block::Fold(summary, blocks) => details {
                summary { (plain(summary)) }
                @for inner in blocks { (block(inner)) }
            },
            Block::Charts(charts) => div.charts {
                script type="application/json" { (PreEscaped(json_line(&Plots::of(charts)))) }
            },
            Block::Diagrams(diagrams) => @for (index, diagram) in diagrams.iter().enumerate() {
                div.diagram.scroll data-name=(diagram.name) hidden[index > 0] {
                    p.strong { (diagram.name) }
                    (diagram.svg())
                }
            },
        }
    }
}

fn table(table: &Table) -> Markup {
    let figure = |align: &Align| (*align == Align::Right).then_some("figure");
    html! {
        table {
            thead { tr { @for (name, align) in &table.columns { th class=[figure(align)] { (plain(name)) } } } }
            tbody {
                @for row in &table.rows {
                    tr {
                        @for (cell, (_, align)) in row.iter().zip(&table.columns) {
                            td class=[figure(align)] style=[cell.heat.map(|heat| format!("--heat:{heat:.2}"))] {
                                span class=[class(cell)] { (plain(&cell.words)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn class(text: &Text) -> Option<&'static str> {
    text.tone.class()
}

impl Tone {
    pub(super) fn class(self) -> Option<&'static str> {
        Some(match self {
            Tone::Plain => return None,
            Tone::Strong => "strong",
            Tone::Faint => "faint",
            Tone::Good => "good",
            Tone::Mixed => "mixed",
            Tone::Bad => "bad",
        })
    }
}

/// What `page/charts.js` reads.
#[derive(Serialize)]
struct Plots<'a> {
    label: String,
    timeline: bool,
    scale: Scale,
    start: f64,
    x: &'a [f64],
    closer: Option<f64>,
    focus: &'a Option<String>,
    marks: &'a [Mark],
    charts: Vec<Plot<'a>>,
}

#[derive(Serialize)]
struct Plot<'a> {
    title: String,
    scale: Scale,
    lines: Vec<Curve<'a>>,
    only: &'a [String],
}

#[derive(Serialize)]
struct Curve<'a> {
    name: String,
    guide: &'a Option<String>,
    #[serde(serialize_with = "coarsely")]
    values: &'a [Option<f64>],
}

#[derive(Serialize)]
struct Scale {
    money: bool,
    units: &'static format::Units,
}

impl<'a> Plots<'a> {
    fn of(charts: &'a Charts) -> Plots<'a> {
        let scale = |of| Scale { money: of == Dimension::MONEY, units: format::units(of) };
        let curve =
            |Line { name, guide, values }: &'a Line| Curve { name: plain(name), guide, values };
        let plot = |chart: &'a Chart| Plot {
            title: plain(&chart.title),
            scale: scale(chart.dimension),
            lines: chart.lines.iter().map(curve).collect(),
            only: &chart.only,
        };
        Plots {
            label: plain(&charts.x_label),
            timeline: charts.is_timeline(),
            scale: scale(charts.x_dimension),
            start: charts.x_start(),
            x: &charts.x,
            closer: charts.closer_from.map(|at| charts.x[at - 1]),
            focus: &charts.focus,
            marks: &charts.marks,
            charts: charts.charts.iter().map(plot).collect(),
        }
    }
}

/// Five figures are finer than any screen, and keep the page small.
fn coarsely<S: Serializer>(values: &[Option<f64>], to: S) -> Result<S::Ok, S::Error> {
    let coarse = |value: f64| format!("{value:.4e}").parse::<f64>().ok();
    to.collect_seq(values.iter().map(|value| value.and_then(coarse)))
}

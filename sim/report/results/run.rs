//! The report of `sim run`: the answer first, then the figures, the doubts and the replay.

use super::figures::{self, figure};
use super::verdicts::Verdicts;
use super::{breakdown, causes, goal, observed, timelines, topology};
use crate::report::Format;
use crate::report::document::{Block, Document, Text, Tone};
use crate::report::escape::shell;
use crate::study::explain::{Evidence, State, words};
use crate::study::{Check, Outcome, Report, Status, Verdict};
use crate::units::format::{self, count, counted};

pub const TAKEN: &str = "Read from your configuration";

pub fn document(report: &Report, format: Format) -> Document {
    let title = if report.title.is_empty() { &report.scenario } else { &report.title };
    let mut document = Document::new(title);
    document.push(Block::Note(subtitle(report)));
    if format != Format::Text {
        document.push(Block::Paragraph(report.about.as_str().into()));
    }
    if let Some(baseline) = report.variants.first() {
        let verdicts = Verdicts::new(report, baseline);
        verdicts.against_goal(&mut document);
        story(report, baseline, format, &mut document);
        verdicts.sections(&mut document);
    }
    let seed = if report.seeds > 1 { format!(" on seed {}", report.seed) } else { String::new() };
    let overlays = report.variants.first().map_or(&[][..], |baseline| &baseline.observed);
    document
        .section(&format!("Against the measurements{seed}"), observed::blocks(overlays, format));
    if format == Format::Html {
        document.section("Against the goal", [goal::of_variants(report)]);
        document.section("Topology", [topology::diagrams(report)]);
        document.section("Confirmed by rerunning", [causes::tested(report)]);
        document.section("Where the time went", [breakdown::views(report)]);
        let charts = timelines::overlaid(report).map(Block::Charts);
        document.section(&format!("Over time{seed}"), charts);
    }
    comparison(report, &mut document);
    document.section("Expectations", expectations(report));
    document
        .section(TAKEN, [Block::List(report.taken.iter().map(|it| it.as_str().into()).collect())]);
    warnings(&report.warnings, &mut document);
    if let Some(worst) = report.failing_seed().or_else(|| report.variants.first()?.worst.as_ref()) {
        document.push(Block::Command("Worst seed".to_owned(), command(&worst.replay)));
    }
    document.push(replay(&report.replay));
    document
}

pub fn warnings(warnings: &[String], document: &mut Document) {
    let warnings = warnings.iter().map(|warning| Tone::Mixed.of(warning));
    document.section("Warnings", [Block::List(warnings.collect())]);
}

pub fn replay(arguments: &[String]) -> Block {
    Block::Command("Replay".to_owned(), command(arguments))
}

/// Nothing, for a result that has live code or was saved without its arguments.
pub fn command(arguments: &[String]) -> String {
    let has_command = arguments.first().is_some_and(|first| !first.starts_with('-'));
    if has_command { format!("sim {}", shell(arguments)) } else { String::new() }
}

pub fn seeds(first: u64, seeds: u64) -> String {
    match seeds {
        ..=1 => format!("seed {first}"),
        _ => format!("{} from seed {first}", counted(seeds as f64, "seed")),
    }
}

pub fn subtitle(report: &Report) -> String {
    let means = if report.seeds > 1 { "means of " } else { "" };
    let seeds = means.to_owned() + &seeds(report.seed, report.seeds);
    format!("{}, {seeds}, {} simulated", report.scenario, format::instant(report.duration))
}

pub fn all_well(report: &Report, outcome: &Outcome) -> String {
    let show = |metric| figure(report, metric, outcome.metric(metric));
    let offered = words::items(outcome.metric("offered").unwrap_or(0.0));
    let mut text = format!("{} of {offered} completed", show("completed"));
    if outcome.metric("pending") > Some(0.0) {
        text += &format!(", with {} in progress at the end", show("pending"));
    }
    text += ". None failed, was lost or was held up in a backlog.";
    let kills: f64 = State::of(outcome).deaths().iter().map(|it| it.1).sum();
    if kills > 0.0 {
        text += &format!(" It survived {}.", counted(kills, "injected kill"));
    }
    if outcome.metric("latency.p99").is_some() {
        text += &format!(" The p99 latency was {}.", show("latency.p99"));
    }
    if figures::has_own_response(outcome) {
        text += &format!(" The p99 response time was {}.", show("response.p99"));
    }
    text
}

/// The paragraphs that give the causes.
pub fn why(report: &Report) -> impl Iterator<Item = Block> {
    let paragraphs =
        report.diagnosis().into_iter().flat_map(|it| it.why.iter().chain(&it.stays_down));
    paragraphs.map(|it| Block::Paragraph(it.as_str().into()))
}

/// Means of many seeds have no one story, and merged shards must read as one machine's result.
fn story(report: &Report, baseline: &Outcome, format: Format, document: &mut Document) {
    let harm = report.harm();
    let well = harm.is_empty();
    let lines = if well { vec![all_well(report, baseline)] } else { harm };
    let mut blocks = vec![Block::List(lines.into_iter().map(Text::from).collect())];
    blocks.extend(why(report));
    blocks.extend(
        report.bill().filter(|_| !report.is_bill_harm()).map(|it| Block::Paragraph(it.into())),
    );
    let evidence =
        Evidence::of(baseline).filter(|_| report.seeds == 1 && !well && format != Format::Html);
    blocks.extend(evidence.as_ref().and_then(timelines::sparklines).map(Block::Charts));
    let halves_bill = |it: &Outcome| {
        it.verdict == Verdict::Better
            && it.compared.get("cost").is_some_and(|[from, to]| 2.0 * to < *from)
    };
    let heading = match (well, report.variants.iter().any(halves_bill)) {
        (false, _) => "What went wrong",
        (true, true) => "Nothing went wrong but the bill",
        (true, false) => "Nothing went wrong",
    };
    document.section(heading, blocks);
}

fn comparison(report: &Report, document: &mut Document) {
    let intervals = if report.seeds > 1 { " (± gives the 95% interval)" } else { "" };
    document.section(&format!("Figures{intervals}"), [Block::Table(figures::comparison(report))]);
    document.section("Difference from the baseline, paired by seed", figures::differences(report));
}

fn expectations(report: &Report) -> Vec<Block> {
    let all = || {
        report.variants.iter().flat_map(|it| it.expectations.iter().map(move |check| (it, check)))
    };
    let with = |status| all().filter(move |(_, check)| check.status == status);
    let [held, missed, waiting] =
        [Status::Held, Status::Missed, Status::NotJudged].map(|it| with(it).count() as f64);
    let on_each = if report.seeds > 1 { " on every seed" } else { "" };
    let mut summary = match (held, missed) {
        (0.0, 0.0) => Text::default(),
        (1.0, 0.0) => Tone::Good.of(format!("It held{on_each}.")),
        (_, 0.0) => Tone::Good.of(format!("All {} held{on_each}.", count(held))),
        _ => Tone::Bad.of(format!("{} missed and {} held{on_each}.", count(missed), count(held))),
    };
    if waiting > 0.0 {
        let more = format!(" {} on mean(...) can be judged only with --seeds.", count(waiting));
        summary.words = (summary.words + &more).trim().to_owned();
    }
    let lines = with(Status::Missed)
        .chain(with(Status::NotJudged))
        .map(|(it, check)| expectation(report, it, check));
    vec![Block::Paragraph(summary), Block::List(lines.collect())]
}

pub fn expectation(report: &Report, outcome: &Outcome, check: &Check) -> Text {
    let (name, condition, sides) = (&outcome.name, &check.condition, check.sides());
    match (check.status, check.missed_on) {
        (Status::Missed, _) if outcome.stopped.is_some() => {
            Tone::Bad.of(format!("{name} missed {condition}: the run stopped"))
        }
        (Status::Missed, Some(seed)) if report.seeds > 1 => Tone::Bad.of(format!(
            "{name} missed {condition}: it held on {} of {}; on seed {seed}, {sides}",
            count(check.held as f64),
            counted(report.seeds as f64, "seed"),
        )),
        (Status::Missed, _) => Tone::Bad.of(format!("{name} missed {condition}: {sides}")),
        _ => Tone::Faint.of(format!("{name}: {condition} (here {sides})")),
    }
}

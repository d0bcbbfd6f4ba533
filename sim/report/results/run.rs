//! The report of `sim run`: the answer first, then the figures, the doubts and the replay.

use super::figures::{self, figure, movements, tone};
use super::{timelines, topology};
use crate::report::document::{Block, Document, Text, Tone};
use crate::report::escape::shell;
use crate::report::{Format, escape};
use crate::study::explain::{self, Evidence, words};
use crate::study::{Check, Outcome, Report, Status, Verdict};
use crate::units::format::{self, count, counted};

pub fn document(report: &Report, format: Format) -> Document {
    let title = if report.title.is_empty() { &report.scenario } else { &report.title };
    let mut document = Document::new(title);
    document.push(Block::Note(subtitle(report)));
    if format != Format::Text {
        document.push(Block::Paragraph(report.about.as_str().into()));
    }
    if let Some(baseline) = report.variants.first() {
        story(report, baseline, format, &mut document);
        verdicts(report, baseline, &mut document);
    }
    if format == Format::Html {
        let seed =
            if report.seeds > 1 { format!(" on seed {}", report.seed) } else { String::new() };
        let charts = timelines::overlaid(report).map(Block::Charts);
        document.section(&format!("Over time{seed}"), charts);
    }
    comparison(report, &mut document);
    if format == Format::Html {
        document.section("Topology", [Block::Diagrams(topology::diagrams(report))]);
    }
    document.section("Expectations", expectations(report));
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
    if outcome.metric("latency.p99").is_some() {
        text += &format!(" The p99 latency was {}.", show("latency.p99"));
    }
    text
}

pub fn bill(outcome: &Outcome) -> Option<String> {
    let cost = outcome.metric("cost")?;
    let projected = outcome.metric("cost.unpadded").filter(|&projected| projected > cost + 0.005);
    let projected =
        projected.map(|it| format!(", and would be {} if this traffic went on", format::money(it)));
    let billed = cost > 0.0 || projected.is_some();
    billed.then(|| {
        format!("The bill came to {}{}.", format::money(cost), projected.unwrap_or_default())
    })
}

pub fn stop(outcome: &Outcome) -> Option<String> {
    outcome.stopped.as_ref().map(|stop| format!("The run stopped early: {}", stop.reason))
}

/// Means of many seeds have no one story, and merged shards must read as one machine's result.
fn story(report: &Report, baseline: &Outcome, format: Format, document: &mut Document) {
    let evidence = Evidence::of(baseline).filter(|_| report.seeds == 1);
    let harm = explain::harm(baseline);
    let cause = evidence.as_ref().and_then(|evidence| explain::cause(evidence, &harm));
    let stopped = stop(baseline);
    let well = harm.is_empty() && cause.is_none() && stopped.is_none();
    let lines = stopped
        .into_iter()
        .chain(well.then(|| all_well(report, baseline)))
        .chain(bill(baseline))
        .chain(harm);

    let mut blocks = vec![Block::List(lines.map(Text::from).collect())];
    blocks.extend(cause.map(|cause| Block::Paragraph(format!("Why: {}", cause.text).into())));
    let down = evidence.as_ref().and_then(explain::stays_down);
    blocks.extend(down.map(|sentence| Block::Paragraph(sentence.into())));
    let sparklines = evidence.filter(|_| !well && format != Format::Html);
    blocks.extend(sparklines.as_ref().and_then(timelines::sparklines).map(Block::Charts));
    let halves_bill = |it: &Outcome| {
        it.verdict == Verdict::Better
            && it.metric("cost").map(|cost| 2.0 * cost) < baseline.metric("cost")
    };
    let heading = match (well, report.variants.iter().any(halves_bill)) {
        (false, _) => "What went wrong",
        (true, true) => "Nothing went wrong but the bill",
        (true, false) => "Nothing went wrong",
    };
    document.section(heading, blocks);
}

fn verdicts(report: &Report, baseline: &Outcome, document: &mut Document) {
    let sections: [(&str, &[Verdict]); 5] = [
        ("What works", &[Verdict::Better]),
        ("What works at a price", &[Verdict::TradeOff]),
        ("What only looks like a fix", &[Verdict::NoEffect, Verdict::Worse]),
        ("What if (not ranked)", &[Verdict::WhatIf]),
        ("Stopped before the end (not ranked)", &[Verdict::Stopped]),
    ];
    for (heading, verdicts) in sections {
        let outcomes = ranked(report).into_iter().filter(|it| verdicts.contains(&it.verdict));
        let term = |it: &Outcome| (tone(it.verdict).of(&it.name), effect(report, baseline, it));
        document.section(heading, [Block::Terms(outcomes.map(term).collect())]);
    }
}

/// The mitigations, those that remove the most first. Shares are taken in tenths, so that near
/// equals keep the file's order.
pub fn ranked(report: &Report) -> Vec<&Outcome> {
    let Some((baseline, mitigations)) = report.variants.split_first() else { return Vec::new() };
    let gain = |outcome: &Outcome, metric: &String| {
        let (from, to) = (baseline.metric(metric)?, outcome.metric(metric)?);
        Some(((from - to).abs() / from.max(to) * 10.0).round() as u64)
    };
    let mut mitigations: Vec<_> = mitigations.iter().collect();
    mitigations.sort_by_key(|it| {
        let gains = it.improved.iter().filter_map(|metric| gain(it, metric));
        (it.verdict != Verdict::Better, std::cmp::Reverse(gains.sum::<u64>()))
    });
    mitigations
}

fn effect(report: &Report, baseline: &Outcome, outcome: &Outcome) -> String {
    let effect = match &outcome.stopped {
        Some(stop) if report.seeds > 1 => {
            format!(
                "on {}, first on {}: {}",
                counted(stop.seeds as f64, "seed"),
                stop.seed,
                stop.reason
            )
        }
        Some(stop) => stop.reason.clone(),
        None if baseline.stopped.is_some() => {
            "there is no finished baseline to compare with".to_owned()
        }
        None => change(report, baseline, outcome),
    };
    let ranked = matches!(outcome.verdict, Verdict::Better | Verdict::TradeOff);
    let caveats = if ranked { explain::caveats(baseline, outcome) } else { Vec::new() };
    let effect = [vec![effect], caveats].concat().join("; ");
    format!("{}\n{effect}", escape::plain(&outcome.about)).trim_start().to_owned()
}

/// What got better, and what got worse.
pub fn change(report: &Report, from: &Outcome, to: &Outcome) -> String {
    let [gains, losses] = [&to.improved, &to.worsened].map(|it| movements(report, from, to, it));
    match (gains.is_empty(), losses.is_empty()) {
        (true, true) => "no effect".to_owned(),
        (false, true) => gains,
        (true, false) => format!("worse, with {losses}"),
        (false, false) => format!("{gains}, but {losses}"),
    }
}

fn comparison(report: &Report, document: &mut Document) {
    let intervals = if report.seeds > 1 { " (± gives the 95% interval)" } else { "" };
    document.section(&format!("Figures{intervals}"), [Block::Table(figures::comparison(report))]);
    let differences = Block::Table(figures::differences(report));
    document.section("Difference from the baseline, paired by seed", [differences]);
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

pub fn sides(check: &Check) -> String {
    let side = |value: Option<f64>| {
        value.map_or("null".to_owned(), |it| format::quantity(it, check.dimension))
    };
    match (side(check.left), side(check.right), check.left, check.right) {
        (left, right, Some(a), Some(b)) if left == right && a != b => format!("{a} against {b}"),
        (left, right, ..) => format!("{left} against {right}"),
    }
}

pub fn expectation(report: &Report, outcome: &Outcome, check: &Check) -> Text {
    let (name, condition, sides) = (&outcome.name, &check.condition, sides(check));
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

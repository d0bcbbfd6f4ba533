//! `sim check`

use std::path::PathBuf;

use incident_sim::engine::Limits;
use incident_sim::report::{Block, Document, Screen, Table, Text, Tone};
use incident_sim::scenario::{BASELINE, Scenario, Stage, Variant};
use incident_sim::units::format::{count, counted, figures, quantity, share};

use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Built-in names or files
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Show the load under this mitigation
    #[arg(long, value_name = "NAME", default_value = BASELINE)]
    mitigation: String,
    /// Change a value in every variant
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Refuse a variant whose sources alone make more events than this
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_events)]
    max_events: u64,
}

pub fn run(args: Args) -> Result {
    let mut pages = Vec::new();
    for name in &args.scenarios {
        let scenario = Scenario::load(name)?.set_all(&args.set)?;
        scenario.variants().iter().try_for_each(|it| scenario.check_size(it, args.max_events))?;
        pages.push(summary(&scenario, scenario.variant(&args.mitigation)?).text(Screen::PLAIN));
    }
    Output::Stdout.write(pages.join("\n"))?;
    Ok(Exit::Held)
}

fn summary(scenario: &Scenario, variant: &Variant) -> Document {
    let variants = scenario.variants();
    let expectations = variants.iter().map(|it| it.expectations.len()).sum::<usize>();
    let mut document = Document::new(format!("{} is valid", scenario.origin()));
    document.push(Block::Paragraph(Text::from(format!(
        "A run of {}, with {} and {}. In {}, the sources offer about {} items, which make about {} \
         events before any retry.",
        variant.plan.duration,
        counted(variants.len() as f64 - 1.0, "mitigation"),
        counted(expectations as f64, "expectation"),
        variant.name,
        figures(variant.estimated_items().round()),
        figures(variant.estimated_events().round()),
    ))));
    document.push(Block::List(scenario.notes().into_iter().map(Text::from).collect()));

    let stages = variant.stages();
    let mut table = Table::new(1, ["stage", "offered", "at peak", "capacity", "load", "at peak"]);
    stages.iter().take(MOST_STAGES).for_each(|stage| table.row(row(stage)));
    let mut method =
        "From mean values, with every step succeeding and every lookup missing. Retries, \
                      faults, rules, closed populations and cycles are left out."
            .to_owned();
    if stages.len() > MOST_STAGES {
        method += &format!(" These are the busiest of {} stages.", count(stages.len() as f64));
    }
    if !stages.is_empty() {
        document.section("Load", [Block::Table(table), Block::Note(method)]);
    }
    let warnings = scenario.warnings().iter().map(|warning| Tone::Mixed.of(warning));
    document.section("Warnings", [Block::List(warnings.collect())]);
    document
}

const MOST_STAGES: usize = 50;

fn row(stage: &Stage) -> [String; 6] {
    let amount = |value: f64| match value {
        f64::INFINITY => "unlimited".to_owned(),
        _ => quantity(value, stage.dimension),
    };
    let load = |offered: f64| match stage.capacity {
        0.0 => "stalled".to_owned(),
        capacity => share(offered / capacity),
    };
    let Stage { mean, peak, capacity, .. } = *stage;
    [stage.path.clone(), amount(mean), amount(peak), amount(capacity), load(mean), load(peak)]
}

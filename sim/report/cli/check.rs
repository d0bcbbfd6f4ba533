//! What `sim check` says of a valid scenario.

use crate::report::Screen;
use crate::report::document::{Block, Document, Table, Text};
use crate::report::results::run::{TAKEN, warnings};
use crate::scenario::{Load, Result, Scenario, Variant};
use crate::units::format::{count, counted, figures, quantity, share};

const MOST_LOADS: usize = 50;

/// The size of the scenario, and the load on each component of one variant.
pub fn summary(scenario: &Scenario, variant: &Variant) -> Result<String> {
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

    document.section("Load", loads(variant));
    let list = |lines: Vec<String>| [Block::List(lines.into_iter().map(Text::from).collect())];
    document.section(TAKEN, list(scenario.taken()));
    document.section("Not used from the manifests", list(scenario.unused()?));
    for (heading, key) in [("The presets assume", "assumes"), ("Not modelled", "not_modelled")] {
        document.section(heading, list(scenario.preset_notes(&variant.name, key)?));
    }
    warnings(scenario.warnings(), &mut document);
    Ok(document.text(Screen::PLAIN))
}

fn loads(variant: &Variant) -> Vec<Block> {
    let loads = variant.loads();
    if loads.is_empty() {
        return Vec::new();
    }
    let mut table =
        Table::new(1, ["component", "offered", "at peak", "capacity", "load", "at peak"]);
    loads.iter().take(MOST_LOADS).for_each(|load| table.row(row(load)));
    let mut method = String::from(
        "Estimated from mean values, assuming that every step succeeds and every cache lookup \
         misses. It ignores retries, `clients`, cycles, and faults other than a timed change in \
         traffic.",
    );
    if variant.plan.workers.iter().any(|it| it.autoscale.enabled) {
        method += " Autoscaled workers are counted at their `max` replicas.";
    }
    if variant.plan.steps.iter().any(|it| it.once) {
        method += " Batches are assumed to be full.";
    }
    if loads.len() > MOST_LOADS {
        method += &format!(" These are the busiest of {} components.", count(loads.len() as f64));
    }
    vec![Block::Table(table), Block::Note(method)]
}

fn row(&Load { ref path, dimension, mean, peak, capacity }: &Load) -> [String; 6] {
    let amount = |value: f64| match value {
        f64::INFINITY => "unlimited".to_owned(),
        _ => quantity(value, dimension),
    };
    let load = |offered: f64| match capacity {
        0.0 => "stalled".to_owned(),
        _ => share(offered / capacity),
    };
    [path.clone(), amount(mean), amount(peak), amount(capacity), load(mean), load(peak)]
}

//! `sim list`

use incident_sim::report::{Block, Document, Screen, Text, Tone};
use incident_sim::scenario::{Scenario, built_ins, presets};

use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Print only the scenarios' names, one a line
    #[arg(long)]
    names: bool,
}

pub fn run(args: Args) -> Result {
    let text = match args.names {
        true => built_ins().iter().map(|built_in| format!("{}\n", built_in.name)).collect(),
        false => listing()?.text(Screen::PLAIN),
    };
    Output::Stdout.write(text)?;
    Ok(Exit::Held)
}

fn listing() -> Result<Document> {
    let mut document = Document::new("Built into sim");
    for (heading, incident) in [("Incidents", true), ("Library", false)] {
        let mut terms: Vec<(Text, String)> = Vec::new();
        for built_in in built_ins().iter().filter(|built_in| built_in.incident == incident) {
            let scenario = Scenario::from_toml(built_in.name, built_in.text)?;
            terms.push((Tone::Strong.of(built_in.name), scenario.title().to_owned()));
        }
        document.section(heading, [Block::Terms(terms)]);
    }
    let presets = presets()?.into_iter().map(|preset| {
        (Tone::Strong.of(preset.name), format!("{} ({})", preset.about, preset.sections.join(", ")))
    });
    document.section("Presets", [Block::Terms(presets.collect())]);
    document.push(Block::Command("Run one".into(), "sim run NAME".into()));
    document.push(Block::Command("Copy one".into(), "sim new mine.toml --from NAME".into()));
    Ok(document)
}

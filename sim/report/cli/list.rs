//! What `sim list` says.

use crate::report::Screen;
use crate::report::document::{Block, Document, Text, Tone};
use crate::scenario::{Result, Scenario, built_ins, presets};

/// The built-in scenarios and presets.
pub fn listing() -> Result<String> {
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
    Ok(document.text(Screen::PLAIN))
}

//! The reference's tables come from the code, and its examples run.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use incident_sim::metric::*;
use incident_sim::plan::ProbeKind;
use incident_sim::scenario::{Scenario, keys};
use incident_sim::study::Study;

/// The pages of `docs/` that make up the reference. A table or a key's example may be on any of them.
fn pages() -> Vec<String> {
    let guides = ["scenarios", "services", "brokers", "recipes", "replay", "configuration"];
    let files = std::fs::read_dir(path_of("reference")).unwrap().map(|it| it.unwrap().file_name());
    let files: BTreeSet<_> = files.map(|it| format!("reference/{}", it.display())).collect();
    guides.iter().map(|it| format!("{it}.md")).chain(files).collect()
}

fn path_of(page: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)
}

fn text_of(page: &str) -> String {
    std::fs::read_to_string(path_of(page)).unwrap()
}

fn whole_text() -> String {
    pages().iter().map(|page| text_of(page)).collect()
}

/// Each fenced block: what follows its opening fence, and its text.
pub fn blocks() -> Vec<(String, String)> {
    let text = whole_text();
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(info, body)| (info.to_owned(), body.to_owned())).collect()
}

/// The examples, loaded from a folder that has the files that they name.
pub fn examples(folder: &Path) -> Vec<Scenario> {
    let mut examples = Vec::new();
    for (info, body) in blocks() {
        let path = folder.join(info.split_once(' ').map_or("example.toml", |(_, name)| name));
        std::fs::write(&path, body).unwrap();
        examples.extend((info == "toml").then(|| Scenario::load(&path).unwrap()));
    }
    examples
}

fn key_table(table: &str) -> String {
    let plain = ["top", "mitigation", "goal", "observed", "search"].contains(&table);
    let all = keys();
    let column = |text: &dyn Display| if plain { String::new() } else { format!(" {text} |") };
    let rows = all[table].iter().map(|key| {
        let default = key.default.as_ref().map(|it| format!("`{it}`")).unwrap_or_default();
        let change = column(&key.on_change);
        format!("| `{}` | {} | {default} | {} |{change}\n", key.path, key.takes, key.about)
    });
    let (heading, rule) = (column(&"If changed mid-run"), if plain { "" } else { "---|" });
    let rows: String = rows.collect();
    format!("| Key | Takes | Default | Meaning |{heading}\n|---|---|---|---|{rule}\n{rows}")
}

macro_rules! metric_tables {
    ($($heading:literal $stats:ident),*) => {
        [$(metric_table($heading, $stats::ALL.iter().map(|stat| stat.describe()))),*].join("\n")
    };
}

fn metric_table(heading: &str, stats: impl Iterator<Item = Stat>) -> String {
    let row = |stat: Stat| {
        let shape = format!("{:?}", stat.shape).to_lowercase();
        format!("| `{}` | {shape} | {} |\n", stat.name, stat.about)
    };
    format!("| {heading} | Kind | Meaning |\n|---|---|---|\n{}", stats.map(row).collect::<String>())
}

fn main_metric_tables() -> String {
    metric_tables!(
        "Alone, or after `source.NAME.`" ItemStat, "Alone" RunStat, "`queue.NAME.`" QueueStat,
        "`topic.NAME.`" TopicStat, "`worker.NAME.`" WorkerStat, "`worker.NAME.steps.STEP.`" StepStat,
        "`supervisor.NAME.`" SupervisorStat, "`host.NAME.`" HostStat, "`link.NAME.`" LinkStat,
        "`resource.NAME.`" ResourceStat, "`table.NAME.`" TableStat, "`webhook.NAME.`" WebhookStat,
        "`meter.NAME.`" MeterStat, "`fault.NAME.`, `rule.NAME.`" TriggerStat
    )
}

/// A page, with a new table between each marker and its `<!-- end -->`.
fn with_tables(written: &str) -> String {
    let mut parts = written.split("<!-- ");
    let mut page = parts.next().unwrap().to_owned();
    for part in parts {
        let (marker, rest) = part.split_once(" -->\n").unwrap();
        let body = match marker {
            "end" => rest.to_owned(),
            "metrics" => main_metric_tables(),
            "metrics: operation" => metric_tables!("`worker.NAME.operation.NAME.`" OperationStat),
            _ => key_table(marker.strip_prefix("keys: ").unwrap()),
        };
        page += &format!("<!-- {marker} -->\n{body}");
    }
    page
}

#[test]
fn the_tables_match_the_code() {
    let text = whole_text();
    for table in keys().keys() {
        let marker = format!("<!-- keys: {table} -->");
        assert_eq!(text.matches(&marker).count(), 1, "the reference needs one {marker}");
    }
    for page in &pages() {
        let written = text_of(page);
        let wanted = with_tables(&written);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path_of(page), wanted).unwrap();
        } else {
            assert!(written == wanted, "to rewrite docs/{page}, run this test with UPDATE_DOCS=1");
        }
    }
}

#[test]
fn every_key_has_an_example() {
    fn gather(path: &str, value: &toml::Value, paths: &mut BTreeSet<String>) {
        paths.insert(path.to_owned());
        value.as_array().into_iter().flatten().for_each(|item| gather(path, item, paths));
        for (key, inner) in value.as_table().into_iter().flatten() {
            gather(&format!("{path}.{key}"), inner, paths);
        }
    }
    let mut paths = BTreeSet::new();
    for (_, text) in blocks().iter().filter(|(info, _)| info == "toml") {
        gather("", &toml::Value::Table(text.parse().unwrap()), &mut paths);
    }
    let mut missing = Vec::new();
    for (table, keys) in keys() {
        let within = |path: &str| match table {
            "top" | "any" | "route" | "backoff" => true,
            "fault" => path.starts_with(".fault.") || path.starts_with(".rule."),
            "probe" => ProbeKind::ALL.iter().any(|it| path.contains(&format!(".{}.", it.word()))),
            _ => path.contains(&format!(".{table}.")),
        };
        for key in keys.iter().map(|key| key.path).filter(|&key| key != "redeliver.lease") {
            if !paths.iter().any(|path| within(path) && path.ends_with(&format!(".{key}"))) {
                missing.push(format!("{table}: {key}"));
            }
        }
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_example_meets_its_expectations() {
    let folder = tempfile::tempdir().unwrap();
    let mut missed = Vec::new();
    for example in examples(folder.path()) {
        assert_eq!(example.warnings(), [""; 0]);
        let report = Study::new(example).run().unwrap();
        missed.extend((!report.held()).then(|| report.to_string()));
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn what_show_prints_is_the_same_scenario() {
    let folder = tempfile::tempdir().unwrap();
    for example in examples(folder.path()) {
        for variant in example.variants().iter().filter(|variant| variant.name != "async-late") {
            let shown = example.with_text(&example.show(&variant.name).unwrap()).unwrap();
            let parts = |plan: &incident_sim::plan::Plan| {
                let mut plan = plan.clone();
                (plan.probes, plan.catalog) = Default::default();
                format!("{plan:#?}")
            };
            assert_eq!(parts(&shown.variants()[0].plan), parts(&variant.plan));
        }
    }
}

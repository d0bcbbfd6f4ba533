//! One variant of a scenario, run on some seeds.

use incident_sim::engine::Run;
use incident_sim::metric::MomentKind;
use incident_sim::{Scenario, engine};

pub struct Sample {
    /// The file, the variant and what was set.
    pub name: String,
    runs: Vec<Run>,
}

impl Sample {
    /// `case` is a file in this folder, then a variant unless it is the baseline, then any
    /// `PATH=VALUE`s.
    pub fn of(case: &str, seeds: u64) -> Sample {
        let (assignments, words): (Vec<_>, Vec<_>) =
            case.split(' ').partition(|it| it.contains('='));
        let scenario = Scenario::load(format!("tests/it/validation/{}.toml", words[0]));
        let scenario = scenario.and_then(|it| it.set_all(&assignments)).expect("it is valid");
        let file = words[0].rsplit('/').next().unwrap_or_default();
        let name = [&[file], &words[1..]].concat().join(" ");
        Sample::run(name, &scenario, words.get(1).unwrap_or(&"baseline"), seeds)
    }

    pub fn of_text(text: &str) -> Sample {
        let scenario = Scenario::from_toml("test", text).unwrap_or_else(|error| panic!("{error}"));
        Sample::run(String::new(), &scenario, "baseline", 1)
    }

    fn run(name: String, scenario: &Scenario, variant: &str, seeds: u64) -> Sample {
        let plan = &scenario.variant(variant).expect("the file has it").plan;
        let runs = (1..=seeds).map(|seed| engine::run(plan, seed, &Default::default()));
        Sample { name, runs: runs.inspect(|run| assert_eq!(run.stopped, None)).collect() }
    }

    pub fn values(&self, metric: &str) -> Vec<f64> {
        let value = |run: &Run| run.metrics.get(metric).unwrap_or_else(|| panic!("no {metric}"));
        self.runs.iter().map(value).collect()
    }

    pub fn mean(&self, metric: &str) -> f64 {
        self.values(metric).iter().sum::<f64>() / self.runs.len() as f64
    }

    /// When something last happened on the first seed, in seconds.
    pub fn last(&self, kind: MomentKind) -> f64 {
        let moment = self.runs[0].timeline.iter().find(|moment| moment.kind == kind);
        moment.unwrap_or_else(|| panic!("{kind:?} never happened")).last.as_seconds()
    }
}

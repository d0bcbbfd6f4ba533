//! Any run can be explained, drawn and traced.

use incident_sim::report::cli::TraceFormat;
use incident_sim::report::{Format, Screen, render};
use incident_sim::study::explain::Whom;
use incident_sim::units::Time;
use incident_sim::{Scenario, Study};
use proptest::prelude::*;
use proptest::test_runner::Config;

use super::sketch::Cases;
use super::{config, options};

proptest! {
    #![proptest_config(Config { cases: config().cases / 8, ..config() })]

    #[test]
    fn every_report_is_whole_sentences_and_real_numbers(case in Cases) {
        let scenario = Scenario::from_toml("generated", &format!("{:?}", case.sketch)).unwrap();
        let study = Study::new(scenario).limits(options().limits);
        // The sources alone may pass the limit.
        let Ok(report) = Format::Html.prepare(study.clone()).run() else { return Ok(()) };
        let text = report.to_string() + &study.explain().unwrap().render(Format::Markdown, Screen::PLAIN);
        for word in text.split([' ', '\n', '(']) {
            let word = word.trim_start_matches(['-', '+', '$']);
            assert!(!word.starts_with("NaN") && !word.starts_with("inf") && word != ".", "{text}");
        }
        assert!(render(&[report], Format::Html, Screen::PLAIN).ends_with("</html>\n"));

        let mut trace = Vec::new();
        let (subject, span) = (study.one_run().unwrap(), Time::ZERO..Time::NEVER);
        TraceFormat::Perfetto.write(&subject, Whom::Nth(0), span, &mut trace).unwrap();
        serde_json::from_slice::<serde_json::Value>(&trace).unwrap();
    }
}

//! Tries a property on a seeded sample of cases, and makes sure that most of them put it to the test.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

/// What came of a case that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Trial {
    Held,
    /// The reader refused the edited scenario, or the property does not apply to it.
    Skipped,
    /// A run stopped at a limit, which is no outcome.
    Stopped,
}

const MOST_SKIPPED: f64 = 0.1;
const MOST_STOPPED: f64 = 0.1;

pub fn sample<S: Strategy>(cases: S, property: impl Fn(&S::Value) -> Trial) {
    let counts: [Cell<f64>; 3] = Default::default();
    let outcome = TestRunner::new(super::config()).run(&cases, |case| {
        counts[property(&case) as usize].update(|count| count + 1.0);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let [held, skipped, stopped] = counts.map(Cell::into_inner);
    let (all, summary) =
        (held + skipped + stopped, format!("{held} held, {skipped} skipped, {stopped} stopped"));
    println!("{summary}");
    assert!(skipped <= MOST_SKIPPED * all && stopped <= MOST_STOPPED * all, "{summary}");
}

#[test]
#[should_panic(expected = "0 held, 0 skipped")]
fn a_sample_in_which_every_run_stops_fails() {
    sample(Just(()), |()| Trial::Stopped);
}

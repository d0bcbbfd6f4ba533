//! What a change did to a scenario's results, laid out for a reviewer.

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::Serialize;

use super::inputs::{self, Edit};
use crate::metric::STAT_NAMES;
use crate::report::data::{Datum, csv, json};
use crate::report::document::{Block, Document, Table, Text, Tone};
use crate::report::results::figures::{figure, headline, signed};
use crate::report::results::run;
use crate::report::{Format, Screen};
use crate::study::explain::{State, words};
use crate::study::{
    Confirmed, FATES, FORMAT, HEADLINE, Outcome, Report, Result, Status, Study, Verdict,
};
use crate::units::OrderBy;
use crate::units::format::{self, counted};

/// A pull request comment holds 65,536 characters.
const MOST_ROWS: usize = 150;

/// The differences between two results of each of some scenarios.
pub struct Diff<'a> {
    scenarios: Vec<Compared<'a>>,
}

#[derive(Serialize)]
struct Compared<'a> {
    scenario: &'a str,
    /// The variants, verdicts and expectations that changed, as sentences.
    notes: Vec<String>,
    changes: Vec<Change<'a>>,
    /// Those that differ. They alone are no change of the results.
    inputs: Vec<Edit<'a>>,
    warnings: Vec<String>,
    #[serde(skip)]
    reports: Option<[&'a Report; 2]>,
}

#[derive(Serialize)]
struct Change<'a> {
    variant: &'a str,
    metric: &'a str,
    old: Option<f64>,
    new: Option<f64>,
    /// Whether chance does not explain it.
    confirmed: bool,
    /// Whether several seeds were compared, and chance could give it.
    within_noise: bool,
}

/// One side's result, with the study that gave it unless it was read from a file.
pub type Side = (Report, Option<Study>);

impl<'a> Diff<'a> {
    /// Each pair has a name, and the old and the new result where there is one. Where both can be
    /// run again, their differences are tried on more seeds.
    pub fn new(pairs: Vec<(&'a str, [Option<&'a Side>; 2])>) -> Result<Diff<'a>> {
        let compare = |(name, sides): (&'a str, [Option<&'a Side>; 2])| {
            let confirmed = match sides {
                [Some((old, Some(before))), Some((new, Some(after)))] => {
                    let main: IndexSet<&str> = headline(new).collect();
                    Some(Study::confirm_changes([before, after], [old, new], &|it| {
                        main.contains(it)
                            || it.starts_with("source.")
                                && FATES.iter().any(|fate| it.ends_with(fate))
                    })?)
                }
                _ => None,
            };
            Ok(Compared::new(name, sides.map(|side| side.map(|it| &it.0)), confirmed.as_ref()))
        };
        Ok(Diff { scenarios: pairs.into_par_iter().map(compare).collect::<Result<_>>()? })
    }

    pub fn changed(&self) -> bool {
        self.scenarios.iter().any(Compared::changed)
    }

    pub fn render(&self, format: Format, screen: Screen) -> String {
        match format {
            Format::Json => json(&serde_json::json!({
                "format": FORMAT, "changed": self.changed(), "scenarios": self.scenarios,
            })),
            Format::Csv => self.csv(),
            _ => format.document(&self.document(format), screen),
        }
    }

    fn csv(&self) -> String {
        let header = ["scenario", "variant", "metric", "old", "new"].map(Datum::from);
        let rows = self.scenarios.iter().flat_map(|it| {
            let row = |change: &Change| {
                [
                    it.scenario.into(),
                    change.variant.into(),
                    change.metric.into(),
                    change.old.into(),
                    change.new.into(),
                ]
            };
            it.changes.iter().map(row)
        });
        csv([header].into_iter().chain(rows))
    }

    fn document(&self, format: Format) -> Document {
        let changed: Vec<_> = self.scenarios.iter().filter(|it| it.changed()).collect();
        if let [only] = &self.scenarios[..] {
            let mut document = Document::new(only.scenario);
            only.blocks(MOST_ROWS, format).into_iter().for_each(|block| document.push(block));
            return document;
        }
        let mut document = Document::new("Scenarios");
        let all = counted(self.scenarios.len() as f64, "scenario");
        document.push(Block::Paragraph(match changed.len() {
            0 => format!("No change in any of {all}.").into(),
            some => Tone::Strong.of(format!("{some} of {all} changed.")),
        }));
        let edited = self.scenarios.iter().filter(|it| !it.changed() && !it.inputs.is_empty());
        let shown: Vec<_> = changed.into_iter().chain(edited).collect();
        for it in &shown {
            document.section(it.scenario, it.blocks((MOST_ROWS / shown.len()).max(8), format));
        }
        document
    }
}

impl<'a> Compared<'a> {
    fn new(
        scenario: &'a str,
        sides: [Option<&'a Report>; 2],
        confirmed: Option<&Confirmed>,
    ) -> Compared<'a> {
        let mut it = Compared {
            scenario,
            notes: Vec::new(),
            changes: Vec::new(),
            inputs: Vec::new(),
            warnings: Vec::new(),
            reports: None,
        };
        let [Some(old), Some(new)] = sides else {
            let fate = if sides[0].is_none() { "is new" } else { "was removed" };
            it.notes.push(format!("The scenario {fate}."));
            return it;
        };
        it.reports = Some([old, new]);
        it.inputs = inputs::edits(&old.inputs, &new.inputs);
        if (old.seed, old.seeds, old.duration) != (new.seed, new.seeds, new.duration) {
            let (old, new) = (run::subtitle(old), run::subtitle(new));
            it.warnings.push(format!("These are not like for like: {old}, against {new}."));
        }
        let known: IndexSet<&String> = old.warnings.iter().collect();
        let fresh = new.warnings.iter().filter(|warning| !known.contains(warning));
        it.warnings.extend(fresh.cloned());
        let (earlier, later) = (by_name(old), by_name(new));
        for after in &new.variants {
            match earlier.get(&*after.name) {
                Some(before) => {
                    it.compare(new, [before, after], confirmed.and_then(|it| it.get(&after.name)))
                }
                None => it.notes.push(format!(
                    "{} is new, with the verdict {}.",
                    after.name,
                    after.verdict.word()
                )),
            }
        }
        let gone = old.variants.iter().filter(|before| !later.contains_key(&*before.name));
        it.notes.extend(gone.map(|before| format!("{} was removed.", before.name)));
        it
    }

    fn compare(
        &mut self,
        report: &Report,
        [before, after]: [&'a Outcome; 2],
        rerun: Option<&IndexSet<String>>,
    ) {
        let (name, known) = (&after.name, self.changes.len());
        let metrics: IndexSet<&String> =
            after.metrics.keys().chain(before.metrics.keys()).collect();
        for metric in metrics {
            let [old, new] = [before, after].map(|side| side.metric(metric));
            let in_both = [before, after].iter().all(|side| side.metrics.contains_key(metric));
            // A metric that one side lacks matters only if it counted something, and one that its
            // release did not have is no change at all.
            let is_later = [before, after].iter().any(|side| is_unknown_to(side, metric));
            if old != new && (in_both || old.or(new) != Some(0.0)) && !is_later {
                let [from, to] =
                    [before, after].map(|it| it.intervals.get(metric).copied().flatten());
                let are_apart = from.zip(to).map(|(from, to)| from[1] < to[0] || to[1] < from[0]);
                let is_real = rerun.map(|it| it.contains(metric)).or(are_apart);
                // A goal that was met on half of the seeds, and now on none, can fail that test.
                let is_real = is_real.filter(|&is_real| is_real || metric != "goal.met");
                let (confirmed, within_noise) = (is_real == Some(true), is_real == Some(false));
                self.changes.push(Change {
                    variant: name,
                    metric,
                    old,
                    new,
                    confirmed,
                    within_noise,
                });
            }
        }
        if before.verdict != after.verdict {
            let (was, is) = (before.verdict.word(), after.verdict.word());
            self.notes.push(format!("The verdict on {name} goes from {was} to {is}."));
        }
        for check in &after.expectations {
            let earlier = before.expectations.iter().find(|it| it.condition == check.condition);
            match (earlier.map(|it| it.status) == Some(Status::Missed), check.status) {
                (false, Status::Missed) => self
                    .notes
                    .push(format!("Now {}.", run::expectation(report, after, check).words)),
                (true, Status::Held) => {
                    self.notes.push(format!("Now {name} meets {}.", check.condition))
                }
                _ => {}
            }
        }
        if self.changes.len() == known && before.fingerprint != after.fingerprint {
            self.notes.push(format!("{name} has the same figures, but its fingerprint differs."));
        }
    }

    fn changed(&self) -> bool {
        !self.notes.is_empty() || !self.changes.is_empty()
    }

    /// One sentence, a table of the headline figures that changed, and the rest folded.
    fn blocks(&self, most: usize, format: Format) -> Vec<Block> {
        let notes = Block::List(self.notes.iter().map(|note| note.as_str().into()).collect());
        let Some([_, report]) = self.reports else { return vec![notes] };
        let (headlines, variants) = (headline(report).collect::<IndexSet<_>>(), by_name(report));
        let rank = |change: &Change| headlines.get_index_of(change.metric);
        let (mut main, rest): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|it| rank(it).is_some());
        main.order_by_key(|change| (variants.get_index_of(change.variant), rank(change)));

        let lead = self.mismatch().filter(|_| self.changed());
        let lead = lead.unwrap_or_else(|| self.sentence(&main) + &self.hidden_losses(&main));
        let mut blocks = vec![Block::Paragraph(Tone::Strong.of(lead))];
        blocks.extend(self.table(&main, most));
        blocks.push(notes);
        blocks.extend(inputs::blocks(&self.inputs, most));
        blocks.push(Block::List(
            self.warnings.iter().map(|it| Tone::Mixed.of(format!("Warning: {it}"))).collect(),
        ));
        // A terminal cannot fold.
        let most = if format == Format::Text { most.min(20) } else { most };
        blocks.push(Block::Fold(
            format!("{} changed", counted(rest.len() as f64, "other figure")),
            self.table(&rest, most),
        ));
        blocks
    }

    /// Why the baselines' totals cannot be compared, if they cover different times.
    fn mismatch(&self) -> Option<String> {
        let [old, new] = self.reports?.map(|report| report.variants.first());
        let why = match (old?.stopped.is_some(), new?.stopped.is_some()) {
            (true, true) => "Both runs were stopped early",
            (true, false) => "The old run was stopped early",
            (false, true) => "The new run was stopped early",
            _ if old?.metric("time") != new?.metric("time") => "The runs differ in length",
            _ => return None,
        };
        Some(format!("{why}, so their totals do not compare."))
    }

    fn sentence(&self, main: &[&Change]) -> String {
        let is_only_noise = !main.is_empty();
        let is_confirmed = main.iter().any(|it| it.confirmed);
        let is_tested = main.iter().any(|it| it.within_noise);
        let main: Vec<_> =
            main.iter().filter(|it| it.confirmed || !is_confirmed && !is_tested).copied().collect();
        let Some(first) = main.first() else {
            let sentence = if is_only_noise {
                "Cost, loss, throughput and latency differ by no more than chance."
            } else if self.changed() {
                "Cost, loss, throughput and latency are unchanged."
            } else if !self.inputs.is_empty() {
                "No change in the results."
            } else {
                "No change."
            };
            return sentence.to_owned();
        };
        let own = main.iter().filter(|it| it.variant == first.variant);
        let gravest = own.clone().filter(|it| !["completed", "throughput"].contains(&it.metric));
        let told: Vec<_> = if gravest.clone().next().is_some() {
            gravest.take(3).collect()
        } else {
            own.take(1).collect()
        };
        let clause = |change: &&&Change| {
            let [old, new] = self.sides(change);
            let verb = match change.old.zip(change.new) {
                Some(_) if old == new => {
                    return format!("{} moves slightly, near {new}", change.metric);
                }
                Some((old, new)) if new > old => "rises",
                Some(_) => "falls",
                None => "goes",
            };
            format!("{} {verb} from {old} to {new}", change.metric)
        };
        let others: IndexSet<_> =
            main.iter().map(|it| it.variant).filter(|&it| it != first.variant).collect();
        let also = match others.len() {
            0 => String::new(),
            1 => format!("; {} changes too", others[0]),
            many => format!("; {many} other variants change too"),
        };
        let is_baseline = self
            .reports
            .and_then(|[_, new]| new.variant(first.variant))
            .is_some_and(|it| it.verdict == Verdict::Baseline);
        let place = if is_baseline {
            "In the baseline".to_owned()
        } else {
            format!("With {}", first.variant)
        };
        let doubt = match is_confirmed {
            true => "",
            // Other seeds may have been tried on a goal, and left it open.
            false if main.iter().all(|it| it.metric == "goal.met") => " That is unconfirmed.",
            false => " That is unconfirmed: a saved result cannot be run on other seeds.",
        };
        format!("{place}, {}{also}.{doubt}", words::list(told.iter().map(clause)))
    }

    /// What got worse and the totals hide: a source's own items, or a wait that survivors leave out.
    fn hidden_losses(&self, main: &[&Change]) -> String {
        let Some([_, report]) = self.reports else { return String::new() };
        let Some(after) = report.variants.first() else { return String::new() };
        let rises = |it: &Change| it.new > it.old;
        let total = |metric: &str| {
            main.iter().find(|it| it.confirmed && (it.variant, it.metric) == (&after.name, metric))
        };
        let state = State::of(after);
        let is_hidden = |change: &&Change| {
            let own = change.metric.strip_prefix("source.").and_then(|it| it.split_once('.'));
            let is_stuck = |name| {
                state.sources.get(&*format!("source.{name}")).is_some_and(|it| it.stuck() > 0.0)
            };
            match own {
                Some((_, "completed")) => {
                    change.new < change.old.map(|it| it / 2.0)
                        && total("completed").is_none_or(|it| rises(it))
                }
                Some((name, stat))
                    if FATES.contains(&stat) && (stat != "pending" || is_stuck(name)) =>
                {
                    rises(change) && total(stat).is_none_or(|it| !rises(it))
                }
                None if change.metric == "pending.oldest" => {
                    rises(change)
                        && state.all.stuck() > 0.0
                        && total("latency.p99").is_some_and(|it| !rises(it))
                }
                _ => false,
            }
        };
        let own = self.changes.iter().filter(|it| it.confirmed && it.variant == after.name);
        let clauses = own.filter(is_hidden).map(|it| {
            let [old, new] = self.sides(it);
            format!(
                "{} {} from {old} to {new}",
                it.metric,
                if rises(it) { "rises" } else { "falls" }
            )
        });
        Some(words::list(clauses))
            .filter(|it| !it.is_empty())
            .map(|it| format!(" But {it}."))
            .unwrap_or_default()
    }

    fn sides(&self, change: &Change) -> [String; 2] {
        let Some([old, new]) = self.reports else { return Default::default() };
        [(old, change.old), (new, change.new)]
            .map(|(report, value)| figure(report, change.metric, value))
    }

    fn table(&self, changes: &[&Change], most: usize) -> Vec<Block> {
        let Some([_, report]) = self.reports else { return Vec::new() };
        let mut table = Table::new(2, ["variant", "metric", "old", "new", "change"]);
        for change in changes.iter().take(most) {
            let [old, new] = self.sides(change);
            table.row([
                change.variant.into(),
                change.metric.into(),
                old.into(),
                new.into(),
                change.size(report),
            ]);
        }
        let left_out = changes.len().checked_sub(most).filter(|&rest| rest > 0);
        let note = left_out.map(|rest| {
            Block::Note(format!(
                "And {} more; --format csv gives them all.",
                format::count(rest as f64)
            ))
        });
        [Block::Table(table)].into_iter().chain(note).collect()
    }
}

/// Whether a result was saved before there was such a metric: it has the first of the metric's
/// group for the same component, and lacks this one.
fn is_unknown_to(outcome: &Outcome, metric: &str) -> bool {
    let lacks = |group: &[&str]| {
        let mut owners = group.iter().filter_map(|stat| metric.strip_suffix(stat));
        owners.any(|owner| outcome.metrics.contains_key(&format!("{owner}{}", group[0])))
    };
    !outcome.metrics.contains_key(metric) && STAT_NAMES.iter().any(|group| lacks(group))
}

fn by_name(report: &Report) -> IndexMap<&str, &Outcome> {
    report.variants.iter().map(|outcome| (outcome.name.as_str(), outcome)).collect()
}

impl Change<'_> {
    fn size(&self, report: &Report) -> Text {
        let Some((old, new)) = self.old.zip(self.new) else { return Text::default() };
        let mut words = signed(report, self.metric, Some(new - old));
        if old != 0.0 {
            let sign = if new > old { "+" } else { "" };
            words += &format!(" ({sign}{}%)", format::figures((new - old) / old.abs() * 100.0));
        }
        let wanted = ["completed", "throughput"].contains(&self.metric);
        let judged = wanted || HEADLINE.contains(&self.metric);
        match (self.within_noise, judged, (new > old) == wanted) {
            (true, ..) => Tone::Faint.of(words + ", within noise"),
            _ if !self.confirmed => (words + ", unconfirmed").into(),
            (_, false, _) => words.into(),
            (_, _, true) => Tone::Good.of(words),
            (_, _, false) => Tone::Bad.of(words),
        }
    }
}
